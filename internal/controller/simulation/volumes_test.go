package simulation

import (
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/api/localpath"
	"berth/internal/api/storage"
	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/volumes"
)

var (
	errReleased = errors.New("a volume was released, or its claim lost, while both were there")
	errBinding  = errors.New("a claim was bound to a volume that is not its own")
	errInUse    = errors.New("a claim or a volume went while it was in use")
)

// bindings makes and deletes claims under a few names, with pods for them, and with volumes made by hand.
type bindings struct {
	*world
	// holders are, for each deleted claim, the pods that the controllers knew of then.
	holders map[types.UID][]*v1.Pod
}

func beginBindings(w *world) scenario {
	w.act(reconcile.Create, storage.LocalPathClass(true))
	for _, node := range []string{"a", "b"} {
		w.act(reconcile.Create, &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}})
	}
	w.faults.loss = 0.03
	return &bindings{world: w, holders: map[types.UID][]*v1.Pod{}}
}

func (*bindings) kinds() []string {
	return []string{"PersistentVolume", "PersistentVolumeClaim", "StorageClass", "Node", "Pod"}
}

func (*bindings) controllers(state *cache.State, _ func() string) []reconcile.Controller {
	return []reconcile.Controller{volumes.ForClaims(state), volumes.ForVolumes(state), volumes.ForEphemeralVolumes(state)}
}

func (b *bindings) claims() []*v1.PersistentVolumeClaim {
	return list[*v1.PersistentVolumeClaim](b.store, "PersistentVolumeClaim")
}

func (b *bindings) volumes() []*v1.PersistentVolume {
	return list[*v1.PersistentVolume](b.store, "PersistentVolume")
}

func (b *bindings) size() v1.ResourceList {
	return v1.ResourceList{v1.ResourceStorage: resource.MustParse(pick(b.world, "1Gi", "2Gi"))}
}

func (b *bindings) userActs() {
	for range 4 {
		b.lose()
	}
}

// lose is any act of the user.
func (b *bindings) lose() {
	modes := []v1.PersistentVolumeAccessMode{v1.ReadWriteOnce}
	name := pick(b.world, "x", "y", "z")
	claim, exists := b.store.objects["PersistentVolumeClaim"][name].(*v1.PersistentVolumeClaim)
	spec := v1.PersistentVolumeClaimSpec{AccessModes: modes, Resources: v1.VolumeResourceRequirements{Requests: b.size()}}
	fresh := metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprint("n", b.store.revision)}
	switch choice := b.random.IntN(8); {
	case !exists:
		spec.StorageClassName = pick(b.world, nil, new(""), new(localpath.Class))
		b.act(reconcile.Create, &v1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, Finalizers: []string{storage.ClaimProtection}}, Spec: spec,
		})
	case choice < 2:
		volume := &v1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: fresh.Name}, Spec: v1.PersistentVolumeSpec{
			AccessModes: modes, Capacity: b.size(), PersistentVolumeSource: v1.PersistentVolumeSource{HostPath: &v1.HostPathVolumeSource{Path: "/data"}},
		}}
		// The scheduler reserves volumes too, beside the controller.
		if choice == 0 {
			volume = volumes.Reserve(volume, claim)
		}
		b.act(reconcile.Create, volume)
	case choice < 5:
		pod := &v1.Pod{ObjectMeta: fresh, Spec: webTemplate("v0").Spec}
		pod.Spec.NodeName = pick(b.world, "a", "b")
		pod.Spec.Volumes = []v1.Volume{{Name: "data", VolumeSource: pick(b.world,
			v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: name}},
			v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: name}},
			v1.VolumeSource{Ephemeral: &v1.EphemeralVolumeSource{VolumeClaimTemplate: &v1.PersistentVolumeClaimTemplate{Spec: spec}}})}}
		b.act(reconcile.Create, pod)
	case choice == 5:
		b.losePod()
	case claim.DeletionTimestamp == nil:
		b.holders[claim.UID] = b.process.state.PodsUsing(cache.KeyOf(claim))
		b.act(reconcile.Delete, claim)
	}
}

