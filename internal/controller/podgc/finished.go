// Package podgc removes the pods that no agent will: finished ones beyond a number, those of nodes that do not exist,
// and those whose delete was cut short.
package podgc

import (
	"cmp"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

// finished has one key, the zero one, as its limit is for the whole cluster.
type finished struct {
	pods  *cache.Table[*v1.Pod]
	limit int

	mu   sync.Mutex
	keys map[cache.Key]bool
}

// ForFinished keeps at most limit finished pods, or with 0 all of them.
func ForFinished(state *cache.State, limit int) reconcile.Controller {
	return &finished{pods: state.Pods, limit: limit, keys: map[cache.Key]bool{}}
}

func collectable(pod *v1.Pod) bool {
	if pod == nil || pod.DeletionTimestamp != nil {
		return false
	}
	// Its agent would only make it again.
	_, mirror := pod.Annotations[v1.MirrorPodAnnotationKey]
	return workload.Finished(pod) && !mirror
}

func (f *finished) Watch(enqueue func(cache.Key)) {
	if f.limit == 0 {
		return
	}
	f.pods.Subscribe(func(old, now *v1.Pod) {
		f.mu.Lock()
		defer f.mu.Unlock()
		key := cache.KeyOf(cache.Either(old, now))
		if !collectable(now) {
			delete(f.keys, key)
			return
		}
		f.keys[key] = true
		if len(f.keys) > f.limit {
			enqueue(cache.Key{})
		}
	})
}

func (f *finished) Plan(cache.Key, time.Time, *reconcile.Failure) reconcile.Plan {
	var pods []*v1.Pod
	f.mu.Lock()
	for key := range f.keys {
		// The table shows the last plan's deletes a moment before the subscription does.
		if pod := f.pods.Get(key); collectable(pod) {
			pods = append(pods, pod)
		}
	}
	f.mu.Unlock()
	slices.SortFunc(pods, func(a, b *v1.Pod) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(cache.VersionOf(a), cache.VersionOf(b)))
	})
	var deletes []reconcile.Write
	for _, pod := range pods[:max(0, len(pods)-f.limit)] {
		deletes = append(deletes, reconcile.Write{Verb: reconcile.Delete, Object: pod})
	}
	return reconcile.Do(deletes...)
}
