package httpapi

import (
	v1 "k8s.io/api/core/v1"

	"berth/internal/api/podspec"
)

const redacted = "[redacted]"

// redact copies a pod without the values in which people keep secrets.
func redact(pod *v1.Pod) v1.Pod {
	clean := pod.DeepCopy()
	// kubectl keeps a copy of the whole manifest here.
	if _, present := clean.Annotations[v1.LastAppliedConfigAnnotation]; present {
		clean.Annotations[v1.LastAppliedConfigAnnotation] = redacted
	}
	for container := range podspec.AllContainers(&clean.Spec) {
		redactContainer(container)
	}
	return *clean
}

func redactContainer(container *v1.Container) {
	for i := range container.Env {
		if container.Env[i].Value != "" {
			container.Env[i].Value = redacted
		}
	}
	for _, probe := range []*v1.Probe{container.StartupProbe, container.LivenessProbe, container.ReadinessProbe} {
		if probe != nil {
			redactHeaders(probe.HTTPGet)
		}
	}
	if container.Lifecycle != nil {
		for _, hook := range []*v1.LifecycleHandler{container.Lifecycle.PostStart, container.Lifecycle.PreStop} {
			if hook != nil {
				redactHeaders(hook.HTTPGet)
			}
		}
	}
}

func redactHeaders(action *v1.HTTPGetAction) {
	if action != nil {
		for i := range action.HTTPHeaders {
			action.HTTPHeaders[i].Value = redacted
		}
	}
}
