package podgc

import (
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

// orphaned has the name of a node as its key.
type orphaned struct {
	state *cache.State
	grace time.Duration

	mu          sync.Mutex
	absentSince map[string]time.Time
}

// ForMissingNodes fails and removes the pods of a node that has not existed for the grace period.
func ForMissingNodes(state *cache.State, grace time.Duration) reconcile.Controller {
	return &orphaned{state: state, grace: grace, absentSince: map[string]time.Time{}}
}

func (s *orphaned) Watch(enqueue func(cache.Key)) {
	s.state.Nodes.Subscribe(func(old, now *v1.Node) {
		if now == nil {
			enqueue(cache.KeyOf(old))
		} else if old == nil {
			s.forget(now.Name)
		}
	})
	s.state.Pods.Subscribe(func(old, now *v1.Pod) {
		if key := (cache.Key{Name: cache.Either(old, now).Spec.NodeName}); key.Name != "" && s.state.Nodes.Get(key) == nil {
			enqueue(key)
		}
	})
}

func (s *orphaned) Plan(key cache.Key, now time.Time, _ *reconcile.Failure) reconcile.Plan {
	pods := slices.DeleteFunc(s.state.Pods.OnNode(key.Name), func(pod *v1.Pod) bool {
		heldByFinalizers := ptr.Deref(pod.DeletionGracePeriodSeconds, -1) == 0
		return heldByFinalizers && workload.Finished(pod)
	})
	since, absent := s.noteAbsence(key, len(pods) > 0, now)
	if !absent {
		return reconcile.Plan{}
	}
	if end := since.Add(s.grace); now.Before(end) {
		return reconcile.Plan{Wake: end}
	}
	message := "node " + key.Name + " does not exist"
	var marks, deletes []reconcile.Write
	for _, pod := range pods {
		if !workload.Finished(pod) {
			marks = append(marks, reconcile.Write{Verb: reconcile.UpdateStatus, Object: workload.AsCollected(pod, message, now)})
		}
		deletes = append(deletes, reconcile.Write{Verb: reconcile.Delete, Object: pod, Deletion: reconcile.Deletion{Force: true}, Event: &reconcile.Event{
			About:   pod,
			Warning: true,
			Reason:  "ForceDeleted",
			Message: "removed, as " + message,
		}})
	}
	// The table of nodes may lag behind that of pods.
	confirm := reconcile.Write{Verb: reconcile.ConfirmAbsent, Object: &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: key.Name}}}
	return reconcile.Do(confirm).Then(marks...).Then(deletes...)
}

// noteAbsence looks for the node under the lock, so that no clock starts after forget has run.
func (s *orphaned) noteAbsence(node cache.Key, hasPods bool, now time.Time) (since time.Time, absent bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !hasPods || s.state.Nodes.Get(node) != nil {
		delete(s.absentSince, node.Name)
		return time.Time{}, false
	}
	if _, noted := s.absentSince[node.Name]; !noted {
		s.absentSince[node.Name] = now
	}
	return s.absentSince[node.Name], true
}

func (s *orphaned) forget(node string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.absentSince, node)
}
