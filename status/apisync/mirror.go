package apisync

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/desired"
	"berth/internal/api/podspec"
	"berth/status"
)

const (
	hashAnnotation = "kubernetes.io/config.hash"
	// metadataAnnotation shows an edit of labels or annotations, which keeps a static pod's UID. A node may not update a pod.
	metadataAnnotation = "io.berth.metadata-hash"
)

// mirrored returns the UID of the static pod that a pod of the API server stands for.
func mirrored(pod *v1.Pod) (static types.UID, isMirror bool) {
	uid, isMirror := pod.Annotations[v1.MirrorPodAnnotationKey]
	return types.UID(uid), isMirror
}

func metadataHash(static *v1.Pod) string {
	// fmt prints a map in the order of its keys.
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%q%q", static.Labels, static.Annotations)))
}

// mirrorIsStale is pure. static is the pod that is now desired under the mirror's name, and local the one that the mirror stands for.
func mirrorIsStale(mirror, static *v1.Pod, local status.Entry, desiredState desired.State) bool {
	uid, _ := mirrored(mirror)
	switch {
	case mirror.DeletionTimestamp != nil:
		return true
	// A static pod can run again, and a pod of the API server cannot.
	case local.Stage != status.Tentative && desired.Terminal(mirror.Status.Phase) && !desired.Terminal(local.Pod.Status.Phase):
		return true
	case static != nil && static.UID == uid:
		return mirror.Annotations[metadataAnnotation] != metadataHash(static)
	}
	// A pod that is kept or still stopping stays in view.
	_, held := desiredState.Holds(desired.SourceOf(mirror), uid)
	return local.Pod == nil && (static != nil || !held)
}

// mirrorOf leaves out what an API server refuses from a node: a mirror pod must not give access to the
// cluster's Secrets, and the objects that the static pod names are its source's and not the cluster's.
func mirrorOf(static *v1.Pod, nodeUID types.UID) *v1.Pod {
	copied := static.DeepCopy()
	mirror := &v1.Pod{Spec: copied.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace:       static.Namespace,
		Name:            desired.ClusterName(static),
		Labels:          copied.Labels,
		Annotations:     copied.Annotations,
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: static.Spec.NodeName, UID: nodeUID, Controller: new(true)}},
	}}
	metav1.SetMetaDataAnnotation(&mirror.ObjectMeta, v1.MirrorPodAnnotationKey, string(static.UID))
	// With its labels, a local pod would be selected by the cluster's Services, budgets and workloads of the same application.
	if desired.Local(static) {
		mirror.Labels = nil
	}
	mirror.Annotations[hashAnnotation] = string(static.UID)
	mirror.Annotations[metadataAnnotation] = metadataHash(static)

	spec := &mirror.Spec
	spec.ServiceAccountName = ""
	spec.DeprecatedServiceAccount = ""
	spec.ImagePullSecrets = nil
	spec.ResourceClaims = nil
	spec.Priority = nil
	spec.PreemptionPolicy = nil
	spec.Overhead = nil
	spec.RuntimeClassName = nil
	spec.SchedulingGates = nil
	spec.EphemeralContainers = nil
	if !strings.HasPrefix(spec.PriorityClassName, "system-") {
		spec.PriorityClassName = ""
	}
	// Evicting a mirror pod stops nothing.
	spec.Tolerations = append(spec.Tolerations, v1.Toleration{Operator: v1.TolerationOpExists, Effect: v1.TaintEffectNoExecute})
	for i, volume := range spec.Volumes {
		if volume.HostPath == nil && volume.EmptyDir == nil && volume.DownwardAPI == nil && volume.NFS == nil {
			spec.Volumes[i].VolumeSource = v1.VolumeSource{EmptyDir: &v1.EmptyDirVolumeSource{}}
		}
	}
	for container := range podspec.Containers(spec) {
		container.EnvFrom = nil
		container.Resources.Claims = nil
		container.Env = slices.DeleteFunc(container.Env, func(variable v1.EnvVar) bool {
			return variable.ValueFrom != nil && (variable.ValueFrom.ConfigMapKeyRef != nil || variable.ValueFrom.SecretKeyRef != nil)
		})
	}
	return mirror
}
