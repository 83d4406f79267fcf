package podgc

import (
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
)

// removalTimeout spares the deletes that are still under way a second one.
const removalTimeout = 2 * time.Second

type interrupted struct {
	pods *cache.Table[*v1.Pod]

	mu      sync.Mutex
	noticed map[cache.Key]observation
}

type observation struct {
	uid types.UID
	at  time.Time
}

// ForInterrupted finishes the deletes that were cut short. One with no grace period takes two writes, a mark and the
// removal, and a server can stop between them. The pod may have no agent to notice that.
func ForInterrupted(state *cache.State) reconcile.Controller {
	return &interrupted{pods: state.Pods, noticed: map[cache.Key]observation{}}
}

func awaitsRemoval(pod *v1.Pod) bool {
	return pod != nil && pod.DeletionTimestamp != nil && ptr.Deref(pod.DeletionGracePeriodSeconds, -1) == 0 && len(pod.Finalizers) == 0
}

func (i *interrupted) Watch(enqueue func(cache.Key)) {
	i.pods.Subscribe(func(old, now *v1.Pod) {
		if awaitsRemoval(old) || awaitsRemoval(now) {
			enqueue(cache.KeyOf(cache.Either(old, now)))
		}
	})
}

func (i *interrupted) Plan(key cache.Key, now time.Time, _ *reconcile.Failure) reconcile.Plan {
	i.mu.Lock()
	defer i.mu.Unlock()
	pod := i.pods.Get(key)
	if !awaitsRemoval(pod) {
		delete(i.noticed, key)
		return reconcile.Plan{}
	}
	if seen, known := i.noticed[key]; !known || seen.uid != pod.UID {
		i.noticed[key] = observation{pod.UID, now}
	}
	if due := i.noticed[key].at.Add(removalTimeout); now.Before(due) {
		return reconcile.Plan{Wake: due}
	}
	return reconcile.Do(reconcile.Write{Verb: reconcile.Delete, Object: pod, Deletion: reconcile.Deletion{Force: true}})
}
