package manager

import (
	"context"
	"net/http"
	"testing"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"berth/internal/api"
	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
)

// fakeClient has only the calls that a test gives it.
type fakeClient struct {
	Client
	listMetadata func(resource cache.Resource, namespace string) (*metav1.PartialObjectMetadataList, error)
	getError     error
}

func (f *fakeClient) ListMetadata(_ context.Context, resource cache.Resource, namespace string) (*metav1.PartialObjectMetadataList, error) {
	return f.listMetadata(resource, namespace)
}

func (f *fakeClient) Get(context.Context, cache.Resource, cache.Key) (runtime.Object, error) {
	return nil, f.getError
}

func noRecorder(string) Recorder { return nil }

func TestAnOwnerIsAbsentOnlyIfTheStoreSaysSo(t *testing.T) {
	resource := v1.Resource("configmaps")
	for name, c := range map[string]struct {
		answer error
		absent bool
	}{
		"no such object":   {apierrors.NewNotFound(resource, "owner"), true},
		"no such resource": {apierrors.NewGenericServerResponse(http.StatusNotFound, "", schema.GroupResource{}, "", "", 0, false), false},
		"no such group":    {apierrors.NewGenericServerResponse(http.StatusNotFound, "get", resource, "owner", "", 0, true), false},
	} {
		m := New(Config{Catalog: api.NewCatalog(), Recorder: noRecorder, Client: &fakeClient{getError: c.answer}})
		_, err := m.Syncer("test").Env.Read(t.Context(), &v1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "owner"}})
		if (err == nil) != c.absent {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestADependentThatOnlyTheStoreKnowsHoldsItsOwner(t *testing.T) {
	for _, c := range []struct {
		finalizer    string
		blocks, held bool
	}{
		{metav1.FinalizerOrphanDependents, false, true},
		{metav1.FinalizerDeleteDependents, true, true},
		{metav1.FinalizerDeleteDependents, false, false},
	} {
		dependent := metav1.ObjectMeta{Namespace: "default", Name: "unseen", ResourceVersion: "7", OwnerReferences: []metav1.OwnerReference{
			{APIVersion: "v1", Kind: "ConfigMap", Name: "owner", UID: "1", BlockOwnerDeletion: &c.blocks},
		}}
		client := &fakeClient{}
		m := New(Config{Catalog: api.NewCatalog(), Recorder: noRecorder, Client: client})
		client.listMetadata = func(resource cache.Resource, namespace string) (*metav1.PartialObjectMetadataList, error) {
			list := &metav1.PartialObjectMetadataList{}
			if resource.Plural == "secrets" && namespace == "default" {
				list.Items = []metav1.PartialObjectMetadata{{ObjectMeta: dependent}}
				m.State.Secrets.Put(&v1.Secret{ObjectMeta: dependent})
			}
			return list, nil
		}
		owner := &v1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "owner", UID: "1", DeletionTimestamp: new(metav1.Now()), Finalizers: []string{c.finalizer}}}
		if _, err := m.Syncer("test").Env.Send(t.Context(), reconcile.Write{Verb: reconcile.ConfirmReleased, Object: owner}); apierrors.IsConflict(err) != c.held || !c.held && err != nil {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
