package auth

import (
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/admission"

	"berth/controlplane/internal/apiserver/noderules"
	"berth/controlplane/internal/bootstrap/join"
)

// Admission checks the contents of what nodes write, and frees the name of a Node that is deleted.
type Admission struct{ Claims join.Claims }

// Handles implements admission.Interface.
func (Admission) Handles(operation admission.Operation) bool { return operation != admission.Connect }

// Admit checks a create as the node sent it, before the server has filled in such fields as the podCIDR.
func (Admission) Admit(_ context.Context, write admission.Attributes, _ admission.ObjectInterfaces) error {
	if node, isNode := nodeOf(write.GetUserInfo()); isNode && write.GetOperation() == admission.Create {
		return forbid(write, noderules.CheckCreate(node, write.GetObject()))
	}
	return nil
}

// Validate checks a change as it would be stored, without the fields that the subresource ignores.
func (a Admission) Validate(ctx context.Context, write admission.Attributes, _ admission.ObjectInterfaces) error {
	node, isNode := nodeOf(write.GetUserInfo())
	if isNode && write.GetOperation() == admission.Update {
		return forbid(write, noderules.CheckUpdate(node, write.GetObject(), write.GetOldObject()))
	}
	if write.GetOperation() != admission.Delete {
		return nil
	}
	switch old := write.GetOldObject().(type) {
	case *v1.Pod:
		if isNode {
			return forbid(write, noderules.CheckOwnPod(node, old))
		}
	case *v1.Node:
		// Before the delete, so that no crash comes between. It has no effect while the Node is there.
		if !write.IsDryRun() {
			return a.Claims.NodeDeleted(ctx, old.Name)
		}
	}
	return nil
}

func forbid(write admission.Attributes, reason error) error {
	if reason == nil {
		return nil
	}
	return admission.NewForbidden(write, reason)
}
