package statefulsets

import (
	"fmt"
	"maps"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"berth/internal/api/apps"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

func podName(set *appsv1.StatefulSet, ordinal int) string {
	return fmt.Sprintf("%s-%d", set.Name, ordinal)
}

func claimName(template, pod string) string { return template + "-" + pod }

// splitOrdinal takes web-2 apart. It does not take web-02, or two pods could have one ordinal.
func splitOrdinal(name string) (prefix string, ordinal int, has bool) {
	dash := strings.LastIndexByte(name, '-')
	ordinal, err := strconv.Atoi(name[dash+1:])
	if dash < 0 || err != nil || strconv.Itoa(ordinal) != name[dash+1:] {
		return "", 0, false
	}
	return name[:dash], ordinal, true
}

func identityLabels(set *appsv1.StatefulSet, ordinal int) labels.Set {
	return labels.Set{appsv1.StatefulSetPodNameLabel: podName(set, ordinal), appsv1.PodIndexLabel: strconv.Itoa(ordinal)}
}

func newPod(owner workload.Owner, set *appsv1.StatefulSet, template *v1.PodTemplateSpec, revision string, ordinal int) *v1.Pod {
	pod := owner.NewPod(template, "")
	pod.Name = podName(set, ordinal)
	pod.Labels = labels.Merge(pod.Labels, identityLabels(set, ordinal))
	metav1.SetMetaDataLabel(&pod.ObjectMeta, appsv1.StatefulSetRevisionLabel, revision)
	pod.Spec.Hostname = pod.Name
	pod.Spec.Subdomain = set.Spec.ServiceName
	pod.Spec.Volumes = apps.VolumesWithClaims(pod.Spec.Volumes, set.Spec.VolumeClaimTemplates, func(template string) string { return claimName(template, pod.Name) })
	return pod
}

// relabel gives a pod the labels by which a Service can select it alone, if it was adopted without them or has lost them.
func relabel(set *appsv1.StatefulSet, r replica) []reconcile.Write {
	wanted := labels.Merge(r.Labels, identityLabels(set, r.ordinal))
	if !workload.Active(r.Pod) || maps.Equal(wanted, r.Labels) {
		return nil
	}
	pod := r.DeepCopy()
	pod.Labels = wanted
	return []reconcile.Write{{Verb: reconcile.Update, Object: pod, Optional: true}}
}
