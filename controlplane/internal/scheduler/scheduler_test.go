package scheduler

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"berth/internal/backoff"
	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

// api stands in for the server. Its clock is that of a synctest bubble.
type api struct {
	*testing.T
	state *cache.State

	mu sync.Mutex
	// onBind says whether a bind takes effect, and what it answers.
	onBind           func(*v1.Pod) (lands bool, err error)
	version, reports int
}

func serve(t *testing.T, test func(*api)) {
	synctest.Test(t, func(t *testing.T) {
		a := &api{T: t, state: cache.NewState(), onBind: func(*v1.Pod) (bool, error) { return true, nil }}
		var running sync.WaitGroup
		t.Cleanup(running.Wait)
		s := New(reconcile.Syncer{State: a.state, Env: a}, slog.New(slog.DiscardHandler))
		running.Go(func() { s.Run(t.Context()) })
		test(a)
	})
}

func (a *api) store(object cache.Object) {
	a.version++
	object.SetResourceVersion(fmt.Sprint(a.version))
	a.state.KindOf(object).Put(object)
}

// put stores each object, and lets the scheduler do all that it will within the wait.
func (a *api) put(wait time.Duration, objects ...cache.Object) {
	for _, object := range objects {
		a.mu.Lock()
		a.store(object)
		a.mu.Unlock()
		synctest.Wait()
	}
	time.Sleep(wait)
	synctest.Wait()
}

func (a *api) pod(name string) *v1.Pod {
	return a.state.Pods.Get(cache.Key{Namespace: "default", Name: name})
}

func (a *api) expect(name, want string) {
	a.Helper()
	got := a.pod(name).Spec.NodeName
	if got == "" {
		got = workload.Condition(a.pod(name), v1.PodScheduled).Message
	}
	if got != want {
		a.Errorf("pod %s: got %q, want %q", name, got, want)
	}
}

func (a *api) Send(_ context.Context, write reconcile.Write) (_ cache.Object, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	pod := write.Object.(*v1.Pod).DeepCopy()
	if a.pod(pod.Name).Spec.NodeName != "" {
		return nil, apierrors.NewConflict(v1.Resource("pods"), pod.Name, errors.New("it is bound"))
	}
	lands := true
	if write.Verb == reconcile.Bind {
		lands, err = a.onBind(pod)
	} else {
		a.reports++
	}
	if lands {
		a.store(pod)
	}
	return pod, err
}

func (a *api) Read(_ context.Context, like cache.Object) (cache.Object, error) {
	return a.pod(like.GetName()), nil
}

func (a *api) Await(ctx context.Context, kind cache.Kind, holds func() bool) error {
	return kind.Await(ctx, holds)
}

func (a *api) Pause(ctx context.Context, delay time.Duration) error { return backoff.Wait(ctx, delay) }
func (a *api) Record(reconcile.Note)                                {}

func (a *api) Each(count int, work func(int)) {
	for i := range count {
		work(i)
	}
}

const (
	withPort  = "spec: {containers: [{ports: [{hostPort: 80}]}]}"
	portInUse = "0/1 nodes fit: host port 80/TCP in use (1)"
)

func TestAPodKeepsItsRoomWhileItsBindIsInDoubt(t *testing.T) {
	serve(t, func(a *api) {
		var late *v1.Pod
		a.onBind = func(pod *v1.Pod) (bool, error) {
			if pod.Name != "first" {
				return true, nil
			}
			late = pod
			return false, context.DeadlineExceeded
		}
		a.put(reconcile.DoubtWindow-time.Second, testNode(a, "a", ""), testPod(a, "first", withPort), testPod(a, "second", withPort), testPod(a, "free", ""))
		a.expect("second", portInUse)
		a.expect("free", "a")
		a.put(time.Hour, late)
		a.expect("first", "a")
		a.expect("second", portInUse)
	})
}

func TestARefusedBindIsChosenAgainAndBacksOff(t *testing.T) {
	serve(t, func(a *api) {
		refusals := 0
		a.onBind = func(pod *v1.Pod) (bool, error) {
			if pod.Spec.NodeName == "b" {
				return true, nil
			}
			refusals++
			return false, apierrors.NewBadRequest("no")
		}
		a.put(time.Minute, testNode(a, "a", ""), testPod(a, "pod", ""))
		a.put(time.Minute, testNode(a, "a", "spec: {unschedulable: true}"), testNode(a, "b", ""))
		if a.expect("pod", "b"); refusals > 20 {
			t.Errorf("%d binds were refused in a minute", refusals)
		}
	})
}

func TestAnExplanationIsWrittenOnceAndItsCountsSeldom(t *testing.T) {
	serve(t, func(a *api) {
		const cordoned = "spec: {unschedulable: true}"
		a.put(0, testNode(a, "a", cordoned), testPod(a, "pod", ""), testNode(a, "b", cordoned), testNode(a, "c", cordoned))
		a.expect("pod", "0/1 nodes fit: cordoned (1)")
		a.put(time.Hour)
		a.expect("pod", "0/3 nodes fit: cordoned (3)")
		a.put(0, testNode(a, "c", "status: {conditions: []}"))
		a.expect("pod", "0/3 nodes fit: cordoned (2), not ready (1)")
		a.put(0, testNode(a, "c", ""))
		if a.expect("pod", "c"); a.reports != 3 {
			t.Errorf("the status was written %d times, want 3", a.reports)
		}
	})
}
