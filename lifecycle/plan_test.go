package lifecycle

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/desired"
	"berth/internal/agent/network/podnet"
	"berth/internal/api/podspec"
	"berth/internal/backoff"
	"berth/runtime"
)

func at(seconds float64) time.Time {
	return time.Unix(1_800_000_000, 0).Add(time.Duration(seconds * float64(time.Second)))
}

// newPod has a container for each name. A name that starts with "init" or "side" makes an init container or a sidecar.
func newPod(name string, containers ...string) *v1.Pod {
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), Annotations: map[string]string{desired.SourceAnnotation: desired.SourceFile}}}
	for _, name := range containers {
		container, list := v1.Container{Name: name, Image: "image:1"}, &pod.Spec.InitContainers
		if strings.HasPrefix(name, "side") {
			container.RestartPolicy = new(v1.ContainerRestartPolicyAlways)
		} else if !strings.HasPrefix(name, "init") {
			list = &pod.Spec.Containers
		}
		*list = append(*list, container)
	}
	podspec.SetDefaults(pod)
	return pod
}

// onNode is a pod with a ready sandbox and all its images, at second 100.
func onNode(pod *v1.Pod, containers ...runtime.Container) situation {
	s := situation{
		wish: wish{pod: pod}, observed: runtime.Pod{Sandbox: &runtime.Sandbox{ID: "box", Ready: true}, Containers: containers},
		attachment: &podnet.Attachment{SandboxID: "box", IPs: []string{"10.0.0.2"}}, images: map[string]runtime.Image{},
		backOff: backoff.Policy{Start: 10 * time.Second, Max: 300 * time.Second}, evictionPause: time.Minute, podStarted: at(0), now: at(100),
	}
	for container := range podspec.Containers(&pod.Spec) {
		s.images[container.Name] = runtime.Image{}
	}
	return s
}

func runs(name string) runtime.Container {
	return runtime.Container{ID: name, State: runtime.Running, StartedAt: at(90), Labels: runtime.ContainerLabels{
		Name: name, SandboxID: "box", Stop: runtime.StopRules{GracePeriod: 30 * time.Second},
	}}
}

func exited(name string, code int32, backOffStep int) runtime.Container {
	c := runs(name)
	c.State, c.Exit, c.Labels.BackOffStep = runtime.Exited, runtime.ExitWithCode(code, false, at(95)), backOffStep
	return c
}

func summary(p plan) string {
	var words []string
	for _, s := range p.steps {
		words = append(words, strings.TrimSuffix(string(s.kind)+":"+s.container, ":"))
	}
	if !p.wake.IsZero() {
		words = append(words, fmt.Sprint("wake@", p.wake.Sub(at(0)).Seconds()))
	}
	return strings.Join(words, " ")
}

