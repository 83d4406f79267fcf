package registry

import (
	"context"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/rest"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"berth/internal/api/catalog"
)

// scale is the subresource that shows an object as its number of replicas.
type scale struct{ parent *store }

func (scale) New() runtime.Object { return &autoscalingv1.Scale{} }
func (scale) Destroy()            {}

func (scale) GroupVersionKind(schema.GroupVersion) schema.GroupVersionKind {
	return autoscalingv1.SchemeGroupVersion.WithKind("Scale")
}

func (s scale) Get(ctx context.Context, name string, options *metav1.GetOptions) (runtime.Object, error) {
	object, err := s.parent.Get(ctx, name, options)
	if err != nil {
		return nil, err
	}
	return s.of(object), nil
}

func (s scale) Update(ctx context.Context, name string, change rest.UpdatedObjectInfo, _ rest.ValidateObjectFunc,
	admitUpdate rest.ValidateObjectUpdateFunc, _ bool, options *metav1.UpdateOptions) (runtime.Object, bool, error) {
	admit := func(ctx context.Context, object, old runtime.Object) error {
		return admitUpdate(ctx, s.of(object), s.of(old))
	}
	object, _, err := s.parent.Update(ctx, name, scaleChange{change, s}, nil, admit, false, options)
	if err != nil {
		return nil, false, err
	}
	return s.of(object), false, nil
}

func (s scale) of(parent runtime.Object) *autoscalingv1.Scale {
	object := parent.(catalog.Object)
	desired, current, selector := s.parent.resource.Scale.Get(object)
	return &autoscalingv1.Scale{
		ObjectMeta: metav1.ObjectMeta{
			Name:              object.GetName(),
			Namespace:         object.GetNamespace(),
			UID:               object.GetUID(),
			ResourceVersion:   object.GetResourceVersion(),
			CreationTimestamp: object.GetCreationTimestamp(),
		},
		Spec:   autoscalingv1.ScaleSpec{Replicas: desired},
		Status: autoscalingv1.ScaleStatus{Replicas: current, Selector: selector},
	}
}

// scaleChange turns a change of the scale into one of its parent.
type scaleChange struct {
	rest.UpdatedObjectInfo
	scale scale
}

//nolint:wrapcheck // The library reads the error by its type.
func (c scaleChange) UpdatedObject(ctx context.Context, old runtime.Object) (runtime.Object, error) {
	resource := c.scale.parent.resource
	object := old.DeepCopyObject().(catalog.Object)
	version := resource.GroupVersion()
	// The owner of spec.replicas must be the same seen from either side, or an apply would miss the conflict.
	paths := managedfields.ResourcePathMappings{}
	for _, served := range resource.GroupVersions() {
		paths[served.String()] = fieldpath.MakePathOrDie("spec", "replicas")
	}
	owners := managedfields.NewScaleHandler(object.GetManagedFields(), version, paths)
	before := c.scale.of(object)
	var err error
	before.ManagedFields, err = owners.ToSubresource()
	if err != nil {
		return nil, err
	}
	changed, err := c.UpdatedObjectInfo.UpdatedObject(ctx, before)
	if err != nil {
		return nil, err
	}
	after := changed.(*autoscalingv1.Scale)
	if errs := validation.ValidateNonnegativeField(int64(after.Spec.Replicas), field.NewPath("spec", "replicas")); len(errs) > 0 {
		return nil, apierrors.NewInvalid(c.scale.GroupVersionKind(version).GroupKind(), object.GetName(), errs)
	}
	resource.Scale.Set(object, after.Spec.Replicas)
	object.SetResourceVersion(after.ResourceVersion)
	managed, err := owners.ToParent(after.ManagedFields)
	object.SetManagedFields(managed)
	return object, err
}
