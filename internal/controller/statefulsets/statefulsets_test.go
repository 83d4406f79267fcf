package statefulsets

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/controller/cache"
	"berth/internal/controller/controllertest"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

const (
	podFields = "spec: {containers: [{name: db, image: v1}]}"
	setFields = "metadata: {name: db}, spec: {podManagementPolicy: Parallel, selector: {matchLabels: {app: db}}, template: {metadata: {labels: {app: db}}, " + podFields + "}}"
	claimed   = "volumeClaimTemplates: [{metadata: {name: my-data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]"
)

type fixture struct {
	*controllertest.World
	t *testing.T
}

func newFixture(t *testing.T, fields string) fixture {
	f := fixture{controllertest.New(t), t}
	f.Write(reconcile.Create, controllertest.With(f.World, controllertest.With(f.World, &appsv1.StatefulSet{}, setFields), fields))
	return f
}

func (f fixture) set() *appsv1.StatefulSet { return f.StatefulSets.All()[0] }

func (f fixture) pod(name string) *v1.Pod {
	return f.Pods.Get(cache.Key{Namespace: "default", Name: name})
}

func (f fixture) edit(spec string) {
	f.Write(reconcile.Update, controllertest.With(f.World, f.set(), "spec: {"+spec+"}"))
}

func (f fixture) report(pod, status string) {
	f.Write(reconcile.UpdateStatus, controllertest.With(f.World, f.pod(pod), "status: {"+status+"}"))
}

// expect leaves out the revisions, whose names have a hash.
func (f fixture) expect(want, reason string) (wake time.Time) {
	f.t.Helper()
	changes, wake := f.Settle(New(f.State), f.set().Name)
	changes = slices.DeleteFunc(changes, func(change string) bool { return len(change)-strings.LastIndex(change[1:], "-") > 10 })
	got := workload.ReplicaFailureIn(f.set().Status.Conditions)
	if strings.Join(changes, " ") != want || got.Reason != reason {
		f.t.Fatalf("got %v and %+v, want %q and %q", changes, got.Hold, want, reason)
	}
	return wake
}

func (f fixture) expectOwners(want string) {
	f.t.Helper()
	var got []string
	for _, claim := range f.PersistentVolumeClaims.All() {
		var owners []string
		for _, owner := range claim.OwnerReferences {
			owners = append(owners, owner.Name)
		}
		got = append(got, fmt.Sprint(owners))
	}
	if strings.Join(got, " ") != want {
		f.t.Fatalf("the claims' owners are %v, want %s", got, want)
	}
}

func TestClaimsFollowTheRetentionPolicy(t *testing.T) {
	f := newFixture(t, "spec: {replicas: 3, "+claimed+"}")
	f.expect("+my-data-db-0 +my-data-db-1 +my-data-db-2 +db-0 +db-1 +db-2", "")
	f.expectOwners("[] [] []")
	f.edit("replicas: 2, persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}")
	f.expect("-db-2", "")
	f.expectOwners("[db] [db] [db]")

	// What an earlier scale-down has kept stays.
	f.edit("replicas: 1, persistentVolumeClaimRetentionPolicy: {whenDeleted: Retain, whenScaled: Delete}")
	f.expect("-db-1", "")
	f.expectOwners("[] [db-1] []")

	// No pod gets a claim that is about to be collected.
	f.edit("replicas: 3")
	f.expect("+db-2", "ClaimTerminating")
	f.edit("persistentVolumeClaimRetentionPolicy: {whenScaled: Retain}")
	f.expect("+db-1", "")
	f.expectOwners("[] [] []")

	f.Write(reconcile.Delete, f.PersistentVolumeClaims.All()[0])
	f.expect("+my-data-db-0", "")
}

func TestAClaimThatAnotherControlsIsLeftAlone(t *testing.T) {
	f := newFixture(t, "spec: {"+claimed+"}")
	f.expect("+my-data-db-0 +db-0", "")
	f.Write(reconcile.Update, controllertest.With(f.World, f.PersistentVolumeClaims.All()[0],
		"metadata: {ownerReferences: [{apiVersion: v1, kind: Operator, name: other, uid: other, controller: true}]}"))
	f.edit("replicas: 0, persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Delete}")
	f.expect("-db-0", "")
	f.expectOwners("[other]")
}