func TestDecide(t *testing.T) {
	policy := func(policy v1.RestartPolicy) func(*situation) {
		return func(s *situation) { s.wish.pod.Spec.RestartPolicy = policy }
	}
	fresh := func(s *situation) { s.observed.Sandbox, s.attachment, s.images = nil, nil, nil }
	for name, c := range map[string]struct {
		situation
		change func(*situation)
		want   string
	}{
		"images come beside the sandbox": {onNode(newPod("p", "init", "a")), fresh, "sandbox image:init image:a"},
		"a blocked pod only pulls":       {onNode(newPod("p", "a")), func(s *situation) { fresh(s); s.wish.blocked = "old" }, "image:a"},
		"a misfit does nothing":          {onNode(newPod("p", "a")), func(s *situation) { fresh(s); s.wish.misfit.reason = "OutOfcpu" }, ""},
		"a half-made attachment":         {onNode(newPod("p", "a")), func(s *situation) { s.attachment.IPs = nil }, "network"},
		"containers start in order":      {onNode(newPod("p", "a", "b")), nil, "create:a"},
		"a failing one holds up none": {onNode(newPod("p", "a", "b")), func(s *situation) {
			s.setbacks = map[step]setback{{kind: stepCreate, container: "a"}: {err: errors.New("no")}}
		}, "create:a create:b"},
		"a running pod is left alone":    {onNode(newPod("p", "a"), runs("a")), nil, ""},
		"the first restart is immediate": {onNode(newPod("p", "a"), exited("a", 1, 0)), nil, "create:a"},
		"the third waits 20 s":           {onNode(newPod("p", "a"), exited("a", 1, 2)), nil, "wake@115"},
		"the back-off has a cap":         {onNode(newPod("p", "a"), exited("a", 1, 1000)), nil, "wake@395"},
		"a long run resets it":           {onNode(newPod("p", "a"), exited("a", 1, 9)), func(s *situation) { s.observed.Containers[0].StartedAt = at(-600) }, "create:a"},
		"a clock set back stretches no wait": {
			onNode(newPod("p", "a"), exited("a", 1, 2)), func(s *situation) { s.now = at(-5000) }, "create:a"},
		"a restart skips it":              {onNode(newPod("p", "a"), exited("a", 1, 9)), func(s *situation) { s.restart = true }, "create:a"},
		"OnFailure after a success":       {onNode(newPod("p", "a"), exited("a", 0, 0)), policy(v1.RestartPolicyOnFailure), "removeSandbox"},
		"OnFailure after a failure":       {onNode(newPod("p", "a"), exited("a", 1, 0)), policy(v1.RestartPolicyOnFailure), "create:a"},
		"Never":                           {onNode(newPod("p", "a", "b"), exited("a", 1, 0), runs("b")), policy(v1.RestartPolicyNever), ""},
		"an init container holds up":      {onNode(newPod("p", "init", "a"), runs("init")), nil, ""},
		"a finished one does not rerun":   {onNode(newPod("p", "init", "a"), exited("init", 0, 0)), nil, "create:a"},
		"nor does a collected one":        {onNode(newPod("p", "init", "a"), exited("a", 1, 0)), nil, "create:a"},
		"but it does in a new sandbox":    {onNode(newPod("p", "init", "a"), exited("init", 0, 0), exited("a", 1, 0)), func(s *situation) { s.observed.Sandbox.ID, s.attachment.SandboxID = "new", "new" }, "create:init"},
		"a sidecar restarts under Never":  {onNode(newPod("p", "side", "a"), exited("side", 0, 0), runs("a")), policy(v1.RestartPolicyNever), "create:side"},
		"a sidecar stops with the job":    {onNode(newPod("p", "side", "a"), runs("side"), exited("a", 0, 0)), policy(v1.RestartPolicyNever), "signal:side"},
		"a lost sandbox stops containers": {onNode(newPod("p", "a"), runs("a")), func(s *situation) { s.observed.Sandbox.Ready = false }, "signal:a"},
		"but not those of a held pod":     {onNode(newPod("p", "a"), runs("a")), func(s *situation) { s.observed.Sandbox, s.wish = nil, wish{hold: "unread"} }, ""},
		"a lost network record is no matter": {
			onNode(newPod("p", "a"), runs("a")), func(s *situation) { s.attachment, s.observed.Containers[0].Labels.PodIPs = nil, []string{"10.0.0.2"} }, ""},
		"an evicted pod gives up its files": {onNode(newPod("p", "a"), exited("a", 0, 0)), func(s *situation) { s.eviction.message = "full" }, "reclaim"},
		"and returns after the pause": {onNode(newPod("p", "a")), func(s *situation) {
			s.record.Failure = failureRecord{Reason: reasonEvicted, At: at(40), Reclaimed: true}
		}, "removePod"},
	} {
		t.Run(name, func(t *testing.T) {
			if c.change != nil {
				c.change(&c.situation)
			}
			if got := summary(decide(c.situation)); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestNextStopStep(t *testing.T) {
	hooked := stopRecord{Began: at(0), Deadline: at(30), PreStop: hookRecord{Due: true}}
	signalled := func(seconds float64) stopRecord {
		return stopRecord{Began: at(0), Deadline: at(30), Signalled: at(seconds)}
	}
	for _, c := range []struct {
		stop  stopRecord
		now   float64
		kind  stepKind
		until time.Time
	}{
		{hooked, 29.9, stepPreStop, at(30)},
		{hooked, 30, stepSignal, time.Time{}},
		{hooked, 500, stepSignal, time.Time{}},
		{signalled(1), 29.9, "", at(30)},
		{signalled(1), 30, stepKill, time.Time{}},
		{signalled(29), 30, "", at(31)},
		{signalled(500), 501, "", at(502)},
		{stopRecord{Began: at(0), Deadline: at(0), PreStop: hookRecord{Due: true}}, 0, stepKill, time.Time{}},
	} {
		if kind, until := c.stop.next(at(c.now)); kind != c.kind || !until.Equal(c.until) {
			t.Errorf("%+v at %v s: got %q until %v, want %q until %v", c.stop, c.now, kind, until, c.kind, c.until)
		}
	}
}
