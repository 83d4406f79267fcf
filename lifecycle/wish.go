package lifecycle

import (
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/desired"
	"berth/internal/api/podspec"
	"berth/internal/statefile"
	"berth/runtime"
)

// wish is what a worker is to do with its pod: run it, remove it, or hold it as it is.
type wish struct {
	pod    *v1.Pod
	config *desired.Config
	// remove with a pod means that the API server waits for the removal.
	remove bool
	grace  deletionGrace
	// hold says why a pod that no source lists is kept.
	hold string
	// superseded marks a pod that is held for the sake of its successor, and is looked after meanwhile.
	superseded bool
	// blocked says which pod must be gone before this one starts.
	blocked string
	// followsHostNetwork means that such a pod is on the node's network, where it may itself hold this one's ports.
	followsHostNetwork bool
	// misfit says why the node has no room for the pod now.
	misfit misfit
	// outage says why the runtime cannot be used.
	outage string
	// halt stops the containers and starts none, but leaves the pod to come back.
	halt bool
}

func (w *worker) accept(next wish) {
	if next.superseded {
		next.pod = w.keepSpec(next.pod)
	}
	recovered := w.state.wish.outage != "" && next.outage == ""
	// What has failed may work now, as with a Secret that was missing.
	if w.sight.stale = w.sight.stale || recovered; recovered || next.config != w.state.wish.config {
		w.forgiveFailures()
	}
	if next.pod != nil && next.pod != w.report.pod {
		w.forgetChangedImages(next.pod)
		w.describe(next.pod)
		findings := podspec.Review(next.pod)
		if desired.Assigned(next.pod) {
			findings = podspec.ReviewAssigned(next.pod)
		}
		w.report.ignored = findings.Warnings
		w.report.unsupported = strings.Join(slices.Concat(findings.Refusals, w.node.Refusals(next.pod)), "; ")
	}
	w.state.wish = next
	w.config.Store(next.config)
}

// forgetChangedImages drops the result, the pull and the back-off of each image that the next version replaces.
func (w *worker) forgetChangedImages(next *v1.Pod) {
	changed := func(container string) bool { return imageOf(w.report.pod, container) != imageOf(next, container) }
	maps.DeleteFunc(w.state.images, func(container string, _ runtime.Image) bool { return changed(container) })
	for container := range podspec.Containers(&next.Spec) {
		if changed(container.Name) {
			w.forgiveFailures()
		}
	}
	for s, cancel := range w.tasks.cancels {
		if s.kind == stepImage && changed(s.container) {
			cancel()
		}
	}
}

func imageOf(pod *v1.Pod, container string) string {
	if pod == nil || podspec.Container(&pod.Spec, container) == nil {
		return ""
	}
	return podspec.Container(&pod.Spec, container).Image
}

// keepSpec stores the spec of a pod that its source no longer has, so that the pod is still
// restarted and probed after a restart of the agent. Without a spec it returns the stored one, or nil.
func (w *worker) keepSpec(pod *v1.Pod) *v1.Pod {
	file := statefile.File[*v1.Pod]{Path: w.folder.KeptSpecPath()}
	var err error
	switch {
	case w.state.wish.superseded:
		return w.state.wish.pod
	case pod != nil:
		err = file.Save(pod)
	default:
		if pod, _, err = file.Load(); pod != nil {
			podspec.SetDefaults(pod)
		}
	}
	if err != nil {
		w.log.Warn("cannot keep the spec of a pod that waits for its edited version", "error", err)
	}
	return pod
}
