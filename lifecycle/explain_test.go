package lifecycle

import (
	"errors"
	"strings"
	"syscall"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/lifecycle/internal/images"
	"berth/runtime"
	"berth/status"
)

// viewOf decides and derives the status, as a worker does before it explains.
func viewOf(s situation, pod *v1.Pod) view {
	decided := decide(s)
	s.record, pod = decided.record, pod.DeepCopy()
	pod.Namespace, pod.Status = "default", status.Derive(status.Facts{
		Spec: &pod.Spec, Observed: s.observed, SandboxReady: s.sandboxReady(), Waiting: decided.waiting, Unready: decided.unready,
		Initialized: decided.initialized, Ended: decided.ended, Failed: s.record.Failure.Reason != "",
	}, v1.PodStatus{}, s.now)
	return view{situation: s, plan: decided, pod: pod, seen: true}
}

func TestExplain(t *testing.T) {
	stopping := func(name string, sidecar int) runtime.Container {
		c := runs(name)
		c.Labels.Stop.Signal, c.Labels.Stop.Sidecar = syscall.SIGQUIT, sidecar
		return c
	}
	initializing, starved := runs("init"), exited("app", 137, 2)
	initializing.Labels.Init, starved.Exit.Reason = true, runtime.ReasonOOMKilled
	pullFails := func(err error) func(*situation) {
		return func(s *situation) {
			delete(s.images, "app")
			s.setbacks = map[step]setback{{kind: stepImage, container: "app"}: {err: err, count: 1, retryAt: at(108.5)}}
		}
	}
	for name, test := range map[string]struct {
		containers string
		observed   []runtime.Container
		change     func(*situation)
		want       string
		stuck      bool
	}{
		"ready":    {"app", []runtime.Container{runs("app")}, nil, "The pod is ready, and waits for nothing.", false},
		"creating": {"app", nil, nil, "Starting container app.", false},
		"no network yet": {"app", nil, func(s *situation) { s.attachment = nil },
			"Container app waits while Berth is setting up the pod's network.", false},
		"the network fails": {"app", nil, func(s *situation) {
			s.attachment, s.setbacks = nil, map[step]setback{{kind: stepNetwork}: {err: errors.New("no plugin"), retryAt: at(101)}}
		}, "Waiting for the pod's network step, which failed: no plugin (next try in 1 s); berth-agent doctor checks the node.", true},
		"an init container runs": {"init app", []runtime.Container{initializing}, nil,
			"Waiting for init container init to finish; berth-agent logs default/web -c init shows how far it is.", false},
		"a failed pull goes before the init container": {"init app", []runtime.Container{initializing}, pullFails(errors.New("pulling docker.io/library/image:1: image:1: not found")),
			"Waiting for image image:1, whose pull failed: image:1: not found (next try in 9 s); check the image's name and tag.", true},
		"an image that may not be pulled": {"app", nil, pullFails(images.ErrNeverPull), "Waiting for image image:1: " + images.ErrNeverPull.Error() + ".", true},
		"out of memory": {"app", []runtime.Container{starved}, nil,
			"Container app was killed for lack of memory (it restarts in 15 s); raise its resources.limits.memory.", true},
		"finished": {"app", []runtime.Container{exited("app", 0, 0)}, func(s *situation) { s.wish.pod.Spec.RestartPolicy = v1.RestartPolicyNever },
			"The pod has finished, and waits for nothing.", false},
		"a readiness gate": {"app", []runtime.Container{runs("app")}, func(s *situation) {
			s.wish.pod.Spec.ReadinessGates = []v1.PodReadinessGate{{ConditionType: "example.com/balanced"}}
		}, "example.com/balanced", false},
		"halted": {"app", []runtime.Container{exited("app", 0, 0)}, func(s *situation) { s.wish.halt = true },
			"The pod is stopped, as the machine is shutting down; it starts when the agent is back.", false},
		"halted before its start": {"app", nil, func(s *situation) { s.wish.halt = true }, "The pod is stopped, as the machine is shutting down", false},
		"halting": {"app", []runtime.Container{stopping("app", 0)}, func(s *situation) { s.wish.halt = true },
			"it is being stopped, as the machine is shutting down", false},
		"no room": {"app", nil, func(s *situation) { s.wish.misfit.refusal = refusal{"OutOfcpu", "the node lacks cpu"} },
			"Waiting for room, as the node lacks cpu; remove another pod, or lower this one's requests.", true},
		"the runtime is away": {"app", []runtime.Container{runs("app")}, func(s *situation) { s.wish.outage = "no socket" },
			"Waiting for the container runtime: no socket; berth-agent doctor checks the node.", true},
		"a sidecar waits for the container that is named": {"side app", []runtime.Container{stopping("side", 1), stopping("app", 0)}, func(s *situation) {
			s.record.Terminating = at(90)
			s.record.Runs = map[string]runRecord{"app": {Stop: stopRecord{Cause: causeRemoved, Began: at(90), Deadline: at(120), Signalled: at(91)}}}
		}, "Waiting for container app to exit after SIGQUIT (20 s of grace left); a program that handles", false},
		"the grace after a late signal": {"app", []runtime.Container{stopping("app", 0)}, func(s *situation) {
			s.record.Terminating = at(70)
			s.record.Runs = map[string]runRecord{"app": {Stop: stopRecord{Cause: causeRemoved, Began: at(70), Deadline: at(100), Signalled: at(100)}}}
		}, "(2 s of grace left)", false},
		"a failed liveness probe": {"app", []runtime.Container{stopping("app", 0)}, func(s *situation) {
			s.record.Runs = map[string]runRecord{"app": {Health: healthRecord{Failure: "its liveness probe failed: status 500"}}}
		}, "Sending SIGQUIT to container app; it is being stopped, as its liveness probe failed: status 500 (30 s of grace left).", true},
		"the removal fails": {"app", []runtime.Container{exited("app", 0, 0)}, func(s *situation) {
			s.wish.remove, s.setbacks = true, map[step]setback{{kind: stepRemovePod}: {err: errors.New("unmount /x: device or resource busy"), retryAt: at(102)}}
		}, "cleanup step, which failed: unmount /x: device or resource busy (next try in 2 s)", true},
	} {
		pod := newPod("web", strings.Fields(test.containers)...)
		s := onNode(pod, test.observed...)
		if test.change != nil {
			test.change(&s)
		}
		got := viewOf(s, pod).explain()
		if sentence := got.Sentence(s.now); !strings.Contains(sentence, test.want) || got.stuck != test.stuck {
			t.Errorf("%s: got %q, stuck %t; want %q, stuck %t", name, sentence, got.stuck, test.want, test.stuck)
		}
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
		if help := pullTrouble(image, failure).Help; !strings.Contains(help, want) {
			t.Errorf("%s: got %q, want %q", failure, help, want)
		}
	}
}

func TestAPodThatKeepsCrashingHasOneRestartUnderWay(t *testing.T) {
	pod, chronicle := newPod("web", "app"), newChronicle(at(0))
	var earlier []runtime.Container
	for attempt := range int32(300) {
		c := exited("app", 1, 1)
		c.ID, c.Labels.Attempt = c.ID+strings.Repeat("'", int(attempt)), attempt
		c.StartedAt, c.Exit.Time = at(float64(attempt)*20), at(float64(attempt)*20+1)
		s := onNode(pod, append(earlier, c)...)
		s.now, earlier = c.Exit.Time.Add(time.Second), []runtime.Container{c}
		chronicle.follow(viewOf(s, pod))
	}
	spans, dropped := chronicle.Spans()
	for i, span := range spans {
		if underWay := span.Ended.IsZero(); underWay != (i == len(spans)-1) {
			t.Errorf("span %d: %+v", i, span)
		}
	}
	if last := spans[len(spans)-1]; len(spans)+dropped != 602 || last.Step != spanRestart || last.Restarts != 300 || last.Detail != "after a back-off of 10s" {
		t.Errorf("%d spans and %d dropped, ending with %+v", len(spans), dropped, last)
	}
}
