package explain_test

import (
	"errors"
	"strings"
	"syscall"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"berth/internal/agent/timeline"
	"berth/lifecycle/internal/admission"
	"berth/lifecycle/internal/explain"
	"berth/lifecycle/internal/images"
	"berth/lifecycle/internal/plan"
	"berth/lifecycle/internal/plan/plantest"
	"berth/lifecycle/internal/steps"
	"berth/runtime"
	"berth/status"
)

// inputOf decides and derives the status, as a worker does before it explains.
func inputOf(s plan.State, pod *v1.Pod) *explain.Input {
	decided := plan.Decide(s)
	s.Record = decided.Record
	waiting := map[string]v1.ContainerStateWaiting{}
	for name, container := range decided.Waiting {
		waiting[name] = v1.ContainerStateWaiting{Reason: container.Reason, Message: container.Message}
	}
	pod = pod.DeepCopy()
	pod.Namespace = "default"
	pod.Status = status.Derive(status.Facts{
		Spec: &pod.Spec, Observed: s.Observed, SandboxReady: s.SandboxReady(), Waiting: waiting, Unready: decided.Unready,
		Initialized: decided.Initialized, Ended: decided.Ended, Failed: s.Record.Failed(),
	}, v1.PodStatus{}, s.Now)
	return &explain.Input{State: s, Plan: decided, Pod: pod, Inspected: true, Steps: steps.Catalogue}
}

