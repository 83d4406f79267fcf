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

	"berth/internal/api"
	"berth/internal/backoff"
	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

// fakeAPI stands in for the server. Its clock is that of a synctest bubble.
type fakeAPI struct {
	*testing.T
	state *cache.State

	mu sync.Mutex
	// onBind says whether a bind takes effect, and what it answers.
	onBind           func(*v1.Pod) (lands bool, err error)
	version, reports int
}

func serve(t *testing.T, test func(*fakeAPI)) {
	synctest.Test(t, func(t *testing.T) {
		a := &fakeAPI{T: t, state: cache.NewState(api.NewCatalog().Snapshot()), onBind: func(*v1.Pod) (bool, error) { return true, nil }}
		var running sync.WaitGroup
		t.Cleanup(running.Wait)
		s := New(reconcile.Syncer{State: a.state, Env: a}, slog.New(slog.DiscardHandler))
		running.Go(func() { s.Run(t.Context()) })
		test(a)
	})
}

func (a *fakeAPI) store(object cache.Object) {
	a.version++
	object.SetResourceVersion(fmt.Sprint(a.version))
	a.state.KindOf(object).Put(object)
}

// put stores each object, and lets the scheduler do all that it will within the wait.
func (a *fakeAPI) put(wait time.Duration, objects ...cache.Object) {
	for _, object := range objects {
		a.mu.Lock()
		a.store(object)
		a.mu.Unlock()
		synctest.Wait()
	}
	time.Sleep(wait)
	synctest.Wait()
}

func (a *fakeAPI) pod(name string) *v1.Pod {
	return a.state.Pods.Get(cache.Key{Namespace: "default", Name: name})
}

func (a *fakeAPI) expect(name, want string) {
	a.Helper()
	got := a.pod(name).Spec.NodeName
	if got == "" {
		got = workload.Condition(a.pod(name), v1.PodScheduled).Message
	}
	if got != want {
		a.Errorf("pod %s: got %q, want %q", name, got, want)
	}
}

func (a *fakeAPI) Send(_ context.Context, write reconcile.Write) (_ cache.Object, err error) {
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

func (a *fakeAPI) Read(_ context.Context, like cache.Object) (cache.Object, error) {
	return a.pod(like.GetName()), nil
}

func (a *fakeAPI) Await(ctx context.Context, kind cache.Kind, holds func() bool) error {
	return kind.Await(ctx, holds)
}

func (a *fakeAPI) Pause(ctx context.Context, delay time.Duration) error {
	return backoff.Wait(ctx, delay)
}
func (a *fakeAPI) Record(reconcile.Event) {}

func (a *fakeAPI) Each(count int, work func(int)) {
	for i := range count {
		work(i)
	}
}

const (
	withPort  = "spec: {containers: [{ports: [{hostPort: 80}]}]}"
	portInUse = "0/1 nodes fit: host port 80/TCP in use (1)"
)

func TestAPodStaysAssumedWhileTheOutcomeOfItsBindIsUnknown(t *testing.T) {
	serve(t, func(a *fakeAPI) {
		var late *v1.Pod
		a.onBind = func(pod *v1.Pod) (bool, error) {
			if pod.Name != "first" {
				return true, nil
			}
			late = pod
			return false, context.DeadlineExceeded
		}
		a.put(reconcile.UnknownOutcomeWindow-time.Second, testNode(a, "a", ""), testPod(a, "first", withPort), testPod(a, "second", withPort), testPod(a, "free", ""))
		a.expect("second", portInUse)
		a.expect("free", "a")
		a.put(time.Hour, late)
		a.expect("first", "a")
		a.expect("second", portInUse)
	})
}

func TestARefusedBindIsChosenAgainAndBacksOff(t *testing.T) {
	serve(t, func(a *fakeAPI) {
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
		a.expect("pod", "b")
		if refusals > 20 {
			t.Errorf("%d binds were refused in a minute", refusals)
		}
	})
}

func TestAnExplanationIsWrittenOnceAndItsCountsSeldom(t *testing.T) {
	serve(t, func(a *fakeAPI) {
		const cordoned = "spec: {unschedulable: true}"
		a.put(0, testNode(a, "a", cordoned), testPod(a, "pod", ""), testNode(a, "b", cordoned), testNode(a, "c", cordoned))
		a.expect("pod", "0/1 nodes fit: cordoned (1)")
		a.put(time.Hour)
		a.expect("pod", "0/3 nodes fit: cordoned (3)")
		a.put(0, testNode(a, "c", "status: {conditions: []}"))
		a.expect("pod", "0/3 nodes fit: cordoned (2), not ready (1)")
		a.put(0, testNode(a, "c", ""))
		a.expect("pod", "c")
		if a.reports != 3 {
			t.Errorf("the status was written %d times, want 3", a.reports)
		}
	})
}
