package localplane

import (
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"berth/internal/api/localpath"
	"berth/internal/api/podspec"
	"berth/internal/controller/cache"
)

// prune deletes what no manifest has any more. No volume's data goes with it.
func (c *controlPlane) prune() {
	written := sets.New[podspec.Ref]()
	for _, resource := range c.manifests.Resources {
		written.Insert(resource.Ref)
	}
	for ref, last := range c.records {
		if written.Has(ref) {
			continue
		}
		if stored := c.store.Find(ref); stored != nil {
			if reason, kept := c.whyKept(stored, last); kept {
				c.obstacles[ref] = Obstacle{Kept, reason}
				continue
			}
			c.Log.Info("removing an object that no manifest has", "object", ref.String())
			c.deleteInBackground(stored)
		}
		delete(c.records, ref)
		c.unsavedNotes.Insert(ref)
	}
	c.pruneStorage()
}

func (c *controlPlane) deleteInBackground(object cache.Object) {
	if err := c.delete(object, metav1.DeletePropagationBackground); err != nil {
		c.Log.Error("cannot remove an object", "object", c.store.RefOf(object).String(), "error", err)
	}
}

func (c *controlPlane) whyKept(stored cache.Object, last record) (reason string, kept bool) {
	if reason, incomplete := c.manifests.Incomplete[last.Source]; incomplete {
		return reason, true
	}
	switch stored := stored.(type) {
	case *v1.PersistentVolumeClaim:
		if pods := c.store.State.PodsUsing(cache.KeyOf(stored)); len(pods) > 0 {
			return "pod " + ShownName(pods[0]) + " uses it", true
		}
	case *v1.PersistentVolume:
		if claim := c.claimOf(stored); claim != nil {
			return "claim " + claim.Name + " is bound to it", true
		}
	}
	return "", false
}

// pruneStorage forgets the claims of a StatefulSet's former pods, and the volumes of claims that have gone. Their folders stay.
func (c *controlPlane) pruneStorage() {
	state := c.store.State
	for _, claim := range state.PersistentVolumeClaims.All() {
		_, written := c.records[c.store.RefOf(claim)]
		if !written && claim.DeletionTimestamp == nil && !isMade(state, claim) && len(state.PodsUsing(cache.KeyOf(claim))) == 0 {
			c.deleteInBackground(claim)
		}
	}
	for _, volume := range state.PersistentVolumes.All() {
		if localpath.IsLocal(volume.Name) && volume.Spec.PersistentVolumeReclaimPolicy == v1.PersistentVolumeReclaimRetain && c.claimOf(volume) == nil {
			c.store.Drop(volume)
		}
	}
}

// isMade reports whether a controller wants a claim. A StatefulSet without replicas keeps all of its own, for a Job that backs them up.
func isMade(state *cache.State, claim *v1.PersistentVolumeClaim) bool {
	return isEphemeral(claim) || slices.ContainsFunc(state.StatefulSets.InNamespace(claim.Namespace), func(set *appsv1.StatefulSet) bool {
		return slices.ContainsFunc(set.Spec.VolumeClaimTemplates, func(template v1.PersistentVolumeClaim) bool {
			suffix, named := strings.CutPrefix(claim.Name, template.Name+"-"+set.Name+"-")
			ordinal, err := strconv.Atoi(suffix)
			ordinal -= int(ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start)
			return named && err == nil && (*set.Spec.Replicas == 0 || ordinal >= 0 && ordinal < int(*set.Spec.Replicas))
		})
	})
}