func TestExplain(t *testing.T) {
	stopping := func(name string, sidecar int) runtime.Container {
		c := plantest.Runs(name)
		c.Labels.Stop.Signal, c.Labels.Stop.Sidecar = syscall.SIGQUIT, sidecar
		return c
	}
	initializing, starved := plantest.Runs("init"), plantest.Exited("app", 137, 2)
	initializing.Labels.Init, starved.Exit.Reason = true, runtime.ReasonOOMKilled
	pullFails := func(err error, reason string) func(*plan.State) {
		return func(s *plan.State) {
			delete(s.Images, "app")
			s.Retries = map[plan.Step]plan.Retry{{Kind: plan.StepImage, Container: "app"}: {Err: err, Reason: reason, Failures: 1, At: plantest.At(108.5)}}
		}
	}
	for name, test := range map[string]struct {
		containers string
		observed   []runtime.Container
		change     func(*plan.State)
		want       string
		stuck      bool
	}{
		"ready":    {"app", []runtime.Container{plantest.Runs("app")}, nil, "The pod is ready, and waits for nothing.", false},
		"creating": {"app", nil, nil, "Starting container app.", false},
		"no network yet": {"app", nil, func(s *plan.State) { s.Attachment = nil },
			"Container app waits while Berth is setting up the pod's network.", false},
		"the network fails": {"app", nil, func(s *plan.State) {
			s.Attachment, s.Retries = nil, map[plan.Step]plan.Retry{{Kind: plan.StepNetwork}: {Err: errors.New("no plugin"), At: plantest.At(101)}}
		}, "Waiting for the pod's network step, which failed: no plugin (next try in 1 s); berth-agent doctor checks the node.", true},
		"an init container runs": {"init app", []runtime.Container{initializing}, nil,
			"Waiting for init container init to finish; berth-agent logs default/web -c init shows how far it is.", false},
		"a failed pull goes before the init container": {"init app", []runtime.Container{initializing}, pullFails(errors.New("pulling docker.io/library/image:1: image:1: not found"), plan.ReasonPullFailed),
			"Waiting for image image:1, whose pull failed: image:1: not found (next try in 9 s); check the image's name and tag.", true},
		"an image that may not be pulled": {"app", nil, pullFails(images.ErrNeverPull, plan.ReasonNeverPull), "Waiting for image image:1: " + images.ErrNeverPull.Error() + ".", true},
		"out of memory": {"app", []runtime.Container{starved}, nil,
			"Container app was killed for lack of memory (it restarts in 15 s); raise its resources.limits.memory.", true},
		"an exit of its own after a child ran out of memory": {"app", []runtime.Container{starved}, func(s *plan.State) {
			s.Observed.Containers[0].Exit = runtime.ExitWithCode(3, true, plantest.At(95))
		}, "Container app exited with code 3 (it restarts in 15 s); berth-agent logs", true},
		"killed at its deadline after a child ran out of memory": {"app", []runtime.Container{starved}, func(s *plan.State) {
			s.Desired.Pod.Spec.RestartPolicy = v1.RestartPolicyNever
			s.Record.Runs = map[string]plan.RunRecord{"app": {Stop: plan.StopRecord{Cause: plan.CauseUnhealthy, Deadline: plantest.At(95)}}}
		}, "container app exited with code 137; berth-agent logs", true},
		"too little memory to start": {"app", []runtime.Container{starved}, func(s *plan.State) {
			s.Desired.Pod.Spec.Containers[0].Resources.Limits = v1.ResourceList{v1.ResourceMemory: resource.MustParse("200Ki")}
			s.Observed.Containers[0].Exit = runtime.FailedStart("runc failed", plantest.At(95))
		}, "could not be started: runc failed (it restarts in 15 s); raise its resources.limits.memory.", true},
		"it is larger than the node": {"app", nil, func(s *plan.State) {
			s.Desired.Goal = plan.GoalAwaitAdmission
			s.Desired.Admission = admission.Failure{Cause: admission.NodeTooSmall, Message: "the node is too small"}
		}, "The pod can never start here, as the node is too small; lower its requests", true},
		"finished": {"app", []runtime.Container{plantest.Exited("app", 0, 0)}, func(s *plan.State) { s.Desired.Pod.Spec.RestartPolicy = v1.RestartPolicyNever },
			"The pod has finished, and waits for nothing.", false},
		"a readiness gate": {"app", []runtime.Container{plantest.Runs("app")}, func(s *plan.State) {
			s.Desired.Pod.Spec.ReadinessGates = []v1.PodReadinessGate{{ConditionType: "example.com/balanced"}}
		}, "example.com/balanced", false},
		"halted": {"app", []runtime.Container{plantest.Exited("app", 0, 0)}, func(s *plan.State) { s.ShuttingDown = true },
			"The pod is stopped, as the machine is shutting down; it starts when the agent is back.", false},
		"halted before its start": {"app", nil, func(s *plan.State) { s.ShuttingDown = true }, "The pod is stopped, as the machine is shutting down", false},
		"halting": {"app", []runtime.Container{stopping("app", 0)}, func(s *plan.State) { s.ShuttingDown = true },
			"it is being stopped, as the machine is shutting down", false},
		"it does not fit": {"app", nil, func(s *plan.State) {
			s.Desired.Goal = plan.GoalAwaitAdmission
			s.Desired.Admission = admission.Failure{Cause: admission.InsufficientResource, Reason: "OutOfcpu", Message: "the node lacks cpu"}
		}, "Waiting for capacity, as the node lacks cpu; remove another pod, or lower this one's requests.", true},
		"a sidecar waits for the container that is named": {"side app", []runtime.Container{stopping("side", 1), stopping("app", 0)}, func(s *plan.State) {
			s.Record.Terminating = plantest.At(90)
			s.Record.Runs = map[string]plan.RunRecord{"app": {Stop: plan.StopRecord{Cause: plan.CauseRemoved, Began: plantest.At(90), Deadline: plantest.At(120), Signalled: plantest.At(91)}}}
		}, "Waiting for container app to exit after SIGQUIT (20 s of grace left); a program that handles", false},
		"the grace after a late signal": {"app", []runtime.Container{stopping("app", 0)}, func(s *plan.State) {
			s.Record.Terminating = plantest.At(70)
			s.Record.Runs = map[string]plan.RunRecord{"app": {Stop: plan.StopRecord{Cause: plan.CauseRemoved, Began: plantest.At(70), Deadline: plantest.At(100), Signalled: plantest.At(100)}}}
		}, "(2 s of grace left)", false},
		"a failed liveness probe": {"app", []runtime.Container{stopping("app", 0)}, func(s *plan.State) {
			s.Record.Runs = map[string]plan.RunRecord{"app": {Health: plan.HealthRecord{Failure: "its liveness probe failed: status 500"}}}
		}, "Sending SIGQUIT to container app; it is being stopped, as its liveness probe failed: status 500 (30 s of grace left).", true},
		"the removal fails": {"app", []runtime.Container{plantest.Exited("app", 0, 0)}, func(s *plan.State) {
			s.Desired, s.Retries = plan.Desired{Goal: plan.GoalRemove}, map[plan.Step]plan.Retry{{Kind: plan.StepRemovePod}: {Err: errors.New("unmount /x: device or resource busy"), At: plantest.At(102)}}
		}, "cleanup step, which failed: unmount /x: device or resource busy (next try in 2 s)", true},
	} {
		pod := plantest.StaticPod("web", strings.Fields(test.containers)...)
		s := plantest.OnNode(pod, test.observed...)
		if test.change != nil {
			test.change(&s)
		}
		got := inputOf(s, pod).Wait()
		stuck := got.State == timeline.Stuck
		if sentence := got.Sentence(s.Now); !strings.Contains(sentence, test.want) || stuck != test.stuck {
			t.Errorf("%s: got %q, stuck %t; want %q, stuck %t", name, sentence, stuck, test.want, test.stuck)
		}
	}
}