// moves include what the nodes report about their folders.
func (b *bindings) moves() []func() {
	moves := b.nodeMoves()
	for _, volume := range b.volumes() {
		next := localpath.FolderCreated
		if localpath.AwaitsDeletion(volume) {
			next = localpath.FolderDeleted
		}
		if _, isLocalPath := localpath.NodeOf(volume); isLocalPath && localpath.FolderOf(volume) != next {
			moves = append(moves, func() { b.act(reconcile.Update, localpath.WithFolder(volume, next)) })
		}
	}
	return moves
}

func (b *bindings) afterWrite(write reconcile.Write, before cache.Object) {
	gone := b.store.get(write.Object) == nil
	switch object := write.Object.(type) {
	case *v1.PersistentVolumeClaim:
		volume, _ := b.store.objects["PersistentVolume"][object.Spec.VolumeName].(*v1.PersistentVolume)
		switch {
		case object.Status.Phase == v1.ClaimLost:
			b.report(fmt.Errorf("%w: claim %s", errReleased, object.Name))
		case gone && slices.ContainsFunc(b.holders[object.UID], func(pod *v1.Pod) bool { return b.store.get(pod) != nil }):
			b.report(fmt.Errorf("%w: claim %s", errInUse, object.Name))
		case object.Spec.VolumeName != "" && (volume == nil || volume.Spec.ClaimRef == nil || volume.Spec.ClaimRef.UID != object.UID):
			b.report(fmt.Errorf("%w: claim %s", errBinding, object.Name))
		}
		b.counts.checkedCreates++
	case *v1.PersistentVolume:
		claimed := slices.ContainsFunc(b.claims(), func(claim *v1.PersistentVolumeClaim) bool {
			return object.Spec.ClaimRef != nil && claim.UID == object.Spec.ClaimRef.UID && (claim.Spec.VolumeName == "" || claim.Spec.VolumeName == object.Name)
		})
		switch {
		case claimed && object.Status.Phase == v1.VolumeReleased:
			b.report(fmt.Errorf("%w: volume %s", errReleased, object.Name))
		case gone && (claimed || localpath.FolderOf(before.(*v1.PersistentVolume)) == localpath.FolderCreated):
			b.report(fmt.Errorf("%w: volume %s", errInUse, object.Name))
		}
		b.counts.checkedDeletes++
	}
}

func (*bindings) atRest() {}

func (*bindings) mend() {}

func (b *bindings) horizon() time.Time { return b.now.Add(3 * time.Minute) }

func (b *bindings) converged() error {
	bound := 0
	for _, claim := range b.claims() {
		used := len(b.process.state.PodsUsing(cache.KeyOf(claim))) > 0
		servable := len(volumes.Candidates(b.volumes(), claim)) > 0 || used && storage.ClassOfClaim(claim) == localpath.Class
		switch {
		case claim.DeletionTimestamp != nil && !used:
			return fmt.Errorf("%w: claim %s is still there", errNoConvergence, claim.Name)
		case claim.DeletionTimestamp == nil && claim.Status.Phase != v1.ClaimBound && (servable || !storage.NamesClass(claim)):
			return fmt.Errorf("%w: claim %s is not bound", errNoConvergence, claim.Name)
		case claim.Spec.VolumeName != "":
			bound++
		}
	}
	for _, volume := range b.volumes() {
		if volume.Status.Phase == v1.VolumeBound {
			bound--
		}
		if localpath.AwaitsDeletion(volume) {
			return fmt.Errorf("%w: volume %s is still there", errNoConvergence, volume.Name)
		}
	}
	for _, pod := range b.pods() {
		if pod.Spec.Volumes[0].Ephemeral != nil && b.store.objects["PersistentVolumeClaim"][pod.Name+"-data"] == nil {
			return fmt.Errorf("%w: pod %s has no claim", errNoConvergence, pod.Name)
		}
	}
	if bound != 0 {
		return fmt.Errorf("%w: %d more claims than volumes are bound", errNoConvergence, bound)
	}
	return nil
}
