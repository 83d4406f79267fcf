package localplane

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/agent/desired"
	"berth/internal/agent/manifest"
	"berth/internal/api/localpath"
	"berth/internal/api/podspec"
	"berth/internal/api/storage"
	"berth/internal/controller/cache"
)

// record is what the store's object was last made from. It is a stored format.
type record struct {
	Digest string `json:"digest"`
	Source string `json:"source"`
	File   string `json:"file"`
	// Annotations are the keys that the manifest had. All others are the controllers'.
	Annotations []string `json:"annotations,omitempty"`
}

// Obstacle says why the store differs from the manifests in one object.
type Obstacle struct {
	Kind    ObstacleKind
	Message string
}

// ObstacleKind is zero for none.
type ObstacleKind int

const (
	// Refused means that the manifest's version cannot be stored, and an earlier one stays.
	Refused ObstacleKind = iota + 1
	// Replacing means that an earlier version has yet to go.
	Replacing
	// Kept means that no manifest has the object, and that it cannot go yet.
	Kept
)

func (c *controlPlane) apply(manifests desired.Manifests) {
	c.mu.Lock()
	defer c.mu.Unlock()
	manifests.Resources = slices.Clone(manifests.Resources)
	slices.SortStableFunc(manifests.Resources, func(a, b desired.Resource) int { return cmp.Compare(manifest.Rank(a.Kind), manifest.Rank(b.Kind)) })
	before := c.manifests.Objects
	c.manifests = manifests
	c.applyConfigs(before)
	c.settle()
	c.outdated.Notify()
}

// settle brings the store as near to the manifests as it can get now. It needs the lock.
func (c *controlPlane) settle() {
	before := c.obstacles
	c.obstacles = map[podspec.Ref]Obstacle{}
	// A policy that is renamed must not leave its pods open for a moment. One that fails here is tried again below.
	for _, resource := range c.manifests.Resources {
		if _, stored := c.records[resource.Ref]; !stored && resource.Kind == "NetworkPolicy" {
			_ = c.applyResource(resource)
		}
	}
	// What goes may free a node port for what comes.
	c.prune()
	if c.store.State.StorageClasses.Get(cache.Key{Name: localpath.Class}) == nil {
		// Without a creation time, it gives way to any other default class.
		class := storage.LocalPathClass(true)
		class.ReclaimPolicy = new(v1.PersistentVolumeReclaimRetain)
		c.put(class)
	}
	for _, resource := range c.manifests.Resources {
		err := c.applyResource(resource)
		for apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
			err = c.applyResource(resource)
		}
		if err != nil {
			c.obstacles[resource.Ref] = Obstacle{Refused, describeRefusal(err)}
		}
	}
	c.releaseConfigs()
	for ref, obstacle := range c.obstacles {
		switch {
		case obstacle == before[ref]:
		case obstacle.Kind == Refused:
			c.Log.Warn("an object of a manifest is refused", "object", ref.String(), "error", obstacle.Message)
		case obstacle.Kind == Kept:
			c.Log.Info("keeping an object that no manifest has", "object", ref.String(), "cause", obstacle.Message)
		}
	}
}

func (c *controlPlane) applyResource(resource desired.Resource) error {
	ctx := context.Background()
	table := c.store.Table(resource.Kind).Resource()
	stored, last := c.store.Find(resource.Ref), c.records[resource.Ref]
	var err error
	switch {
	case stored == nil:
		_, err = c.store.Create(ctx, table, authored(resource))
	case stored.GetDeletionTimestamp() != nil:
		c.obstacles[resource.Ref] = Obstacle{Replacing, "its earlier version is being removed"}
		return nil
	case last.Digest == resource.Digest:
		if last.Source == resource.Source && last.File == resource.File {
			return nil
		}
	case changesHeadless(resource.Object, stored):
		return c.replace(resource, stored)
	default:
		edited := carryOver(authored(resource), stored, last)
		c.carryReplicas(edited, stored)
		_, err = c.store.Update(ctx, table, edited)
		if apierrors.IsInvalid(err) && isReplaceable(stored) {
			return c.replace(resource, stored)
		}
	}
	if err != nil {
		return err
	}
	c.records[resource.Ref] = record{
		Digest:      resource.Digest,
		Source:      resource.Source,
		File:        resource.File,
		Annotations: slices.Sorted(maps.Keys(resource.Object.GetAnnotations())),
	}
	c.unsavedNotes.Insert(resource.Ref)
	return nil
}

// changesHeadless finds an edit that an update would pass over, as it keeps the cluster IP that a manifest leaves out.
func changesHeadless(written, stored cache.Object) bool {
	service, isService := written.(*v1.Service)
	return isService && (service.Spec.ClusterIP == v1.ClusterIPNone) != (stored.(*v1.Service).Spec.ClusterIP == v1.ClusterIPNone)
}

// isReplaceable reports whether nothing is lost if an object is made anew for an edit of an immutable field.
func isReplaceable(stored cache.Object) bool {
	switch stored := stored.(type) {
	case *batchv1.Job, *storagev1.StorageClass, *networkingv1.IngressClass:
		return true
	case *v1.PersistentVolumeClaim:
		return stored.Spec.VolumeName == ""
	case *v1.PersistentVolume:
		return stored.Status.Phase != v1.VolumeBound
	}
	return false
}

func (c *controlPlane) replace(resource desired.Resource, stored cache.Object) error {
	if _, isJob := stored.(*batchv1.Job); !isJob {
		c.store.Drop(stored)
	} else if err := c.delete(stored, metav1.DeletePropagationForeground); err != nil {
		return err
	}
	return c.applyResource(resource)
}

func (c *controlPlane) delete(object cache.Object, policy metav1.DeletionPropagation) error {
	options := &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(object.GetUID())), PropagationPolicy: &policy}
	if err := c.store.Delete(context.Background(), c.store.State.KindOf(object).Resource(), cache.KeyOf(object), options); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

// describeRefusal leaves out the object's name, beside which it is shown.
func describeRefusal(err error) string {
	refusal, isStatus := errors.AsType[*apierrors.StatusError](err)
	if !isStatus || !apierrors.IsInvalid(err) {
		return err.Error()
	}
	var causes []string
	for _, cause := range refusal.ErrStatus.Details.Causes {
		// What follows is how to do it with kubectl.
		if problem, remedy, _ := strings.Cut(cause.Message, "; "); strings.Contains(remedy, "delete the") {
			cause.Message = problem
		}
		causes = append(causes, cause.Field+": "+cause.Message)
	}
	return strings.Join(causes, "; ")
}
