// Package plantest builds pods and their states for tests.
package plantest

import (
	"fmt"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/desired"
	"berth/internal/agent/network/podnet"
	"berth/internal/api/podspec"
	"berth/internal/backoff"
	"berth/lifecycle/internal/plan"
	"berth/runtime"
)

// At is a second of the tests' clock.
func At(seconds float64) time.Time {
	return time.Unix(1_800_000_000, 0).Add(time.Duration(seconds * float64(time.Second)))
}

// StaticPod has a container for each name. A name that starts with "init" or "side" makes an init container or a sidecar.
func StaticPod(name string, containers ...string) *v1.Pod {
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{
		Name:        name,
		UID:         types.UID(name),
		Annotations: map[string]string{desired.SourceAnnotation: desired.SourceFile},
	}}
	for _, name := range containers {
		container := v1.Container{Name: name, Image: "image:1"}
		switch {
		case strings.HasPrefix(name, "side"):
			container.RestartPolicy = new(v1.ContainerRestartPolicyAlways)
			pod.Spec.InitContainers = append(pod.Spec.InitContainers, container)
		case strings.HasPrefix(name, "init"):
			pod.Spec.InitContainers = append(pod.Spec.InitContainers, container)
		default:
			pod.Spec.Containers = append(pod.Spec.Containers, container)
		}
	}
	podspec.SetDefaults(pod)
	return pod
}

// AssignedPod is StaticPod for a pod of the API server.
func AssignedPod(name string, containers ...string) *v1.Pod {
	pod := StaticPod(name, containers...)
	pod.Annotations[desired.SourceAnnotation] = desired.SourceAPI
	return pod
}

// OnNode is a pod with a ready sandbox and all its images, at second 100.
func OnNode(pod *v1.Pod, containers ...runtime.Container) plan.State {
	state := plan.State{
		Desired: plan.Desired{Goal: plan.GoalRun, Pod: pod},
		Observation: plan.Observation{
			Observed:   runtime.Pod{Sandbox: &runtime.Sandbox{ID: "box", Ready: true}, Containers: containers},
			Attachment: &podnet.Attachment{SandboxID: "box", IPs: []string{"10.0.0.2"}},
		},
		Progress:      plan.Progress{Images: map[string]runtime.Image{}},
		BackOff:       backoff.Policy{Start: 10 * time.Second, Max: 300 * time.Second},
		EvictionPause: time.Minute,
		StartTime:     At(0),
		Now:           At(100),
	}
	for container := range podspec.Containers(&pod.Spec) {
		state.Images[container.Name] = runtime.Image{}
	}
	return state
}

// Runs is a container that has run since second 90, with a grace period of 30 s.
func Runs(name string) runtime.Container {
	labels := runtime.ContainerLabels{Name: name, SandboxID: "box", Stop: runtime.StopRules{GracePeriod: 30 * time.Second}}
	return runtime.Container{ID: name, State: runtime.Running, StartedAt: At(90), Labels: labels}
}

// Exited is such a container that has exited at second 95.
func Exited(name string, code int32, backOffStep int) runtime.Container {
	c := Runs(name)
	c.State = runtime.Exited
	c.Exit = runtime.ExitWithCode(code, false, At(95))
	c.Labels.BackOffStep = backOffStep
	return c
}

// Summary lists a plan's steps and when it wakes, as in "signal:app wake@130".
func Summary(p plan.Plan) string {
	var words []string
	for _, step := range p.Steps {
		words = append(words, strings.TrimSuffix(string(step.Kind)+":"+step.Container, ":"))
	}
	if !p.Wake.IsZero() {
		words = append(words, fmt.Sprint("wake@", p.Wake.Sub(At(0)).Seconds()))
	}
	return strings.Join(words, " ")
}
