package lifecycle

import (
	"cmp"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/agent/desired"
	"berth/runtime"
)

// adopt takes from the labels what an earlier run of the agent knew.
func (w *worker) adopt() {
	var labels runtime.PodLabels
	switch observed := w.state.observed; {
	case len(observed.Containers) > 0:
		labels = observed.Containers[0].Labels.Pod
	case observed.Sandbox != nil && observed.Sandbox.Labels.UID != "":
		labels = observed.Sandbox.Labels
	default:
		return
	}
	if !labels.Started.IsZero() && !labels.Started.Equal(w.state.podStarted) {
		w.state.podStarted, w.report.timed = labels.Started, true
		w.chronicle = adoptedChronicle(labels.Started, time.Now())
	}
	if w.report.pod == nil {
		w.describe(podFromLabels(labels, w.state.observed))
	}
}

func podFromLabels(labels runtime.PodLabels, observed runtime.Pod) *v1.Pod {
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: labels.Namespace, Name: labels.Name, UID: labels.UID,
			Annotations: map[string]string{desired.SourceAnnotation: labels.Source},
		},
		Spec: v1.PodSpec{NodeName: labels.Owner.Node, HostNetwork: labels.HostNetwork},
	}
	for _, c := range observed.Containers {
		if observed.Latest(c.Labels.Name).ID == c.ID {
			container, list := v1.Container{Name: c.Labels.Name, Image: c.Labels.Image}, &pod.Spec.Containers
			if c.Labels.Init {
				list = &pod.Spec.InitContainers
			}
			if c.Labels.Stop.Sidecar > 0 {
				container.RestartPolicy = new(v1.ContainerRestartPolicyAlways)
			}
			*list = append(*list, container)
			pod.Spec.TerminationGracePeriodSeconds = new(int64(c.Labels.Stop.GracePeriod / time.Second))
		}
	}
	for _, list := range [][]v1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		slices.SortFunc(list, func(a, b v1.Container) int { return cmp.Compare(a.Name, b.Name) })
	}
	return pod
}
