package registry

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	genericrequest "k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage"
	storageerrors "k8s.io/apiserver/pkg/storage/errors"
	"k8s.io/apiserver/pkg/util/dryrun"

	"berth/internal/controller/disruption"
	"berth/internal/controller/workload"
)

// eviction is the subresource that kubectl drain uses. It asks the pod's disruption budget, marks the pod and deletes it.
type eviction struct {
	registry *Registry
	pods     *store
}

// evictionAttempts is how often an eviction starts over because its pod has changed.
const evictionAttempts = 10

func (eviction) New() runtime.Object { return &policyv1.Eviction{} }
func (eviction) Destroy()            {}

func (eviction) GroupVersionKind(schema.GroupVersion) schema.GroupVersionKind {
	return policyv1.SchemeGroupVersion.WithKind("Eviction")
}

func (e eviction) Create(ctx context.Context, name string, object runtime.Object, admit rest.ValidateObjectFunc, options *metav1.CreateOptions) (runtime.Object, error) {
	request := object.(*policyv1.Eviction)
	if request.Name != name {
		return nil, apierrors.NewBadRequest("the Eviction must have the name of the pod in the URL")
	}
	deletion := cmp.Or(request.DeleteOptions, &metav1.DeleteOptions{})
	if len(deletion.DryRun) == 0 {
		deletion.DryRun = options.DryRun
	}
	if errs := validation.ValidateDeleteOptions(deletion); len(errs) > 0 {
		return nil, apierrors.NewInvalid(schema.GroupKind{Group: metav1.GroupName, Kind: "DeleteOptions"}, "", errs)
	}
	if err := admit(ctx, request); err != nil {
		return nil, err
	}
	var err error
	for range evictionAttempts {
		var pod *v1.Pod
		pod, err = e.registry.Pod(ctx, genericrequest.NamespaceValue(ctx), name)
		if err != nil {
			return nil, err
		}
		if err := (*storage.Preconditions)(deletion.Preconditions).Check(name, pod); err != nil {
			return nil, apierrors.NewConflict(v1.Resource("pods"), name, err)
		}
		err = e.evict(ctx, pod, *deletion)
		if err == nil {
			e.registry.warnIfPinned(ctx, pod)
			return &metav1.Status{Status: metav1.StatusSuccess, Code: http.StatusCreated}, nil
		}
		if !apierrors.IsConflict(err) {
			break
		}
	}
	return nil, err
}

// evict fails with a conflict if the pod is no longer the one that was judged.
func (e eviction) evict(ctx context.Context, pod *v1.Pod, deletion metav1.DeleteOptions) error {
	dryRun := dryrun.IsDryRun(deletion.DryRun)
	// A pod that goes for not being ready costs no budget anything, which holds only while it does not change.
	asItIs := workload.Active(pod) && (!workload.Ready(pod) || disruption.Exempt(pod))
	if !disruption.Exempt(pod) {
		covered, err := e.registry.askBudget(ctx, pod, dryRun)
		if err != nil {
			return err
		}
		asItIs = asItIs && covered
	}
	conditions := func(pod *v1.Pod, unchanged bool) *metav1.Preconditions {
		if unchanged {
			return &metav1.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion}
		}
		return &metav1.Preconditions{UID: &pod.UID}
	}
	deletion.Preconditions = conditions(pod, asItIs || deletion.Preconditions != nil && deletion.Preconditions.ResourceVersion != nil)
	marked, err := e.markDisrupted(ctx, pod.Name, &deletion)
	if err != nil {
		return err
	}
	// The mark has changed the version.
	deletion.Preconditions = conditions(marked, asItIs && !dryRun)
	_, _, err = e.pods.Delete(ctx, pod.Name, rest.ValidateAllObjectFunc, &deletion)
	return err
}

// markDisrupted lets a Job tell the pod's end from a failure of its own.
//
//nolint:wrapcheck // The library reads the error by its type.
func (e eviction) markDisrupted(ctx context.Context, name string, deletion *metav1.DeleteOptions) (*v1.Pod, error) {
	key, err := e.pods.KeyFunc(ctx, name)
	if err != nil {
		return nil, err
	}
	marked := &v1.Pod{}
	err = e.pods.Storage.GuaranteedUpdate(ctx, key, marked, false, (*storage.Preconditions)(deletion.Preconditions), storage.SimpleUpdate(func(object runtime.Object) (runtime.Object, error) {
		pod := object.(*v1.Pod)
		if pod.DeletionTimestamp == nil && pod.Status.Phase != v1.PodSucceeded && pod.Status.Phase != v1.PodFailed {
			others := slices.DeleteFunc(pod.Status.Conditions, func(c v1.PodCondition) bool { return c.Type == v1.DisruptionTarget })
			pod.Status.Conditions = append(others, v1.PodCondition{
				Type:               v1.DisruptionTarget,
				Status:             v1.ConditionTrue,
				Reason:             "EvictionByEvictionAPI",
				Message:            "evicted on request, as by kubectl drain",
				ObservedGeneration: pod.Generation,
				LastTransitionTime: metav1.Now(),
			})
		}
		return pod, nil
	}), dryrun.IsDryRun(deletion.DryRun), nil)
	if err != nil {
		return nil, storageerrors.InterpretUpdateError(err, v1.Resource("pods"), name)
	}
	return marked, nil
}
