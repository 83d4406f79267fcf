package deployments

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/api/podspec"
	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
)

// The annotations that a user sets to "true".
const (
	rollbackAnnotation = "io.berth.rollback-on-deadline"
	configAnnotation   = "io.berth.rollout-on-config-change"
)

const (
	// seenAnnotation, on the Deployment, has a hash of each ConfigMap and Secret as it was last seen.
	seenAnnotation = "io.berth.config-seen"
	// ChangedAnnotation, on the template, is what makes the new revision. Pods get it, so it holds no hash of a Secret.
	ChangedAnnotation = "io.berth.config-changed"
)

func optedIn(d *appsv1.Deployment, annotation string) bool {
	return strings.EqualFold(strings.TrimSpace(d.Annotations[annotation]), "true")
}

// rollBack goes back to the newest revision that was once complete. It never leaves such a revision, so it cannot oscillate.
func (r rollout) rollBack() []reconcile.Write {
	if !optedIn(r.Deployment, rollbackAnnotation) || r.Spec.Paused || !r.pastDeadline() || r.current.Annotations[completedAnnotation] != "" {
		return nil
	}
	for _, good := range slices.Backward(r.old()) {
		if good.Annotations[completedAnnotation] == "" || good.DeletionTimestamp != nil {
			continue
		}
		restored := r.DeepCopy()
		restored.Spec.Template = templateOf(good.Spec.Template)
		delete(restored.Annotations, causeAnnotation)
		if good.Annotations[causeAnnotation] != "" {
			restored.Annotations[causeAnnotation] = good.Annotations[causeAnnotation]
		}
		return []reconcile.Write{{Verb: reconcile.Update, Object: restored, Event: &reconcile.Event{
			About:   r.Deployment,
			Warning: true,
			Reason:  "RolledBack",
			Message: fmt.Sprintf("revision %s passed its progress deadline, so the template is that of revision %s again",
				r.current.Annotations[RevisionAnnotation], good.Annotations[RevisionAnnotation]),
		}}}
	}
	return nil
}

// FollowsConfigChange reports whether a rollout for a change of a ConfigMap or a Secret has yet to begin.
func FollowsConfigChange(state *cache.State, d *appsv1.Deployment) bool {
	return len(controller{state: state}.followConfig(rollout{Deployment: d})) > 0
}

func (c controller) watchConfig(enqueue func(cache.Key)) {
	changed := func(old, now cache.Object) {
		for _, d := range c.state.Deployments.InNamespace(cache.Either(old, now).GetNamespace()) {
			if optedIn(d, configAnnotation) {
				enqueue(cache.KeyOf(d))
			}
		}
	}
	c.state.ConfigMaps.Observe(changed)
	c.state.Secrets.Observe(changed)
}

// followConfig starts a rollout when an object's data differs from what was seen. An object that is missing, or seen
// for the first time, starts none: a pod that waits for it starts by itself, and new pods could not start without it.
func (c controller) followConfig(r rollout) []reconcile.Write {
	if !optedIn(r.Deployment, configAnnotation) {
		return nil
	}
	var seen map[string]string
	// A damaged value is as good as none.
	_ = json.Unmarshal([]byte(r.Annotations[seenAnnotation]), &seen)
	now := map[string]string{}
	spec := r.Spec.Template.Spec
	// A new login is no reason to replace pods that have their images.
	spec.ImagePullSecrets = nil
	var changed []string
	for ref := range podspec.NeedsOf(r.Namespace, &spec).Objects {
		name := ref.Kind + "/" + ref.Name
		if digest := c.digestOf(ref); digest != "" {
			now[name] = fmt.Sprintf("%.8x", sha256.Sum256([]byte(string(r.UID)+digest)))
		} else if seen[name] != "" {
			now[name] = seen[name]
		}
		if seen[name] != "" && seen[name] != now[name] {
			changed = append(changed, name)
		}
	}
	if maps.Equal(now, seen) {
		return nil
	}
	updated := r.DeepCopy()
	encoded, _ := json.Marshal(now)
	updated.Annotations[seenAnnotation] = string(encoded)
	write := reconcile.Write{Verb: reconcile.Update, Object: updated}
	slices.Sort(changed)
	if len(changed) > 0 {
		cause := strings.Join(changed, ", ") + " changed"
		metav1.SetMetaDataAnnotation(&updated.Spec.Template.ObjectMeta, ChangedAnnotation, fmt.Sprintf("%s after generation %d", cause, r.Generation))
		write.Event = &reconcile.Event{About: r.Deployment, Reason: "ConfigChanged", Message: "rolling out, as " + cause}
	}
	return []reconcile.Write{write}
}

// digestOf is "" for a missing object.
func (c controller) digestOf(ref podspec.Ref) string {
	key := cache.Key{Namespace: ref.Namespace, Name: ref.Name}
	switch object := map[string]cache.Kind{podspec.KindConfigMap: c.state.ConfigMaps, podspec.KindSecret: c.state.Secrets}[ref.Kind].Lookup(key).(type) {
	case *v1.ConfigMap:
		return object.Data[cache.DigestKey]
	case *v1.Secret:
		return cache.SecretDigest(object)
	}
	return ""
}
