package scheduler

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/api/localpath"
	"berth/internal/api/storage"
)

func testClaim(t testing.TB, name, text string) *v1.PersistentVolumeClaim {
	claim := &v1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, UID: types.UID(name)}}
	parse(t, claim, "spec: {storageClassName: local-path, volumeMode: Filesystem, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}, status: {phase: Pending}")
	return parse(t, claim, text)
}

// testDisk is a volume of the class "disks" on a node.
func testDisk(t testing.TB, name, node, size string) *v1.PersistentVolume {
	return parse(t, &v1.PersistentVolume{}, fmt.Sprintf(`metadata: {name: %s}, spec: {storageClassName: disks, volumeMode: Filesystem, accessModes: [ReadWriteOnce],
		capacity: {storage: %s}, nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: host, operator: In, values: [%s]}]}]}}}`, name, size, node))
}

func using(more string, claims ...string) string {
	var volumes []string
	for _, claim := range claims {
		volumes = append(volumes, fmt.Sprintf("{name: %q, persistentVolumeClaim: {claimName: %[1]q}}", claim))
	}
	return "spec: {volumes: [" + strings.Join(volumes, ", ") + "], " + more + "}"
}

// storageQueue has the nodes a, b and c, small disks on b and c, a large one on c, and a local-path volume on b.
func storageQueue(t *testing.T) *queue {
	q := newQueue()
	for _, node := range []string{"a", "b", "c"} {
		q.nodeChanged(nil, testNode(t, node, ""))
	}
	q.classChanged(nil, storage.LocalPathClass(true))
	for _, class := range []string{
		"metadata: {name: disks}, provisioner: kubernetes.io/no-provisioner, volumeBindingMode: WaitForFirstConsumer",
		"metadata: {name: eager}, provisioner: example.test/x, volumeBindingMode: Immediate",
		"metadata: {name: only-c}, provisioner: io.berth.local-path, volumeBindingMode: Immediate, allowedTopologies: [{matchLabelExpressions: [{key: host, values: [c]}]}]",
	} {
		q.classChanged(nil, parse(t, &storagev1.StorageClass{}, class))
	}
	folder := parse(t, &v1.PersistentVolume{}, "metadata: {name: pvc-1}, spec: {claimRef: {namespace: default, name: x, uid: earlier}}")
	localpath.Place(folder, "b")
	for _, volume := range []*v1.PersistentVolume{folder, testDisk(t, "small-b", "b", "1Gi"), testDisk(t, "small-c", "c", "1Gi"), testDisk(t, "large-c", "c", "5Gi")} {
		q.volumeChanged(nil, volume)
	}
	return q
}

func describeBinding(binding volumeBinding) string {
	var writes []string
	for _, write := range binding.writes {
		if volume, isVolume := write.Object.(*v1.PersistentVolume); isVolume {
			writes = append(writes, " "+volume.Spec.ClaimRef.Name+"="+volume.Name)
		} else {
			writes = append(writes, " "+write.Object.GetName()+"@"+write.Object.GetAnnotations()[localpath.SelectedNodeAnnotation])
		}
	}
	if binding.bound {
		return " bound"
	}
	return strings.Join(writes, "")
}

