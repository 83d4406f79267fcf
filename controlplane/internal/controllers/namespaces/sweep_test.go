package namespaces

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"

	"berth/internal/api"
	"berth/internal/api/refusal"
)

// fakeAPI holds one namespace with one object of each of a few resources. All carry the namespace's UID.
type fakeAPI struct {
	sync.Mutex
	namespace *v1.Namespace
	objects   map[string]types.UID
	// callsLeft counts down to the moment at which another server finishes the sweep, and a user makes it all again.
	callsLeft int
}

func (a *fakeAPI) fill(uid types.UID, deleted *metav1.Time) {
	a.namespace = &v1.Namespace{
		ObjectMeta: metav1.ObjectMeta{Name: "team", UID: uid, DeletionTimestamp: deleted}, Spec: v1.NamespaceSpec{Finalizers: []v1.FinalizerName{v1.FinalizerKubernetes}},
	}
	a.objects = map[string]types.UID{"pods": uid, "secrets": uid, "jobs": uid}
}

func (a *fakeAPI) call() (done func()) {
	a.Lock()
	a.callsLeft--
	if a.callsLeft == 0 {
		a.fill("new", nil)
	}
	return a.Unlock
}

type namespaceClient struct {
	corev1.NamespaceInterface
	*fakeAPI
}

func (c namespaceClient) Get(_ context.Context, name string, _ metav1.GetOptions) (*v1.Namespace, error) {
	defer c.call()()
	if c.namespace == nil {
		return nil, apierrors.NewNotFound(v1.Resource("namespaces"), name)
	}
	return c.namespace.DeepCopy(), nil
}

func (c namespaceClient) UpdateStatus(_ context.Context, namespace *v1.Namespace, _ metav1.UpdateOptions) (*v1.Namespace, error) {
	defer c.call()()
	return namespace, sameUID(namespace.UID, c.namespace.UID)
}

func (c namespaceClient) Finalize(_ context.Context, namespace *v1.Namespace, _ metav1.UpdateOptions) (_ *v1.Namespace, err error) {
	defer c.call()()
	err = sameUID(namespace.UID, c.namespace.UID)
	if err == nil {
		c.namespace = nil
	}
	return namespace, err
}

func sameUID(wanted, stored types.UID) error {
	if wanted != stored {
		return apierrors.NewConflict(schema.GroupResource{}, "", fmt.Errorf("the UID is %s", stored))
	}
	return nil
}

type contentClient struct {
	metadata.ResourceInterface
	*fakeAPI
	resource string
}

func (c contentClient) Resource(resource schema.GroupVersionResource) metadata.Getter {
	c.resource = resource.Resource
	return c
}

func (c contentClient) Namespace(string) metadata.ResourceInterface { return c }

func (c contentClient) List(context.Context, metav1.ListOptions) (*metav1.PartialObjectMetadataList, error) {
	defer c.call()()
	list := &metav1.PartialObjectMetadataList{}
	if uid, stored := c.objects[c.resource]; stored {
		list.Items = []metav1.PartialObjectMetadata{{ObjectMeta: metav1.ObjectMeta{Name: "one", UID: uid}}}
	}
	return list, nil
}

func (c contentClient) Delete(_ context.Context, _ string, options metav1.DeleteOptions, _ ...string) (err error) {
	defer c.call()()
	if options.Preconditions != nil {
		err = sameUID(*options.Preconditions.UID, c.objects[c.resource])
	}
	if err == nil {
		delete(c.objects, c.resource)
	}
	return err
}

func (a *fakeAPI) sweeper(namespaces corev1.NamespaceInterface) sweeper {
	return sweeper{
		namespaces:  namespaces,
		content:     contentClient{fakeAPI: a},
		catalog:     api.NewCatalog(),
		syncCatalog: func(context.Context) error { return nil },
		aggregated:  func(context.Context, string) ([]schema.GroupVersionResource, error) { return nil, nil },
	}
}

func TestASweepThatIsOvertakenAtAnyMomentSparesTheNewNamespace(t *testing.T) {
	for moment := 1; ; moment++ {
		a := &fakeAPI{callsLeft: moment}
		a.fill("old", new(metav1.Now()))
		if err := a.sweeper(namespaceClient{fakeAPI: a}).sweep(t.Context(), "team"); err != nil {
			t.Fatalf("overtaken before call %d: %v", moment, err)
		}
		left := slices.Sorted(maps.Keys(a.objects))
		if a.callsLeft > 0 {
			if a.namespace != nil || len(left) > 0 {
				t.Errorf("a sweep on its own left %v and the namespace %v", left, a.namespace)
			}
			return
		}
		if a.namespace == nil || len(left) != 3 {
			t.Errorf("overtaken before call %d, it left %v and the namespace %v", moment, left, a.namespace)
		}
	}
}

// refusingClient answers as a webhook can, with the code that from the store means a stale copy.
type refusingClient struct{ namespaceClient }

func (c refusingClient) Finalize(_ context.Context, namespace *v1.Namespace, _ metav1.UpdateOptions) (*v1.Namespace, error) {
	return nil, refusal.Mark(sameUID(namespace.UID, "another"))
}

func TestARefusalEndsASweep(t *testing.T) {
	// A sweep that starts over at once meets the new namespace, and ends without an error.
	a := &fakeAPI{callsLeft: 1000}
	a.fill("old", new(metav1.Now()))
	err := a.sweeper(refusingClient{namespaceClient{fakeAPI: a}}).sweep(t.Context(), "team")
	if !refusal.Is(err) {
		t.Errorf("got %v, want the refusal", err)
	}
}
