package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage"
	storageerrors "k8s.io/apiserver/pkg/storage/errors"
	"k8s.io/apiserver/pkg/util/dryrun"
)

// binding is the subresource that assigns a pod to a node, once.
type binding struct{ pods *store }

func (binding) New() runtime.Object { return &v1.Binding{} }
func (binding) Destroy()            {}

// PreserveRequestObjectMetaSystemFieldsOnSubresourceCreate keeps the UID, which is a precondition here.
func (binding) PreserveRequestObjectMetaSystemFieldsOnSubresourceCreate() bool { return true }

//nolint:wrapcheck // The library reads the error by its type.
func (b binding) Create(ctx context.Context, name string, object runtime.Object, admit rest.ValidateObjectFunc, options *metav1.CreateOptions) (runtime.Object, error) {
	request := object.(*v1.Binding)
	if request.Name != name {
		return nil, apierrors.NewBadRequest("name in URL does not match name in Binding object")
	}
	if errs := validateBinding(request); len(errs) > 0 {
		return nil, apierrors.NewInvalid(schema.GroupKind{Kind: "Binding"}, name, errs)
	}
	if err := admit(ctx, request); err != nil {
		return nil, err
	}
	key, err := b.pods.KeyFunc(ctx, name)
	if err != nil {
		return nil, err
	}
	var preconditions storage.Preconditions
	if request.UID != "" {
		preconditions.UID = &request.UID
	}
	if request.ResourceVersion != "" {
		preconditions.ResourceVersion = &request.ResourceVersion
	}
	err = b.pods.Storage.GuaranteedUpdate(ctx, key, &v1.Pod{}, false, &preconditions, storage.SimpleUpdate(func(pod runtime.Object) (runtime.Object, error) {
		if err := bind(pod.(*v1.Pod), request); err != nil {
			return nil, apierrors.NewConflict(v1.Resource("pods/binding"), name, err)
		}
		return pod, nil
	}), dryrun.IsDryRun(options.DryRun), nil)
	if err != nil {
		return nil, storageerrors.InterpretUpdateError(err, v1.Resource("pods"), name)
	}
	return &metav1.Status{Status: metav1.StatusSuccess, Code: http.StatusCreated}, nil
}

func validateBinding(request *v1.Binding) field.ErrorList {
	errs := validation.ValidateAnnotations(request.Annotations, field.NewPath("metadata", "annotations"))
	target := field.NewPath("target")
	if kind := request.Target.Kind; kind != "" && kind != "Node" {
		errs = append(errs, field.NotSupported(target.Child("kind"), kind, []string{"Node"}))
	}
	for _, problem := range validation.NameIsDNSSubdomain(request.Target.Name, false) {
		errs = append(errs, field.Invalid(target.Child("name"), request.Target.Name, problem))
	}
	return errs
}

func bind(pod *v1.Pod, request *v1.Binding) error {
	switch {
	case pod.DeletionTimestamp != nil:
		return errors.New("the pod is being deleted")
	case pod.Spec.NodeName != "":
		return fmt.Errorf("the pod is already assigned to node %q", pod.Spec.NodeName)
	case len(pod.Spec.SchedulingGates) > 0:
		return errors.New("the pod still has scheduling gates")
	}
	pod.Spec.NodeName = request.Target.Name
	pod.Status.NominatedNodeName = ""
	for key, value := range request.Annotations {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value)
	}
	others := slices.DeleteFunc(pod.Status.Conditions, func(c v1.PodCondition) bool { return c.Type == v1.PodScheduled })
	pod.Status.Conditions = append(others, v1.PodCondition{Type: v1.PodScheduled, Status: v1.ConditionTrue, LastTransitionTime: metav1.Now()})
	return nil
}
