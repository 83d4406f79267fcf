package admission

import (
	"context"

	v1 "k8s.io/api/core/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apiserver/pkg/admission"

	"berth/controlplane/internal/apiserver/lookup"
	"berth/controlplane/internal/quota"
)

// limitRange gives new containers the defaults of their namespace, and holds pods and claims to its bounds.
type limitRange struct{ stored lookup.Reader }

func (limitRange) Handles(operation admission.Operation) bool {
	return operation == admission.Create || operation == admission.Update
}

func (l limitRange) Admit(ctx context.Context, write admission.Attributes, _ admission.ObjectInterfaces) error {
	pod, isPod := write.GetObject().(*v1.Pod)
	if !isPod || write.GetOperation() != admission.Create {
		return nil
	}
	ranges, err := lookup.List[*v1.LimitRange](ctx, l.stored, write.GetNamespace(), false)
	for _, limits := range ranges {
		quota.ApplyDefaults(pod, limits)
	}
	return err
}

func (l limitRange) Validate(ctx context.Context, write admission.Attributes, _ admission.ObjectInterfaces) error {
	if !setsAmounts(write) {
		return nil
	}
	ranges, err := lookup.List[*v1.LimitRange](ctx, l.stored, write.GetNamespace(), false)
	if err != nil {
		return err
	}
	var broken []error
	for _, limits := range ranges {
		broken = append(broken, quota.CheckBounds(write.GetObject(), limits)...)
	}
	return forbid(write, utilerrors.NewAggregate(broken))
}

// setsAmounts passes over other updates, so that an object from before a LimitRange can still be labelled, bound and deleted.
func setsAmounts(write admission.Attributes) bool {
	switch object := write.GetObject().(type) {
	case *v1.Pod:
		return write.GetOperation() == admission.Create || write.GetSubresource() == "resize"
	case *v1.PersistentVolumeClaim:
		old, isUpdate := write.GetOldObject().(*v1.PersistentVolumeClaim)
		return !isUpdate || !old.Spec.Resources.Requests.Storage().Equal(*object.Spec.Resources.Requests.Storage())
	}
	return false
}