func TestAPodGoesWhereItsVolumesAreOrCanBe(t *testing.T) {
	const (
		bound    = "spec: {volumeName: pvc-1}, status: {phase: Bound}"
		disk     = "spec: {storageClassName: disks}"
		bigDisk  = "spec: {storageClassName: disks, resources: {requests: {storage: 2Gi}}}"
		selected = "metadata: {annotations: {volume.kubernetes.io/selected-node: c}}"
	)
	type list = []string
	for name, c := range map[string]struct {
		// claims are named x and y. The pods arrive in order, and want has what becomes of each.
		claims, pods, want list
	}{
		"a new claim":            {list{""}, list{using("", "x")}, list{"a x@a"}},
		"a bound one":            {list{bound}, list{using("", "x")}, list{"b bound"}},
		"its node will not do":   {list{bound}, list{using("nodeSelector: {host: a}", "x")}, list{"0/3 nodes fit: claim x is on node b (2), node selector or node affinity not met (1)"}},
		"a new one goes with it": {list{bound, ""}, list{using("", "x", "y")}, list{"b y@b"}},
		"two pods share one":     {list{""}, list{using("", "x"), using("", "x")}, list{"a x@a", "a x@a"}},
		"a selected node":        {list{selected}, list{using("", "x")}, list{"c"}},
		"two nodes at once":      {list{bound, selected}, list{using("", "x", "y")}, list{"0/3 nodes fit: claim x is on node b (2), claim y is on node c (1)"}},
		"allowed topologies":     {list{"spec: {storageClassName: only-c}"}, list{using("", "x")}, list{"c x@c"}},
		"the smallest disk":      {list{disk}, list{using("nodeSelector: {host: c}", "x")}, list{"c x=small-c"}},
		"two disks on one node":  {list{disk, bigDisk}, list{using("", "x", "y")}, list{"c y=large-c x=small-c"}},
		"no disk is given twice": {list{bigDisk, bigDisk}, list{using("", "x"), using("", "y")}, list{"c x=large-c", "0/3 nodes fit: claim y fits no volume there, and StorageClass disks makes none (3)"}},
		"a shared claim's disk":  {list{disk}, list{using("", "x"), using("", "x")}, list{"b x=small-b", "b x=small-b"}},
		"a block device":         {list{"spec: {volumeMode: Block}"}, list{using("", "x")}, list{"0/3 nodes fit: claim x fits no volume there, and local-path makes none of the volumeMode Block (3)"}},
		"ReadWriteOncePod":       {list{"spec: {accessModes: [ReadWriteOncePod]}"}, list{using("", "x"), using("", "x")}, list{"a x@a", "0/3 nodes fit: claim x is ReadWriteOncePod, and in use on node a (1), claim x is on node a (2)"}},
		"no claim":               {nil, list{using("", "x")}, list{"claim x does not exist"}},
		"a deleted one":          {list{`metadata: {deletionTimestamp: "2020-01-01T00:00:00Z"}, ` + bound}, list{using("", "x")}, list{"claim x is being deleted"}},
		"a lost one":             {list{"spec: {volumeName: gone}, status: {phase: Lost}"}, list{using("", "x")}, list{"claim x has lost its volume gone"}},
		"one that binds at once": {list{"spec: {storageClassName: eager}"}, list{using("", "x")}, list{"claim x is not bound; kubectl describe pvc x says why"}},
		"another's ephemeral claim": {list{"metadata: {name: pod0-x}"}, list{"spec: {volumes: [{name: x, ephemeral: {}}]}"},
			list{"claim pod0-x was not made for this pod's ephemeral volume x; delete it, or rename the volume"}},
	} {
		t.Run(name, func(t *testing.T) {
			q := storageQueue(t)
			for i, claim := range c.claims {
				q.claimChanged(nil, testClaim(t, string(rune('x'+i)), claim))
			}
			for i, text := range c.pods {
				pod := testPod(t, fmt.Sprint("pod", i), text)
				q.podChanged(nil, pod)
				var got string
				q.schedule(func(_ *v1.Pod, v result) { got = cmp.Or(v.node, v.why) })
				got += describeBinding(q.volumeBindingOf(pod.UID))
				if got != c.want[i] {
					t.Errorf("pod %d: got %q, want %q", i, got, c.want[i])
				}
			}
		})
	}
}

func TestAPodIsPlacedAgainWhenAnotherClaimTakesItsVolume(t *testing.T) {
	q := storageQueue(t)
	resumed := 0
	q.resumeBinding = func(types.NamespacedName) { resumed++ }
	q.claimChanged(nil, testClaim(t, "x", "spec: {storageClassName: disks}"))
	q.podChanged(nil, testPod(t, "pod", using("", "x")))
	q.schedule(func(*v1.Pod, result) {})

	free := q.volumes["small-b"].PersistentVolume
	q.volumeChanged(free, parse(t, free.DeepCopy(), "spec: {claimRef: {namespace: other, name: x}}"))
	if resumed == 0 || !q.volumeBindingOf("pod").impossible {
		t.Fatalf("the binding was resumed %d times, and is %+v", resumed, q.volumeBindingOf("pod"))
	}
	q.forgetAssumed("pod")
	q.schedule(func(*v1.Pod, result) {})
	if got := describeBinding(q.volumeBindingOf("pod")); got != " x=small-c" {
		t.Errorf("got %q", got)
	}
}