func TestAnOutageOfTheRuntimeGoesBeforeAllElse(t *testing.T) {
	pod := plantest.StaticPod("web", "app")
	in := inputOf(plantest.OnNode(pod, plantest.Runs("app")), pod)
	in.RuntimeErr = errors.New("no socket")
	const want = "Waiting for the container runtime; berth-agent doctor says why."
	if got := in.Wait(); got.Sentence(in.Now) != want || got.State != timeline.Stuck {
		t.Errorf("got %+v, want %q", got, want)
	}
	if reason, _ := in.StatusReason(); reason != "RuntimeUnavailable" {
		t.Errorf("the status has the reason %q", reason)
	}
}

func TestTheHelpAfterAPullGoesByTheAnswerAndNotByTheImage(t *testing.T) {
	const image = "example.com/certificate-timeout:1"
	for failure, want := range map[string]string{
		"pulling " + image + ": " + image + ": not found":                               "name and tag",
		"tls: failed to verify certificate: x509: signed by unknown authority":          "ca.crt",
		"pull access denied, repository does not exist or may require authorization":    "imagePullSecrets",
		"dial tcp: lookup example.com: no such host":                                    "reaches the registry",
		"unexpected status: 429 Too Many Requests":                                      "mirror",
		"HEAD https://example.com/v2/certificate-timeout/manifests/1: 500 Server Error": "check the registry",
	} {
		pod := plantest.StaticPod("web", "app")
		pod.Spec.Containers[0].Image = image
		wait := explain.PullFailure(&explain.Input{Pod: pod}, plan.Step{Kind: plan.StepImage, Container: "app"}, plan.Retry{Err: errors.New(failure)})
		if help := wait.Help; !strings.Contains(help, want) {
			t.Errorf("%s: got %q, want %q", failure, help, want)
		}
	}
}

func TestAPodThatKeepsCrashingHasOneRestartUnderWay(t *testing.T) {
	pod, history := plantest.StaticPod("web", "app"), explain.NewTimeline(steps.Catalogue, plantest.At(0))
	var earlier []runtime.Container
	for attempt := range int32(300) {
		c := plantest.Exited("app", 1, 1)
		c.ID, c.Labels.Attempt = c.ID+strings.Repeat("'", int(attempt)), attempt
		c.StartedAt, c.Exit.Time = plantest.At(float64(attempt)*20), plantest.At(float64(attempt)*20+1)
		s := plantest.OnNode(pod, append(earlier, c)...)
		s.Now, earlier = c.Exit.Time.Add(time.Second), []runtime.Container{c}
		history.Follow(inputOf(s, pod))
	}
	spans, dropped := new(history.Snapshot()).Spans()
	for i, span := range spans {
		if underWay := span.Ended.IsZero(); underWay != (i == len(spans)-1) {
			t.Errorf("span %d: %+v", i, span)
		}
	}
	if last := spans[len(spans)-1]; len(spans)+dropped != 602 || last.Step != "restart" || last.Restarts != 300 || last.Detail != "after a back-off of 10s" {
		t.Errorf("%d spans and %d dropped, ending with %+v", len(spans), dropped, last)
	}
}

func TestTheCountdownOfAStopGoesOnlyDownWhenTheHookOverruns(t *testing.T) {
	pod := plantest.StaticPod("web", "app")
	for _, moment := range []struct {
		now       float64
		signalled time.Time
	}{{now: 100}, {now: 129}, {now: 130}, {131, plantest.At(130)}} {
		s := plantest.OnNode(pod, plantest.Runs("app"))
		s.Now = plantest.At(moment.now)
		stop := plan.StopRecord{Cause: plan.CauseRestart, Began: plantest.At(100), Deadline: plantest.At(130), PreStop: plan.HookRecord{Due: true}, Signalled: moment.signalled}
		s.Record.Runs = map[string]plan.RunRecord{"app": {Stop: stop}}
		in := inputOf(s, pod)
		if kill := plantest.At(132); !in.Wait().Until.Equal(kill) || !in.KillAt().Equal(kill) {
			t.Errorf("at second %g the kill is at %s, and the sentence is: %s", moment.now, in.KillAt(), in.Wait().Sentence(s.Now))
		}
	}
}
