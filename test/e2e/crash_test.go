package e2e

import (
	"fmt"
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
)

func TestKillingTheAgentAtAnyMomentStartsNothingTwiceAndLeaksNothing(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		agent := h.StartAgent()
		run(h, h.Pod("first"))
		random, names := rand.New(rand.NewPCG(1, 0)), []string{"first"}
		crashSoon := func() {
			// This sleep picks the moment of a fault, and waits for nothing.
			time.Sleep(time.Duration(random.IntN(250)) * time.Millisecond)
			agent.Crash(func() {})
		}
		for i := range 12 {
			name := fmt.Sprint("pod", i)
			h.Apply(withPolicy(h.Pod(name, withPreStop(h.Container(name), task("preStop"))), v1.RestartPolicyNever))
			names = append(names, name)
			crashSoon()
		}
		for _, name := range names {
			h.AwaitReady(name)
			h.Evidence.Await(name + " start")
		}
		h.Evidence.Undisturbed(names...)
		for _, name := range names {
			h.Delete(name)
			crashSoon()
		}
		for _, name := range names[1:] {
			inOrder(h, name+".preStop done", name+" SIGTERM")
			h.Evidence.Expect(1, name+" start", name+".preStop start")
		}
		h.AwaitClean()
		host.Equal(h, "exit code", agent.Stop(syscall.SIGTERM), 0)
	})
}

func TestAStartThatTheAgentDidNotLiveToNoteIsNotRepeatedAfterAReboot(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		const label = "io.berth.run.started"
		agent := h.StartAgent()
		run(h, withPolicy(h.Pod("once"), v1.RestartPolicyNever))
		id := h.Run("ctr", "-n", "berth", "containers", "ls", "-q")
		labels := func() string { return h.Run("ctr", "-n", "berth", "containers", "info", id) }
		agent.Crash(func() {
			h.Run("ctr", "-n", "berth", "containers", "label", id, label+"=")
			h.Lacks(labels(), label)
		})
		h.Eventually(func() error { return host.Missing(labels(), label) })
		agent.Crash(h.Reboot)
		h.AwaitPod("once", host.InPhase(v1.PodFailed))
		h.Evidence.Expect(1, "once start")
	})
}
