package disruption

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/controller/cache"
	"berth/internal/controller/controllertest"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

const podFields = "metadata: {labels: {app: a}}, spec: {containers: [{name: a, image: a}]}"

// newWorld has a Deployment of 4 that is rolling out. Each word is a pod: its owner, then + for ready or - for not.
func newWorld(t *testing.T, spec, pods string) *controllertest.World {
	w := controllertest.New(t)
	workloadSpec := func(replicas int) string {
		return fmt.Sprintf("spec: {replicas: %d, selector: {matchLabels: {app: a}}, template: {%s}}", replicas, podFields)
	}
	owners := map[string][]metav1.OwnerReference{"job": {{APIVersion: "batch/v1", Kind: "Job", Name: "job", UID: "job", Controller: new(true)}}}
	add := func(table cache.Kind, object cache.Object, name, owner string) {
		object.SetName(name)
		object.SetOwnerReferences(owners[owner])
		w.Write(reconcile.Create, object)
		owners[name] = []metav1.OwnerReference{workload.Owner{Object: table.Lookup(cache.Key{Namespace: "default", Name: name}), Resource: table.Resource()}.Reference()}
	}
	add(w.Deployments, controllertest.With(w, &appsv1.Deployment{}, workloadSpec(4)), "web", "")
	add(w.ReplicaSets, controllertest.With(w, &appsv1.ReplicaSet{}, workloadSpec(3)), "old", "web")
	add(w.ReplicaSets, controllertest.With(w, &appsv1.ReplicaSet{}, workloadSpec(2)), "new", "web")
	add(w.StatefulSets, controllertest.With(w, &appsv1.StatefulSet{}, workloadSpec(2)), "db", "")
	for i, word := range strings.Fields(pods) {
		add(w.Pods, controllertest.With(w, &v1.Pod{}, podFields), fmt.Sprint("pod-", i), word[:len(word)-1])
		ready := map[bool]string{true: "True", false: "False"}[strings.HasSuffix(word, "+")]
		w.Write(reconcile.UpdateStatus, controllertest.With(w, w.Pods.All()[i], "status: {phase: Running, conditions: [{type: Ready, status: '"+ready+"'}]}"))
	}
	selecting := controllertest.With(w, &policyv1.PodDisruptionBudget{}, "metadata: {name: b}, spec: {selector: {matchLabels: {app: a}}}")
	w.Write(reconcile.Create, controllertest.With(w, selecting, "spec: {"+spec+"}"))
	return w
}

func summary(w *controllertest.World) string {
	w.Settle(New(w.State), "b")
	status := w.PodDisruptionBudgets.All()[0].Status
	return fmt.Sprintf("%d of %d, needs %d, allows %d, %s", status.CurrentHealthy, status.ExpectedPods, status.DesiredHealthy, status.DisruptionsAllowed, status.Conditions[0].Reason)
}

func evictFirst(w *controllertest.World) (*policyv1.PodDisruptionBudget, error) {
	return Evict(w.PodDisruptionBudgets.All()[0], w.Pods.All()[0], w.Pods.All(), w.Now)
}

func TestStatusesAndTheEvictionOfTheFirstPod(t *testing.T) {
	for _, c := range []struct{ spec, pods, status, refusal string }{
		{"minAvailable: 1", "+ job+ -", "2 of 3, needs 1, allows 1, SufficientPods", ""},
		{"minAvailable: 2", "+ + -", "2 of 3, needs 2, allows 0, InsufficientPods", "needs 2 healthy, and 1 would be left"},
		{"minAvailable: 1", "+", "1 of 1, needs 1, allows 0, InsufficientPods", "add a replica"},
		{"minAvailable: 51%", "old+ old+ new+ new+", "4 of 4, needs 3, allows 1, SufficientPods", ""},
		{"maxUnavailable: 1", "old+ old+ new+", "3 of 4, needs 3, allows 0, InsufficientPods", "needs 3 healthy"},
		{"maxUnavailable: 20%", "old+ old+ new+ new+ db+ +", "6 of 6, needs 4, allows 2, SufficientPods", ""},
		{"maxUnavailable: 9", "db+", "1 of 2, needs 0, allows 1, SufficientPods", ""},
		{"maxUnavailable: 1", "db+ job+", "2 of 0, needs 0, allows 0, SyncFailed", "belongs to Job job"},
		{"maxUnavailable: 1", "+ +", "2 of 0, needs 0, allows 0, InsufficientPods", "expects no pods"},
		{"minAvailable: 1", "- +", "1 of 2, needs 1, allows 0, InsufficientPods", ""},
		{"minAvailable: 1", "- -", "0 of 2, needs 1, allows 0, InsufficientPods", "AlwaysAllow would let"},
		{"minAvailable: 1, unhealthyPodEvictionPolicy: AlwaysAllow", "- -", "0 of 2, needs 1, allows 0, InsufficientPods", ""},
		{"minAvailable: 1, unhealthyPodEvictionPolicy: AlwaysAllow", "+ -", "1 of 2, needs 1, allows 0, InsufficientPods", "needs 1 healthy"},
	} {
		w := newWorld(t, c.spec, c.pods)
		status := summary(w)
		if _, err := evictFirst(w); status != c.status || (err == nil) != (c.refusal == "") || !strings.Contains(fmt.Sprint(err), c.refusal) {
			t.Errorf("%s with %s: got %q and %v, want %q and %q", c.spec, c.pods, status, err, c.status, c.refusal)
		}
	}
}

func TestAFailureThatTheStatusLacksStopsAnEviction(t *testing.T) {
	w := newWorld(t, "minAvailable: 1", "+ +")
	summary(w)
	w.Write(reconcile.Delete, w.Pods.All()[1])
	if _, err := evictFirst(w); err == nil {
		t.Error("the last pod is evicted")
	}
}

func TestAnEvictionThatIsNotCarriedOutIsPaidOnceAndExpires(t *testing.T) {
	w := newWorld(t, "minAvailable: 1", "+ + +")
	summary(w)
	for range 2 {
		spent, err := evictFirst(w)
		if err != nil || spent.Status.DisruptionsAllowed != 1 {
			t.Fatalf("got %+v and %v", spent, err)
		}
		w.Write(reconcile.UpdateStatus, spent)
	}
	before := summary(w)
	_, w.Now = w.Settle(New(w.State), "b")
	if after := summary(w); !strings.HasPrefix(before, "2 of 3") || !strings.HasPrefix(after, "3 of 3") {
		t.Errorf("the status is %q, and at %s it is %q", before, w.Now, after)
	}
}
