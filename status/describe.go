package status

import (
	"cmp"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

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
	// Dropped counts the steps that the timeline had no room for.
	Dropped int `json:"dropped,omitempty"`
	// Earlier are the pods that had the name before, the last first.
	Earlier []Description `json:"earlier,omitempty"`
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
	accounts := slices.DeleteFunc(s.accounts(), func(a account) bool {
		return namespace != "" && a.pod.Namespace != namespace || a.pod.Name != name && a.pod.Name != name+"-"+a.pod.Spec.NodeName
	})
	// The pod that is wanted comes before the one that it replaces.
	slices.SortStableFunc(accounts, func(a, b account) int {
		return cmp.Or(cmp.Compare(a.pod.Namespace, b.pod.Namespace), cmp.Compare(a.distanceFromWanted(), b.distanceFromWanted()))
	})
	now := time.Now()
	for _, a := range accounts {
		if last := len(found) - 1; last >= 0 && found[last].Namespace == a.pod.Namespace {
			found[last].Earlier = append(found[last].Earlier, a.describe(now))
		} else {
			found = append(found, a.describe(now))
		}
	}
	return found
}

func (a account) distanceFromWanted() int {
	switch {
	case a.gone:
		return 2
	case a.pod.Status.Reason == ReasonTerminating || a.pod.Status.Reason == ReasonKept:
		return 1
	}
	return 0
}

// DescribeAll lists the pods as Pods does, and then the last that have gone.
func (s *Store) DescribeAll() []Description {
	now, descriptions := time.Now(), []Description{}
	for _, a := range s.accounts() {
		descriptions = append(descriptions, a.describe(now))
	}
	return descriptions
}

// describe reads the usage figures from the cgroups, so it asks nothing of the runtime.
func (a account) describe(now time.Time) Description {
	pod := a.pod
	d := Description{
		Summary: a.story.Wait.Sentence(now), Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, Source: desired.SourceOf(pod),
		State: cmp.Or(pod.Status.Reason, firstWait(pod), string(pod.Status.Phase)), Waits: a.story.Wait.State != timeline.Settled, Stuck: a.story.Wait.State == timeline.Stuck,
		IP: pod.Status.PodIP, Created: pod.CreationTimestamp.Time, KillAt: a.story.KillAt, ImageVolumes: a.story.ImageVolumes,
	}
	if a.gone {
		d.State, d.IP, d.ImageVolumes = StateGone, "", nil
	}
	if a.leftover != "" {
		d.Waits, d.Stuck, d.Summary = true, true, timeline.Wait{What: "the pod is gone, but its folder waits to be removed: " + a.leftover}.Sentence(now)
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
	for _, pid := range a.story.PIDs {
		if usage, err := cgroup.UsageOf(pid); err == nil {
			d.CPUSeconds, d.MemoryBytes = d.CPUSeconds+usage.CPU.Seconds(), d.MemoryBytes+usage.Memory
		}
	}
	var spans []timeline.Span
	spans, d.Dropped = a.story.Timeline.Spans()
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
