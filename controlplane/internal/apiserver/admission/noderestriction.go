package admission

import (
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/admission"

	"berth/controlplane/internal/apiserver/authn"
	"berth/controlplane/internal/apiserver/noderules"
)

// nodeRestriction checks the contents of what nodes write.
type nodeRestriction struct{}

func (nodeRestriction) Handles(operation admission.Operation) bool {
	return operation != admission.Connect
}

// Admit checks a create as the node sent it, before the server has filled in such fields as the podCIDR.
func (nodeRestriction) Admit(_ context.Context, write admission.Attributes, _ admission.ObjectInterfaces) error {
	node, isNode := authn.NodeOf(write.GetUserInfo())
	if !isNode || write.GetOperation() != admission.Create || write.GetReinvocationContext().IsReinvoke() {
		return nil
	}
	return forbid(write, noderules.CheckCreate(node, write.GetObject()))
}

// Validate checks a change as it would be stored, without the fields that the subresource ignores.
func (nodeRestriction) Validate(_ context.Context, write admission.Attributes, _ admission.ObjectInterfaces) error {
	node, isNode := authn.NodeOf(write.GetUserInfo())
	if !isNode {
		return nil
	}
	switch write.GetOperation() {
	case admission.Update:
		return forbid(write, noderules.CheckUpdate(node, write.GetObject(), write.GetOldObject()))
	case admission.Delete:
		if pod, isPod := write.GetOldObject().(*v1.Pod); isPod {
			return forbid(write, noderules.CheckOwnPod(node, pod))
		}
	}
	return nil
}

func forbid(write admission.Attributes, reason error) error {
	if reason == nil {
		return nil
	}
	return admission.NewForbidden(write, reason) //nolint:wrapcheck // It is the API's answer.
}