func TestOnlyPodsWithAnOrdinalAndTheLabelsAreAdopted(t *testing.T) {
	f := newFixture(t, "spec: {replicas: 2, updateStrategy: {type: OnDelete}}")
	for name, app := range map[string]string{"db-0": "db", "db-1": "other", "db-01": "db", "db-x": "db", "db-1-0": "db"} {
		f.Write(reconcile.Create, controllertest.With(f.World, &v1.Pod{}, fmt.Sprintf("metadata: {name: %s, labels: {app: %s}}, %s", name, app, podFields)))
	}
	f.expect("", "NameTaken")
	if owned := f.Pods.OwnedBy(f.set().UID); len(owned) != 1 || owned[0].Labels[appsv1.StatefulSetPodNameLabel] != "db-0" {
		t.Fatalf("the set has %v", owned)
	}
	f.Write(reconcile.Delete, f.pod("db-1"))
	f.expect("+db-1", "")
}

func TestAPodThatItsNodeRefusesIsMadeAgainLessAndLessOften(t *testing.T) {
	f := newFixture(t, "")
	f.expect("+db-0", "")
	var waits []time.Duration
	for range 11 {
		f.report("db-0", "phase: Failed, reason: OutOfcpu")
		wake := f.expect("", workload.ReasonRejected)
		waits = append(waits, wake.Sub(f.Now))
		f.Now = wake
		f.expect("-db-0 +db-0", workload.ReasonRejected)
	}
	if got := fmt.Sprint(waits); got != "[2s 2s 4s 8s 16s 32s 1m4s 2m8s 4m16s 5m0s 5m0s]" {
		t.Errorf("the waits are %s", got)
	}
	f.report("db-0", "phase: Running, containerStatuses: [{name: db}]")
	f.expect("", "")
	f.report("db-0", "phase: Failed, reason: Evicted")
	f.expect("-db-0 +db-0", "")
}

func TestUnderATemplateThatCannotRunAPodComesBackAsItWas(t *testing.T) {
	f := newFixture(t, "")
	f.expect("+db-0", "")
	f.edit("template: {spec: {resourceClaims: [{name: a, resourceClaimName: a}]}}")
	f.expect("", workload.ReasonUnsupported)
	f.Write(reconcile.Delete, f.pod("db-0"))
	f.expect("+db-0", workload.ReasonUnsupported)
	if f.pod("db-0").Spec.ResourceClaims != nil {
		t.Error("the pod has the new template")
	}
	f.report("db-0", "phase: Running")
	f.edit("template: {spec: {resourceClaims: null}}")
	f.expect("", "")
}

func TestAHugeSetWaitsForNodes(t *testing.T) {
	f := newFixture(t, "spec: {replicas: 1000000}")
	_, f.Now = f.Settle(New(f.State), "db")
	f.expect("", "TooManyPendingPods")
	if len(f.Pods.All()) != 500 {
		t.Errorf("there are %d pods", len(f.Pods.All()))
	}
}

func TestLargeClaimsCountAgainstThePodsThatWait(t *testing.T) {
	f := newFixture(t, "spec: {replicas: 1000000, "+strings.Replace(claimed, "name: my-data", "name: a, annotations: {a: "+strings.Repeat("a", 200_000)+"}", 1)+"}")
	f.Settle(New(f.State), "db")
	if len(f.PersistentVolumeClaims.All()) != 41 {
		t.Errorf("there are %d claims", len(f.PersistentVolumeClaims.All()))
	}
}

func TestTheHistoryKeepsItsLimitAndLosingItRestartsNothing(t *testing.T) {
	// In Kubernetes, so long a name gives pods a label that is refused.
	name := strings.Repeat("n", 60)
	f := newFixture(t, "metadata: {name: "+name+"}, spec: {revisionHistoryLimit: 1}")
	for _, image := range []string{"v1", "v2", "v3", "v2"} {
		f.edit("template: {spec: {containers: [{name: db, image: " + image + "}]}}")
		f.Settle(New(f.State), name)
		f.report(name+"-0", "phase: Running, conditions: [{type: Ready, status: 'True'}]")
		f.expect("", "")
	}
	var numbers []int64
	for _, revision := range f.ControllerRevisions.All() {
		numbers = append(numbers, revision.Revision)
		f.Write(reconcile.Delete, revision)
	}
	slices.Sort(numbers)
	if fmt.Sprint(numbers) != "[3 4]" {
		t.Errorf("the revisions are %v", numbers)
	}
	f.expect("", "")

	// The collector has released the pod of a set that was deleted, and has yet to release its revision.
	old := f.set()
	orphan := f.pod(name + "-0").DeepCopy()
	orphan.OwnerReferences = nil
	f.Write(reconcile.Update, orphan)
	f.Write(reconcile.Delete, old)
	f.Write(reconcile.Create, &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: old.Spec})
	f.expect("", "")
	if f.set().Status.UpdatedReplicas != 1 {
		t.Errorf("the status is %+v", f.set().Status)
	}
}
