package admission

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/admission"

	"berth/controlplane/internal/apiserver/lookup"
	"berth/internal/api/scheduling"
)

// priority gives each pod that of its class, and keeps the classes in order.
type priority struct{ stored lookup.Reader }

func (priority) Handles(operation admission.Operation) bool { return operation != admission.Connect }

func (p priority) Admit(ctx context.Context, write admission.Attributes, _ admission.ObjectInterfaces) error {
	pod, isPod := write.GetObject().(*v1.Pod)
	if !isPod || write.GetSubresource() != "" {
		return nil
	}
	spec := &pod.Spec
	if old, isUpdate := write.GetOldObject().(*v1.Pod); isUpdate {
		// The manifest that a pod was made from must still apply.
		spec.Priority = cmp.Or(spec.Priority, old.Spec.Priority)
		spec.PreemptionPolicy = cmp.Or(spec.PreemptionPolicy, old.Spec.PreemptionPolicy)
		return nil
	}
	if spec.PriorityClassName == "" && spec.Priority != nil && *spec.Priority != 0 {
		// As with a static pod, a priority can be set without a class.
		spec.PreemptionPolicy = cmp.Or(spec.PreemptionPolicy, new(v1.PreemptLowerPriority))
		return nil
	}
	class, err := p.classOf(ctx, spec.PriorityClassName)
	switch {
	case apierrors.IsNotFound(err):
		return forbid(write, fmt.Errorf("PriorityClass %s does not exist; create it, or remove priorityClassName", spec.PriorityClassName))
	case err != nil:
		return err
	case class.Name == "":
		spec.PreemptionPolicy = cmp.Or(spec.PreemptionPolicy, class.PreemptionPolicy)
	case spec.Priority != nil && *spec.Priority != class.Value, spec.PreemptionPolicy != nil && *spec.PreemptionPolicy != *class.PreemptionPolicy:
		return forbid(write, fmt.Errorf("priority and preemptionPolicy come from PriorityClass %s; remove them", class.Name))
	default:
		spec.PriorityClassName = class.Name
		spec.PreemptionPolicy = new(*class.PreemptionPolicy)
	}
	spec.Priority = new(class.Value)
	return nil
}

// classOf gives a class without a name to a pod that names none, where none is the default.
func (p priority) classOf(ctx context.Context, name string) (*schedulingv1.PriorityClass, error) {
	if name != "" {
		return lookup.Find[*schedulingv1.PriorityClass](ctx, p.stored, "", name)
	}
	classes, err := lookup.List[*schedulingv1.PriorityClass](ctx, p.stored, "", false)
	chosen := &schedulingv1.PriorityClass{PreemptionPolicy: new(v1.PreemptLowerPriority)}
	for _, class := range classes {
		// Two servers can each have let one in.
		if class.GlobalDefault && (chosen.Name == "" || class.Value < chosen.Value) {
			chosen = class
		}
	}
	return chosen, err
}

func (p priority) Validate(ctx context.Context, write admission.Attributes, _ admission.ObjectInterfaces) error {
	if old, isClass := write.GetOldObject().(*schedulingv1.PriorityClass); isClass && write.GetOperation() == admission.Delete {
		if _, isSystem := scheduling.SystemPriority(old.Name); isSystem {
			return forbid(write, errors.New("a built-in class may not be deleted"))
		}
	}
	class, isClass := write.GetObject().(*schedulingv1.PriorityClass)
	if !isClass || !class.GlobalDefault {
		return nil
	}
	classes, err := lookup.List[*schedulingv1.PriorityClass](ctx, p.stored, "", true)
	for _, other := range classes {
		if other.GlobalDefault && other.Name != class.Name {
			return forbid(write, fmt.Errorf("PriorityClass %s is the global default; change that first", other.Name))
		}
	}
	return err
}
