package localplane

import (
	"cmp"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/agent/desired"
	"berth/internal/agent/localplane/store"
	"berth/internal/api/podspec"
	"berth/internal/api/workloadspec"
	"berth/internal/controller/cache"
	"berth/internal/controller/deployments"
)

const (
	// restartedAnnotation, on a template, is that of kubectl rollout restart.
	restartedAnnotation = "kubectl.kubernetes.io/restartedAt"
	// unprobedMinReadySeconds lets a version that crashes at its start do so before it has replaced another.
	unprobedMinReadySeconds = 2
)

// authored returns a copy of a manifest's object, with what differs on a lone machine.
func authored(resource desired.Resource) cache.Object {
	object := store.Copy(resource.Object)
	if template, _ := workloadspec.TemplateOf(object); template != nil {
		// The same file may name a node of a cluster.
		template.Spec.NodeName = ""
	}
	switch object := object.(type) {
	case *appsv1.Deployment:
		// On one machine, a new pod could never start beside the old one that has its port.
		if spec := &object.Spec.Template.Spec; object.Spec.Strategy == (appsv1.DeploymentStrategy{}) && (spec.HostNetwork || len(podspec.HostPorts(spec)) > 0) {
			object.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
		}
		// The deadline must be the longer of the two.
		deadline := object.Spec.ProgressDeadlineSeconds
		if deadline == nil || *deadline > unprobedMinReadySeconds {
			defaultMinReady(&object.Spec.MinReadySeconds, &object.Spec.Template)
		}
	case *appsv1.DaemonSet:
		defaultMinReady(&object.Spec.MinReadySeconds, &object.Spec.Template)
	case *appsv1.StatefulSet:
		defaultMinReady(&object.Spec.MinReadySeconds, &object.Spec.Template)
		object.Spec.PersistentVolumeClaimRetentionPolicy = nil
	case *batchv1.Job:
		object.Spec.TTLSecondsAfterFinished = nil
	case *v1.PersistentVolume:
		object.Spec.PersistentVolumeReclaimPolicy = v1.PersistentVolumeReclaimRetain
	}
	return object
}

func defaultMinReady(seconds *int32, template *v1.PodTemplateSpec) {
	if !HasReadinessProbe(&template.Spec) {
		*seconds = cmp.Or(*seconds, unprobedMinReadySeconds)
	}
}

// HasReadinessProbe counts a startup probe too, which also holds back a pod's readiness.
func HasReadinessProbe(spec *v1.PodSpec) bool {
	return slices.ContainsFunc(spec.Containers, func(c v1.Container) bool { return c.ReadinessProbe != nil || c.StartupProbe != nil })
}

// carryOver gives an edited object what others have written to the stored one, as kubectl apply would.
func carryOver(object, stored cache.Object, last record) cache.Object {
	stored = store.Copy(stored)
	object.SetResourceVersion(stored.GetResourceVersion())
	object.SetFinalizers(stored.GetFinalizers())
	object.SetOwnerReferences(stored.GetOwnerReferences())
	annotations := map[string]string{}
	for key, value := range stored.GetAnnotations() {
		if !slices.Contains(last.Annotations, key) {
			annotations[key] = value
		}
	}
	maps.Copy(annotations, object.GetAnnotations())
	object.SetAnnotations(annotations)
	carryRestarts(object, stored)

	switch object := object.(type) {
	case *v1.PersistentVolumeClaim:
		old := stored.(*v1.PersistentVolumeClaim)
		object.Spec.VolumeName = cmp.Or(object.Spec.VolumeName, old.Spec.VolumeName)
		if old.Spec.VolumeName != "" {
			object.Spec.StorageClassName = cmp.Or(object.Spec.StorageClassName, old.Spec.StorageClassName)
		}
	case *v1.PersistentVolume:
		if old := stored.(*v1.PersistentVolume); object.Spec.ClaimRef == nil || old.Status.Phase == v1.VolumeBound {
			object.Spec.ClaimRef = old.Spec.ClaimRef
		}
	case *batchv1.Job:
		old := stored.(*batchv1.Job)
		object.Spec.Selector = cmp.Or(object.Spec.Selector, old.Spec.Selector)
		for _, key := range []string{batchv1.JobNameLabel, batchv1.ControllerUidLabel, "job-name", "controller-uid"} {
			if value, generated := old.Spec.Template.Labels[key]; generated {
				metav1.SetMetaDataLabel(&object.Spec.Template.ObjectMeta, key, value)
			}
		}
	}
	return object
}

// restartAnnotations are those of a template that only replace its pods.
func restartAnnotations() []string {
	return []string{restartedAnnotation, deployments.ChangedAnnotation}
}

// carryRestarts keeps an edit outside the template from undoing a restart, which would be another rollout.
func carryRestarts(object, stored cache.Object) {
	template, _ := workloadspec.TemplateOf(object)
	if template == nil {
		return
	}
	old, _ := workloadspec.TemplateOf(stored)
	for _, key := range restartAnnotations() {
		if value, present := old.Annotations[key]; present && !metav1.HasAnnotation(template.ObjectMeta, key) {
			metav1.SetMetaDataAnnotation(&template.ObjectMeta, key, value)
		}
	}
}
