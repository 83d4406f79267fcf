package workloads

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/desired"
	"berth/internal/agent/timeline"
	"berth/internal/api/podspec"
	"berth/internal/controller/workload"
	"berth/status"
)

// Outstanding lists what keeps the manifests' present contents from running, and with the phase Current what is stuck though they do.
func (r Reporter) Outstanding() []Item {
	if unread := unreadSources(r.Sources()); len(unread) > 0 {
		return unread
	}
	return Noteworthy(append(r.Report().Items(), r.BarePods(func(*v1.Pod) bool { return true })...))
}

// Noteworthy drops the items that are Current and need no help.
func Noteworthy(items []Item) []Item {
	return slices.DeleteFunc(items, func(item Item) bool { return item.Phase == Current && !item.Stuck })
}

// AllCurrent reports whether each of the items runs as it is written.
func AllCurrent(items []Item) bool {
	return !slices.ContainsFunc(items, func(item Item) bool { return item.Phase != Current })
}

// BarePods has an Item for each Pod of the manifests that is wanted.
func (r Reporter) BarePods(wanted func(*v1.Pod) bool) (items []Item) {
	described := map[types.UID]status.Description{}
	for _, pod := range r.Status.DescribeAll() {
		if pod.State != status.StateGone {
			described[pod.UID] = pod
		}
	}
	mistakes := mistakesOf(r.Sources())
	for _, pod := range r.Desired().Pods {
		if desired.Static(pod.Pod) && wanted(pod.Pod) {
			item := r.barePod(pod.Pod, described[pod.UID])
			mistakes.addToItem(&item, desired.FullName(pod.Pod))
			items = append(items, item)
		}
	}
	return items
}

// unreadSources passes over a directory that does not exist, if there is a URL.
func unreadSources(sources []desired.SourceReport) (items []Item) {
	sources = slices.DeleteFunc(slices.Clone(sources), func(source desired.SourceReport) bool { return source.Name == desired.SourceAPI })
	fail := func(problem string) {
		items = append(items, Item{Phase: Failed, Waits: true, Stuck: true, Summary: timeline.Line(problem)})
	}
	for _, source := range sources {
		if source.State == desired.Failing || source.State == desired.Absent && len(sources) == 1 {
			fail(source.Error)
			continue
		}
		for _, file := range source.Files {
			if file.Mistake != "" {
				fail(file.Mistake)
			}
			for _, conflict := range conflictsOf(file) {
				fail(conflict)
			}
		}
	}
	return items
}

func (r Reporter) barePod(pod *v1.Pod, described status.Description) Item {
	item := Item{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, Summary: described.Summary, Waits: true, Stuck: described.Stuck, Phase: InProgress}
	switch now := r.Status.Entry(pod.UID); {
	case now.Stage == status.Tentative || described.State == status.ReasonRuntimeUnavailable:
		item.Summary = cmp.Or(item.Summary, "The agent has yet to look at it.")
	case workload.Ready(now.Pod), now.Pod.Status.Phase == v1.PodSucceeded:
		item.Phase = Current
	// An evicted one runs again by itself.
	case now.Pod.Status.Phase == v1.PodFailed && described.State != status.ReasonEvicted, podspec.IsRefusal(described.State):
		item.Phase = Failed
	}
	return item
}
