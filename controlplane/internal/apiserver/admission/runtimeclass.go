package admission

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/admission"

	"berth/controlplane/internal/apiserver/lookup"
	"berth/internal/api/node"
)

// runtimeClass gives each new pod what its class prescribes.
type runtimeClass struct{ stored lookup.Reader }

func (runtimeClass) Handles(operation admission.Operation) bool { return operation == admission.Create }

func (r runtimeClass) Admit(ctx context.Context, write admission.Attributes, _ admission.ObjectInterfaces) error {
	pod, isPod := write.GetObject().(*v1.Pod)
	if !isPod || write.GetSubresource() != "" || pod.Spec.RuntimeClassName == nil {
		return nil
	}
	name := *pod.Spec.RuntimeClassName
	class, err := lookup.Get[*nodev1.RuntimeClass](ctx, r.stored, "", name, true)
	if apierrors.IsNotFound(err) {
		return forbid(write, fmt.Errorf("RuntimeClass %q does not exist; create it, or remove runtimeClassName", name))
	}
	if err != nil {
		return err
	}
	return forbid(write, node.ApplyClass(&pod.Spec, class))
}
