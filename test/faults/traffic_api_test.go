package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"berth/test/faults/history"
)

const (
	valueKey      = "value"
	keys, writers = 2, 3
)

func revision(version string) int64 {
	// A version that is no number is in no store, and so fails the check.
	n, _ := strconv.ParseInt(version, 10, 64)
	return n
}

// startWriters has a few clients race to replace the values of a few ConfigMaps.
func (c *cluster) startWriters(seed uint64) (stop func()) {
	// New keys each time keep the search for a linear order short.
	prefix := fmt.Sprint("key-", len(c.record.snapshot().Rollouts), "-")
	var steps []func(context.Context)
	for client := range writers {
		random := rand.New(rand.NewPCG(seed, uint64(2+client)))
		steps = append(steps, func(ctx context.Context) { c.swap(ctx, client, fmt.Sprint(prefix, random.IntN(keys))) })
	}
	return c.repeat(150*time.Millisecond, steps...)
}

func (c *cluster) swap(ctx context.Context, client int, key string) {
	ctx, cancel := request(ctx)
	defer cancel()
	// The library would repeat a write after some errors, and hide that the first may have taken effect.
	send := func(op history.Operation, request *rest.Request) (history.Operation, *v1.ConfigMap) {
		var answer v1.ConfigMap
		op.Client, op.Key, op.Call = client, key, time.Now()
		err := request.Namespace(metav1.NamespaceDefault).Resource(history.ConfigMaps).MaxRetries(0).Do(ctx).Into(&answer)
		op.Return, op.Refused = time.Now(), apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
		op.Acknowledged = err == nil || !op.Write && apierrors.IsNotFound(err)
		if op.Acknowledged {
			op.Value, op.Revision = answer.Data[valueKey], revision(answer.ResourceVersion)
		}
		c.record.add(func(h *history.History) { h.Operations = append(h.Operations, op) })
		return op, &answer
	}
	api := c.client.CoreV1().RESTClient()
	read, object := send(history.Operation{}, api.Get().Name(key))
	if !read.Acknowledged {
		return
	}
	write := history.Operation{Write: true, Value: fmt.Sprint(client, "@", time.Now().UnixNano()), Replaces: read.Value, Basis: read.Revision}
	object.Name, object.Data = key, map[string]string{valueKey: write.Value}
	if read.Revision == 0 {
		send(write, api.Post().Body(object))
	} else {
		send(write, api.Put().Name(key).Body(object))
	}
}

// watcher is a client that resumes after each break, and lists again only when it is told to.
type watcher struct {
	record   *record
	resource string
	list     func(context.Context) (metav1.ListInterface, error)
	watch    func(context.Context, metav1.ListOptions) (watch.Interface, error)
	// version is empty while it has to list. index is its place in the history's watches.
	version string
	index   int
}

func (c *cluster) followAPI() (stop func()) {
	pods, configMaps := c.client.CoreV1().Pods(metav1.NamespaceDefault), c.client.CoreV1().ConfigMaps(metav1.NamespaceDefault)
	return c.repeat(100*time.Millisecond,
		(&watcher{record: c.record, resource: history.Pods, watch: pods.Watch,
			list: func(ctx context.Context) (metav1.ListInterface, error) { return pods.List(ctx, metav1.ListOptions{}) }}).connect,
		(&watcher{record: c.record, resource: history.ConfigMaps, watch: configMaps.Watch,
			list: func(ctx context.Context) (metav1.ListInterface, error) {
				return configMaps.List(ctx, metav1.ListOptions{})
			}}).connect)
}

func (w *watcher) connect(ctx context.Context) {
	if w.version == "" {
		list, err := w.list(ctx)
		if err != nil {
			return
		}
		w.version = list.GetResourceVersion()
		w.record.add(func(h *history.History) {
			w.index, h.Watches = len(h.Watches), append(h.Watches, history.Watch{Resource: w.resource, From: revision(w.version)})
		})
	}
	if err := w.resume(ctx); apierrors.IsResourceExpired(err) || apierrors.IsGone(err) {
		w.version = ""
		w.record.add(func(h *history.History) { h.Watches[w.index].Expired = true })
	}
}

func (w *watcher) resume(ctx context.Context) error {
	// Short watches put resuming to the test.
	stream, err := w.watch(ctx, metav1.ListOptions{ResourceVersion: w.version, AllowWatchBookmarks: true, TimeoutSeconds: new(int64(5))})
	if err != nil {
		return err
	}
	defer stream.Stop()
	for event := range stream.ResultChan() {
		object, isObject := event.Object.(metav1.Object)
		if !isObject {
			return apierrors.FromObject(event.Object)
		}
		w.version = object.GetResourceVersion()
		if event.Type != watch.Bookmark {
			seen := history.Version{Key: object.GetName(), Revision: revision(w.version), Removed: event.Type == watch.Deleted}
			w.record.add(func(h *history.History) { h.Watches[w.index].Events = append(h.Watches[w.index].Events, seen) })
		}
	}
	return nil
}
