package nodelifecycle

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"berth/internal/api"
	"berth/internal/backoff"
	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

// world runs both controllers against a stand-in for the API, on the clock of a synctest bubble.
type world struct {
	*testing.T
	state *cache.State
	began time.Time

	mu      sync.Mutex
	version int
	// refusals answer the next writes that give a pod the reason NodeLost.
	refusals []error
	// deleteRefusal answers every delete.
	deleteRefusal error
	// unseen is what the store has, and the tables do not show yet.
	unseen []cache.Object
	// log has what was done to pods, and when: "5m40s delete web".
	log []string
}

func defaults() Policy {
	return Policy{GracePeriod: 40 * time.Second, EvictionTimeout: 5 * time.Minute, EvictionInterval: 10 * time.Second, Force: true}
}

// inWorld starts the control plane on the objects.
func inWorld(t *testing.T, policy Policy, objects []cache.Object, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, state: cache.NewState(api.NewCatalog().Snapshot()), began: time.Now()}
		health, eviction := New(w.state, policy, time.Now)
		var loops []*reconcile.Loop[cache.Key]
		for _, controller := range []reconcile.Controller{health, eviction} {
			loops = append(loops, reconcile.NewLoop(controller, reconcile.Syncer{State: w.state, Env: w}, slog.New(slog.DiscardHandler)))
		}
		for _, object := range objects {
			w.store(object.DeepCopyObject().(cache.Object))
		}
		var running sync.WaitGroup
		t.Cleanup(running.Wait)
		for _, loop := range loops {
			running.Go(func() { loop.Run(t.Context()) })
		}
		synctest.Wait()
		test(w)
	})
}

func node(name string, ready v1.ConditionStatus) *v1.Node {
	return &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: v1.NodeStatus{Conditions: []v1.NodeCondition{{Type: v1.NodeReady, Status: ready}}}}
}

func pod(name, node string, changes ...func(*v1.Pod)) *v1.Pod {
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}, Spec: v1.PodSpec{NodeName: node},
		Status: v1.PodStatus{Conditions: []v1.PodCondition{{Type: v1.PodReady, Status: v1.ConditionTrue}}},
	}
	for _, change := range changes {
		change(pod)
	}
	return pod
}

func tolerating(seconds *int64) func(*v1.Pod) {
	return func(pod *v1.Pod) {
		pod.Spec.Tolerations = []v1.Toleration{{Operator: v1.TolerationOpExists, Effect: v1.TaintEffectNoExecute, TolerationSeconds: seconds}}
	}
}

func (w *world) store(object cache.Object) {
	w.version++
	object.SetResourceVersion(fmt.Sprint(w.version))
	w.state.KindOf(object).Put(object)
}

func (w *world) put(object cache.Object) {
	w.mu.Lock()
	w.store(object)
	w.mu.Unlock()
	synctest.Wait()
}

func (w *world) commitUnseen(object cache.Object) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.version++
	object = object.DeepCopyObject().(cache.Object)
	object.SetResourceVersion(fmt.Sprint(w.version))
	w.unseen = append(w.unseen, object)
}

func (w *world) node(name string) *v1.Node {
	return w.state.Nodes.Get(cache.Key{Name: name}).DeepCopy()
}

func (w *world) report(name string, conditions ...v1.NodeCondition) {
	node := w.node(name)
	node.Status.Conditions = conditions
	w.put(node)
}

// until lets time pass, with a heartbeat from the named nodes each second. Their own clocks are far behind.
func (w *world) until(elapsed string, heard ...string) {
	end, err := time.ParseDuration(elapsed)
	if err != nil {
		w.Fatal(err)
	}
	for time.Since(w.began) < end {
		time.Sleep(time.Second)
		synctest.Wait()
		for _, name := range heard {
			w.put(&coordinationv1.Lease{
				ObjectMeta: metav1.ObjectMeta{Namespace: v1.NamespaceNodeLease, Name: name},
				Spec:       coordinationv1.LeaseSpec{RenewTime: new(metav1.NewMicroTime(time.Now().AddDate(-20, 0, 0)))},
			})
		}
	}
}

// expect takes the log.
func (w *world) expect(want ...string) {
	w.Helper()
	if !slices.Equal(w.log, want) {
		w.Errorf("got  %q\nwant %q", w.log, want)
	}
	w.log = nil
}

func (w *world) expectDisruption(name string, want v1.ConditionStatus) {
	w.Helper()
	if got := workload.Condition(w.state.Pods.Get(cache.Key{Name: name}), v1.DisruptionTarget).Status; got != want {
		w.Errorf("the DisruptionTarget of %s after %s: got %q, want %q", name, time.Since(w.began), got, want)
	}
}

func (w *world) expectTaints(name, want string) {
	w.Helper()
	var taints []string
	for _, taint := range w.node(name).Spec.Taints {
		taints = append(taints, strings.TrimPrefix(taint.ToString(), "node.kubernetes.io/"))
	}
	if got := strings.Join(taints, " "); got != want {
		w.Errorf("the taints of %s: got %q, want %q", name, got, want)
	}
}

func (w *world) Send(_ context.Context, write reconcile.Write) (cache.Object, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	object := write.Object.DeepCopyObject().(cache.Object)
	kind := w.state.KindOf(write.Object)
	stored := kind.Lookup(cache.KeyOf(object))
	note := func(what string) {
		w.log = append(w.log, fmt.Sprint(time.Since(w.began), " ", what, " ", object.GetName()))
	}
	pod, isPod := object.(*v1.Pod)
	switch {
	case stored == nil || write.Verb != reconcile.Delete && stored.GetResourceVersion() != object.GetResourceVersion():
		return nil, apierrors.NewConflict(v1.Resource("any"), object.GetName(), nil)
	case write.Verb == reconcile.Delete && w.deleteRefusal != nil:
		return nil, w.deleteRefusal
	case write.Deletion.Force:
		note("force")
		kind.Remove(stored)
		return nil, nil
	case write.Verb == reconcile.Delete:
		note("delete")
		pod = stored.(*v1.Pod).DeepCopy()
		pod.DeletionTimestamp = &metav1.Time{}
		pod.DeletionGracePeriodSeconds = new(ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, 30))
		object = pod
	case isPod && pod.Status.Reason != stored.(*v1.Pod).Status.Reason && len(w.refusals) > 0:
		err := w.refusals[0]
		w.refusals = w.refusals[1:]
		return nil, err
	case isPod && pod.Status.Reason != stored.(*v1.Pod).Status.Reason:
		note(cmp.Or(pod.Status.Reason, "spared"))
	}
	w.store(object)
	return object, nil
}

func (w *world) Read(_ context.Context, like cache.Object) (cache.Object, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	kind := w.state.KindOf(like)
	for _, object := range w.unseen {
		if w.state.KindOf(object) == kind && object.GetName() == like.GetName() {
			return object, nil
		}
	}
	return kind.Lookup(cache.KeyOf(like)), nil
}

func (w *world) Await(ctx context.Context, kind cache.Kind, holds func() bool) error {
	return kind.Await(ctx, holds)
}

func (w *world) Pause(ctx context.Context, delay time.Duration) error {
	return backoff.Wait(ctx, delay)
}
func (w *world) Record(reconcile.Event) {}

func (w *world) Each(count int, work func(int)) {
	for i := range count {
		work(i)
	}
}
