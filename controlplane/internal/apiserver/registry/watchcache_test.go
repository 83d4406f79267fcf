package registry

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/cacher"
	"k8s.io/client-go/kubernetes/scheme"
)

// busyStore is empty, and each watch of it has a backlog of events.
type busyStore struct{ storage.Interface }

func (busyStore) Versioner() storage.Versioner               { return storage.APIObjectVersioner{} }
func (busyStore) CompactRevision() int64                     { return 0 }
func (busyStore) RequestWatchProgress(context.Context) error { return nil }

func (busyStore) Watch(ctx context.Context, _ string, _ storage.ListOptions) (watch.Interface, error) {
	const backlog = 300
	events := make(chan watch.Event, backlog)
	filled := map[string]string{metav1.InitialEventsAnnotationKey: "true"}
	events <- watch.Event{Type: watch.Bookmark, Object: &v1.Node{ObjectMeta: metav1.ObjectMeta{ResourceVersion: "1", Annotations: filled}}}
	for version := 2; version < backlog; version++ {
		events <- watch.Event{Type: watch.Modified, Object: &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "busy", ResourceVersion: strconv.Itoa(version)}}}
	}
	context.AfterFunc(ctx, func() { close(events) })
	return watch.NewProxyWatcher(events), nil
}

func TestACacheStopsAmidABurstOfWrites(t *testing.T) {
	store := busyStore{}
	// The library's queue holds 100 events, and it begins to empty it a moment after the cache is filled.
	queueFull := make(chan struct{})
	signal := sync.OnceFunc(func() { close(queueFull) })
	attributes := func(object runtime.Object) (labels.Set, fields.Set, error) {
		if node, isNode := object.(*v1.Node); isNode && node.ResourceVersion == "102" {
			signal()
		}
		return storage.DefaultClusterScopedAttr(object)
	}
	cache, err := newWatchCache("test", cacher.Config{
		Storage:             store,
		Versioner:           store.Versioner(),
		GroupResource:       schema.GroupResource{Resource: "nodes"},
		EventsHistoryWindow: cacher.DefaultEventFreshDuration,
		ResourcePrefix:      "/nodes/",
		KeyFunc:             func(object runtime.Object) (string, error) { return storage.NoNamespaceKeyFunc("/nodes/", object) },
		GetAttrsFunc:        attributes,
		NewFunc:             func() runtime.Object { return &v1.Node{} },
		NewListFunc:         func() runtime.Object { return &v1.NodeList{} },
		Codec:               scheme.Codecs.LegacyCodec(v1.SchemeGroupVersion),
	})
	if err != nil {
		t.Fatal(err)
	}
	<-queueFull
	stopped := make(chan struct{})
	go func() {
		cache.stop()
		close(stopped)
	}()
	select {
	case <-stopped:
	case <-time.After(time.Minute):
		t.Fatal("the cache does not stop")
	}
}
