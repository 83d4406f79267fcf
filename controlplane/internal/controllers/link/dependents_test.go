package link

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
)

func TestADependentThatOnlyTheStoreKnowsHoldsItsOwner(t *testing.T) {
	for _, c := range []struct {
		finalizer    string
		blocks, held bool
	}{
		{metav1.FinalizerOrphanDependents, false, true},
		{metav1.FinalizerDeleteDependents, true, true},
		{metav1.FinalizerDeleteDependents, false, false},
	} {
		state := cache.NewState()
		dependent := metav1.ObjectMeta{Namespace: "default", Name: "unseen", ResourceVersion: "7", OwnerReferences: []metav1.OwnerReference{
			{APIVersion: "v1", Kind: "ConfigMap", Name: "owner", UID: "1", BlockOwnerDeletion: &c.blocks},
		}}
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			list := metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "meta.k8s.io/v1", Kind: "PartialObjectMetadataList"}}
			if r.URL.Path == "/api/v1/namespaces/default/secrets" {
				list.Items = []metav1.PartialObjectMetadata{{ObjectMeta: dependent}}
				defer state.Secrets.Put(&v1.Secret{ObjectMeta: dependent})
			}
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(list)
		}))
		t.Cleanup(server.Close)
		link := New(t.Context(), Clients{Metadata: metadata.NewForConfigOrDie(&rest.Config{Host: server.URL, QPS: -1})}, state)
		owner := &v1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "owner", UID: "1", DeletionTimestamp: new(metav1.Now()), Finalizers: []string{c.finalizer}}}
		if _, err := link.Send(t.Context(), reconcile.Write{Verb: reconcile.ConfirmReleased, Object: owner}); apierrors.IsConflict(err) != c.held || !c.held && err != nil {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
