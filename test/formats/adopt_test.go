package formats

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	registryv1 "github.com/google/go-containerregistry/pkg/v1"
	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/desired"
	"berth/test/framework/host"
)

// expectAdopted requires a ready pod whose status is that of its captured container.
func (r *replay) expectAdopted(workload string) (pod *v1.Pod) {
	h := r.h
	h.T.Helper()
	c := r.Containers[slices.IndexFunc(r.Containers, func(c container) bool { return c.Running && c.Workload == workload })]
	h.Eventually(func() error {
		for _, listed := range h.Pods() {
			pod = &listed
			if string(pod.UID) == c.Labels["io.kubernetes.pod.uid"] && host.IsReady(pod) {
				return nil
			}
		}
		return fmt.Errorf("the pod of %s is not ready: %s", workload, h.Status("/pods"))
	})
	status := pod.Status.ContainerStatuses[0]
	host.Equal(h, workload+": container", status.ContainerID, h.Runtime+"://"+r.today(c.ID))
	host.Equal(h, workload+": restarts", fmt.Sprint(status.RestartCount), c.Labels["io.kubernetes.container.restartCount"])
	host.Equal(h, workload+": address", pod.Status.PodIP, c.Labels["io.berth.pod.ips"])
	host.Equal(h, workload+": start", pod.Status.StartTime.UTC().Format("2006-01-02T15:04:05"), c.Labels["io.berth.pod.started"][:19])
	return pod
}

// expectStopByLabels requires the hook, the signal and then the kill, at the end of the period that began after asked.
func expectStopByLabels(h *host.Host, asked time.Time, signal string) {
	h.T.Helper()
	hooked, signalled, killed := h.Evidence.Await("web.preStop done"), h.Evidence.Await("web "+signal), h.Evidence.Await("web gone")
	host.Equal(h, "whether the hook came before the signal", hooked.Before(signalled), true)
	if killed.Sub(asked) < shortGrace*time.Second || killed.Sub(signalled) > 20*time.Second {
		h.T.Errorf("killed %s after the removal and %s after the signal, with a period of %d s", killed.Sub(asked), killed.Sub(signalled), shortGrace)
	}
	h.Evidence.Expect(1, "web start", "web.preStop start")
}

func expectLogin(h *host.Host, workload string) {
	h.T.Helper()
	host.Equal(h, "the login", h.Evidence.Ask(workload, "env", "LOGIN")+":"+h.Evidence.Ask(workload, "env", "PASSWORD"), "tester:"+password)
}

func TestTodaysAgentAdoptsWhatEachVersionLeft(t *testing.T) {
	eachVersion(t, func(t *testing.T, folder string) {
		host.OnBoth(t, func(h *host.Host) {
			r := replayNode(h, filepath.Join(folder, h.Runtime))
			deadline := time.Now().Add(3 * time.Second)
			moveTermination(h, deadline)
			// Nothing answers at the URL.
			agent := h.StartAgent("--manifest-url=http://" + urlAddress)

			web := r.expectAdopted("web")
			for _, workload := range []string{"kept", "broken", "remote"} {
				r.expectAdopted(workload)
			}
			host.Equal(h, "the last run's exit code", web.Status.ContainerStatuses[0].LastTerminationState.Terminated.ExitCode, 5)
			host.Equal(h, "the emptyDir", h.Read(notePath(web)), "written before")
			host.Equal(h, "pods of the broken file", len(h.AwaitFile("broken.json", desired.Failing).Pods), 1)
			h.Eventually(func() error {
				rules, _ := h.Try("nft", "list", "table", "ip", "berth-ports")
				return host.Missing(rules, "dnat to "+web.Status.PodIP+":80")
			})

			// With its record lost, this stop would start over and take an hour.
			host.Equal(h, "whether the termination kept its deadline", h.Evidence.Await("leaving gone").Before(deadline), false)
			h.Evidence.Expect(0, "leaving.preStop start", "leaving SIGTERM", "setup.task start")
			h.AwaitGone("leaving")
			r.expectContainers("leaving-" + host.NodeName)
			h.Evidence.Undisturbed("web", "helper", "kept", "broken", "remote")
			h.Lacks(agent.Output(), "damaged", "cannot read the pod's state", "last good pods;", "step failed")

			// Only the root folder says how to start these again.
			for _, workload := range []string{"kept", "broken", "remote"} {
				h.Evidence.Exit(workload, 1)
				h.Evidence.AwaitNth(workload+" start", 2)
			}
			expectLogin(h, "remote")

			// Only the labels say how to stop this one.
			var asked time.Time
			agent.Crash(func() {
				h.Delete("web")
				h.Run("rm", host.RootDir+"/sources/file.json", host.ManifestDir+"/broken.json")
				asked = time.Now()
			})
			expectStopByLabels(h, asked, "SIGQUIT")
			host.Equal(h, "whether the sidecar's signal came last", h.Evidence.Await("helper SIGTERM").After(h.Evidence.Await("web SIGQUIT")), true)
			h.Eventually(func() error {
				// find fails if a folder goes while it looks.
				left, err := h.Try("sh", "-ec", "nft list table ip berth-ports; find /var/lib/cni /run/berth "+host.RootDir)
				if err != nil || strings.Contains(left, string(web.UID)) || strings.Contains(left, web.Status.PodIP) {
					return fmt.Errorf("something of the pod is left:\n%s", left)
				}
				return nil
			})
		})
	})
}

// Version 1 left the data of an image's VOLUME to the runtime: in a volume of Docker's, or in containerd's layer.
func TestTheDataInAnImagesVolumeOutlastsAContainerOfVersion1(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		// This takes the tag from the plain workload, which is pushed only once.
		h.Registry.Workload()
		h.Registry.Push("workload:1", registryv1.Config{Volumes: map[string]struct{}{"/data": {}}}, map[string][]byte{"/data/": nil})
		r := replayNode(h, filepath.Join("testdata/v1", h.Runtime))
		h.Evidence.Ask("remote", "write", "/data/note=kept")
		h.StartAgent("--manifest-url=http://" + urlAddress)
		r.expectAdopted("remote")
		h.Evidence.Exit("remote", 1)
		host.Equal(h, "the data in the next run", h.Evidence.Ask("remote", "read", "/data/note"), "kept")
	})
}

// At version 1 the shim wrote both streams to one spool, which only root could open.
func TestTheLogOfAContainerOfVersion1GoesOn(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		r := replayNode(h, "testdata/v1/containerd")
		log := h.Shell("ls -d "+host.RootDir+"/pods/*/containers/web/1") + "/output.log"
		h.Shell(`umask 077
			echo '2026-01-02T03:04:05.000000000Z stdout F moved' >"$1"
			printf 'moved\nspooled\n' >"$1.spool"
			printf '\6\0\0\0\0\0\0\0' >"$1.position"
			chmod 600 "$1"*; chmod 700 "$(dirname "$1")"`, log)
		agent := h.StartAgent("--manifest-url=http://" + urlAddress)
		r.expectAdopted("web")
		host.Equal(h, "the log", h.Run(host.Program("berth-agent"), "logs", "web", "-c", "web"), "moved\nspooled")
		agent.Stop(syscall.SIGTERM)
		h.Shell(`echo later >>"$1.spool"`, log)
		h.Eventually(func() error { return host.Missing(h.Read(log), " stdout F later\n") })
	})
}
