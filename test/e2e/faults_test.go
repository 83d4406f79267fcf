package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
)

func TestDamagedStateFilesDisturbNoPodAndLeakNothing(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		agent := h.StartAgent()
		for i, damage := range []string{"truncate -s 9", "rm"} {
			kept, removed := fmt.Sprint("kept", i), fmt.Sprint("removed", i)
			web := webContainer(h, kept)
			web.Ports[0].HostPort = 18080
			run(h, h.Pod(kept, web), h.Pod(removed, withPreStop(h.Container(removed), task("preStop"))))
			address := h.AwaitReady(kept).Status.PodIP
			// This one has a sandbox and an address, and no container that would lead to them.
			unstarted := fmt.Sprint("unstarted", i)
			h.Apply(podOf(h, unstarted, h.Registry.Address+"/absent:1"))
			h.AwaitPod(unstarted, func(pod *v1.Pod) bool { return pod.Status.PodIP != "" })
			agent.Crash(func() {
				h.Shell(`find "$1" /var/lib/cni/berth /run/berth -name '*.json' -exec `+damage+` {} +; nft flush ruleset`, host.RootDir)
				h.Delete(removed, unstarted)
			})
			inOrder(h, removed+".preStop done", removed+" SIGTERM")
			h.AwaitGone(removed)
			h.Eventually(func() error { _, err := host.Get("http://127.0.0.1:18080/name"); return err })
			host.Equal(h, "address", h.AwaitReady(kept).Status.PodIP, address)
			h.Evidence.Undisturbed(kept)
			h.Delete(kept)
			h.AwaitClean()
		}
	})
}

func TestAnInotifyOverflowLosesNoChange(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		agent := h.StartAgent()
		run(h, h.Pod("old"), h.Pod("kept"))
		queue, err := strconv.Atoi(strings.TrimSpace(h.Read("/proc/sys/fs/inotify/max_queued_events")))
		h.Must(err)
		// The agent watches this folder for the sake of one name, so only the overflow can tell it to look.
		noise := []string{filepath.Dir(host.ManifestDir) + "/one", filepath.Dir(host.ManifestDir) + "/other"}
		h.Run("touch", noise...)

		agent.Signal(syscall.SIGSTOP)
		// The kernel would merge equal events in a row. The agent may read some before the signal takes hold.
		for i := range 2 * queue {
			h.Must(os.Chmod(noise[i%2], 0o644))
		}
		h.Delete("old")
		h.Apply(h.Pod("new"))
		agent.Signal(syscall.SIGCONT)
		h.AwaitReady("new")
		h.AwaitGone("old")
		h.Evidence.Undisturbed("kept")
	})
}

func TestARuntimeThatHangsForOneContainerStallsNoOtherPod(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		agent := h.StartAgent()
		run(h, h.Pod("hung", withPreStop(h.Container("hung"), task("preStop"))))
		shim := host.Shim(h.Evidence.All()[0].PID)
		if shim == 0 {
			h.T.Fatal("the container has no shim")
		}
		h.Must(syscall.Kill(shim, syscall.SIGSTOP))
		h.Delete("hung")
		h.AwaitPod("hung", func(pod *v1.Pod) bool { return pod.DeletionTimestamp != nil })

		for _, name := range []string{"before-a-restart", "after-a-restart"} {
			run(h, withGrace(h.Pod(name, h.Container(name, "run", "--stubborn")), 2))
			deleted := time.Now()
			h.Delete(name)
			h.Between("the stop of "+name, deleted, h.Evidence.Await(name+" gone"), 2*time.Second, 2*time.Second+host.Slack)
			h.AwaitGone(name)
			agent.Crash(func() {})
		}

		h.Evidence.Undisturbed("hung")
		h.Must(syscall.Kill(shim, syscall.SIGCONT))
		inOrder(h, "hung.preStop done", "hung SIGTERM")
		h.AwaitClean()
		h.Evidence.Expect(1, "hung.preStop start")
	})
}

// heldRunc is runc, but once it has done the command that is named in /run/hold, it answers only when /run/held is gone.
const heldRunc = `#!/bin/sh
PATH=${PATH#*:} runc "$@" || exit
case " $* " in *" $(cat /run/hold 2>/dev/null || echo none) "*)
	mv /run/hold /run/held
	while [ -e /run/held ]; do sleep 0.05; done
esac
`

func TestADaemonKilledInMidStartLeavesTheContainerRunningOnce(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.Write(h.Dir+"/bin/runc", heldRunc)
		h.Must(errors.Join(os.Chmod(h.Dir+"/bin/runc", 0o755), os.Setenv("PATH", h.Dir+"/bin:"+os.Getenv("PATH"))))
		h.Daemon(host.Containerd).Stop(syscall.SIGKILL)
		h.StartRuntime()
		h.StartAgent("--backoff-start=100ms")
		awaitRunning := func(name string, want int) {
			h.T.Helper()
			h.Eventually(func() error {
				if running := h.Evidence.Count(name+" start") - h.Evidence.Count(name+" gone"); running != want {
					return fmt.Errorf("%s runs %d times, want %d", name, running, want)
				}
				return nil
			})
		}
		for _, command := range []string{"create", "start"} {
			run(h, h.Pod(command))
			h.Write("/run/hold", command)
			h.Evidence.Exit(command, 1)
			h.Eventually(func() error { _, err := os.Stat("/run/held"); return err })
			h.StopRuntime(syscall.SIGKILL)
			h.Must(os.Remove("/run/held"))
			h.StartRuntime()
			h.AwaitPod(command, func(pod *v1.Pod) bool { return host.IsReady(pod) && pod.Status.ContainerStatuses[0].RestartCount > 0 })
			awaitRunning(command, 1)
			h.Delete(command)
			h.AwaitGone(command)
			awaitRunning(command, 0)
		}
		// Docker may keep a shim.
		if h.Runtime == host.Containerd {
			h.AwaitClean()
		}
	})
}
