package admission

import (
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/admission"
)

// NameBindings is join.NameBindings.
type NameBindings interface {
	NodeDeleted(ctx context.Context, node string) error
}

// nameRelease frees the name of a Node that is deleted. It does so before the delete, so that no crash comes between.
// That has no effect while the Node is there.
type nameRelease struct{ bindings NameBindings }

func (nameRelease) Handles(operation admission.Operation) bool { return operation == admission.Delete }

func (n nameRelease) Validate(ctx context.Context, write admission.Attributes, _ admission.ObjectInterfaces) error {
	node, isNode := write.GetOldObject().(*v1.Node)
	if !isNode || write.IsDryRun() {
		return nil
	}
	return n.bindings.NodeDeleted(ctx, node.Name)
}
