package status

import (
	"cmp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/agent/desired"
	"berth/internal/agent/host/cgroup"
	"berth/internal/agent/timeline"
	"berth/internal/api/podspec"
)

// Description is a pod for people. It holds no spec, and no termination message, which can be a part of a log.
type Description struct {
	// Summary is one sentence on what the pod waits for, and what would help.
	Summary   string    `json:"summary"`
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
	Source    string    `json:"source"`
	// Owner is zero for a pod that no workload has made.
	Owner Owner `json:"owner,omitzero"`
	// State is one word, as in kubectl's STATUS column, or Gone.
	State string `json:"state"`
	// Waits is false for a pod that is ready, finished or gone. Stuck means that the wait may not end without somebody's help.
	Waits      bool      `json:"waits"`
	Stuck      bool      `json:"stuck"`
	Ready      int       `json:"ready"`
	Containers int       `json:"containers"`
	Restarts   int32     `json:"restarts"`
	IP         string    `json:"ip,omitempty"`
	Created    time.Time `json:"created"`
	// KillAt is when the last of the containers that are stopping will be killed.
	KillAt time.Time `json:"killAt,omitzero"`
	// CPUSeconds is the total that the running containers have used, and MemoryBytes their working set.
	CPUSeconds  float64 `json:"cpuSeconds"`
	MemoryBytes int64   `json:"memoryBytes"`
	// ImageVolumes hold data that no volume of the pod does.
	ImageVolumes []timeline.ImageVolume `json:"imageVolumes,omitempty"`
	Timeline     []Step                 `json:"timeline"`
	// Dropped counts the steps that the timeline has dropped to stay within its limit.
	Dropped int `json:"dropped,omitempty"`
	// Earlier are the pods that had the name before, the last first.
	Earlier []Description `json:"earlier,omitempty"`
}

// Owner is a pod's workload, in its namespace.
type Owner struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
}

// OwnerOf goes by the pod alone. A Deployment's ReplicaSet has its name with the template's hash.
func OwnerOf(pod *v1.Pod) Owner {
	controller := metav1.GetControllerOfNoCopy(pod)
	if controller == nil {
		return Owner{}
	}
	if name, hashed := strings.CutSuffix(controller.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); hashed && controller.Kind == "ReplicaSet" {
		return Owner{Kind: "Deployment", Name: name}
	}
	return Owner{Kind: controller.Kind, Name: controller.Name}
}

// Step is one line of a timeline.
type Step struct {
	timeline.Span
	Seconds float64 `json:"seconds"`
}

// StateGone is the State of a pod that has left the node.
const StateGone = "Gone"

// Describe finds the pods that have or had a name, given with or without the node's. It returns one for each namespace.
// With namespace "" it looks in all.
func (s *Store) Describe(namespace, name string) (found []Description) {
	described := slices.DeleteFunc(s.described(), func(a describedPod) bool {
		inNamespace := namespace == "" || a.pod.Namespace == namespace
		return !inNamespace || !desired.IsCalled(a.pod, name)
	})
	// The desired pod comes before the one that it replaces.
	slices.SortStableFunc(described, func(a, b describedPod) int {
		return cmp.Or(cmp.Compare(a.pod.Namespace, b.pod.Namespace), cmp.Compare(a.distanceFromDesired(), b.distanceFromDesired()))
	})
	now := time.Now()
	for _, a := range described {
		if last := len(found) - 1; last >= 0 && found[last].Namespace == a.pod.Namespace {
			found[last].Earlier = append(found[last].Earlier, a.describe(now))
		} else {
			found = append(found, a.describe(now))
		}
	}
	return found
}

func (p describedPod) distanceFromDesired() int {
	switch {
	case p.gone:
		return 2
	case p.pod.Status.Reason == ReasonTerminating || p.pod.Status.Reason == ReasonKept:
		return 1
	}
	return 0
}

// DescribeAll lists the pods as Pods does, and then the last that have gone and whose name no later pod has had.
func (s *Store) DescribeAll() []Description {
	now, descriptions := time.Now(), []Description{}
	listed := sets.New[types.NamespacedName]()
	for _, a := range s.described() {
		if !a.gone || !listed.Has(NameOf(a.pod)) {
			descriptions = append(descriptions, a.describe(now))
		}
		listed.Insert(NameOf(a.pod))
	}
	return descriptions
}

// describe reads the usage figures from the cgroups, so it asks nothing of the runtime.
func (p describedPod) describe(now time.Time) Description {
	pod := p.pod
	d := Description{
		Summary:      p.details.Wait.Sentence(now),
		Namespace:    pod.Namespace,
		Name:         pod.Name,
		UID:          pod.UID,
		Source:       desired.SourceOf(pod),
		Owner:        OwnerOf(pod),
		State:        cmp.Or(pod.Status.Reason, firstWait(pod), string(pod.Status.Phase)),
		Waits:        p.details.Wait.State != timeline.Settled,
		Stuck:        p.details.Wait.State == timeline.Stuck,
		IP:           pod.Status.PodIP,
		Created:      pod.CreationTimestamp.Time,
		KillAt:       p.details.KillAt,
		ImageVolumes: p.details.ImageVolumes,
	}
	if p.runtimeStalled {
		d.State = ReasonRuntimeUnavailable
		d.Waits = true
		d.Stuck = true
		d.Summary = RuntimeWait().Sentence(now)
	}
	if p.gone {
		d.State = StateGone
		d.IP = ""
		d.ImageVolumes = nil
	}
	if p.leftover != nil {
		d.Waits = true
		d.Stuck = true
		d.Summary = timeline.Wait{What: "the pod is gone, but its folder waits to be removed: " + timeline.Line(p.leftover.Error())}.Sentence(now)
	}
	for i, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		d.Restarts += c.RestartCount
		if i >= len(pod.Spec.InitContainers) || podspec.IsSidecar(&pod.Spec.InitContainers[i]) {
			d.Containers++
			if c.Ready {
				d.Ready++
			}
		}
	}
	for _, process := range p.details.Processes {
		if group, err := cgroup.OfContainer(process.PID, process.ContainerID); err == nil {
			d.CPUSeconds += group.CPUTime().Seconds()
			d.MemoryBytes += group.Memory().WorkingSet
		}
	}
	spans, dropped := p.details.Timeline.Spans()
	d.Dropped = dropped
	for _, span := range spans {
		d.Timeline = append(d.Timeline, Step{span, span.Duration(now).Round(time.Microsecond).Seconds()})
	}
	return d
}

// firstWait is the reason of the first container that waits, or "".
func firstWait(pod *v1.Pod) string {
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if c.State.Waiting != nil && pod.Status.Phase != v1.PodFailed {
			return c.State.Waiting.Reason
		}
	}
	return ""
}
