package host

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/agent/desired"
)

// The agent's defaults, on a host named Test-Host.
const (
	NodeName    = "test-host"
	ManifestDir = "/etc/berth/manifests"
	RootDir     = "/var/lib/berth"
	StatusURL   = "http://127.0.0.1:10255"
)

// Agent is a running berth-agent.
type Agent struct {
	*Process
	flags []string
}

// AgentFlags are those that every agent on the host gets. The insurance timers are set so long
// that a test can pass only by events.
func (h *Host) AgentFlags() []string {
	return []string{"--runtime=" + h.Runtime, "--cgroup-root=" + h.Cgroup, "--file-check-frequency=1h", "--sync-frequency=1h",
		// How full the machine's own disk is must not matter.
		"--eviction-hard=", "--image-gc-high-threshold=100"}
}

// StartAgent starts the agent and waits until its endpoint answers. Later flags win over AgentFlags.
func (h *Host) StartAgent(flags ...string) *Agent {
	h.T.Helper()
	a := &Agent{Process: h.Start(Program(h.AgentProgram), slices.Concat(h.AgentFlags(), flags)...), flags: flags}
	h.Eventually(func() error {
		if a.Exited() {
			h.T.Fatal("the agent exited")
		}
		_, err := h.Get(StatusURL + "/healthz")
		return err
	})
	return a
}

// Crash kills the agent, runs meanwhile, and starts it again.
func (a *Agent) Crash(meanwhile func()) {
	a.host.T.Helper()
	a.Stop(syscall.SIGKILL)
	meanwhile()
	*a = *a.host.StartAgent(a.flags...)
}

// Halt has the agent stop its pods and end, as at a shutdown, runs meanwhile, and starts it again.
func (a *Agent) Halt(meanwhile func()) {
	a.host.T.Helper()
	a.host.Run(Program(a.host.AgentProgram), append([]string{"halt"}, a.host.AgentFlags()...)...)
	Equal(a.host, "the agent's exit code", a.Wait(), 0)
	meanwhile()
	*a = *a.host.StartAgent(a.flags...)
}

// Container returns a container that runs the workload under its own name, with the given arguments.
func (h *Host) Container(name string, args ...string) v1.Container {
	return v1.Container{
		Name: name, Image: h.Registry.Workload(), Args: args,
		Env:          []v1.EnvVar{{Name: "WORKLOAD", Value: name}},
		VolumeMounts: []v1.VolumeMount{{Name: "evidence", MountPath: "/evidence"}},
	}
}

// Pod returns a pod of the given containers, or of one with the pod's name.
func (h *Host) Pod(name string, containers ...v1.Container) *v1.Pod {
	if len(containers) == 0 {
		containers = []v1.Container{h.Container(name)}
	}
	return &v1.Pod{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: v1.PodSpec{Containers: containers, Volumes: []v1.Volume{HostPath("evidence", h.Evidence.Dir)}},
	}
}

// HostPath returns a hostPath volume.
func HostPath(name, path string) v1.Volume {
	return v1.Volume{Name: name, VolumeSource: v1.VolumeSource{HostPath: &v1.HostPathVolumeSource{Path: path}}}
}

// JSON returns an object as a manifest.
func JSON[T any](h *Host, object T) string {
	text, err := json.MarshalIndent(object, "", "  ")
	h.Must(err)
	return string(text) + "\n"
}

// Apply writes each pod to NAME.json in the manifest directory.
func (h *Host) Apply(pods ...*v1.Pod) {
	h.T.Helper()
	for _, pod := range pods {
		h.Write(filepath.Join(ManifestDir, pod.Name+".json"), JSON(h, pod))
	}
}

// Delete removes what Apply wrote.
func (h *Host) Delete(names ...string) {
	h.T.Helper()
	for _, name := range names {
		h.Must(os.Remove(h.Path(filepath.Join(ManifestDir, name+".json"))))
	}
}

// Status returns the body of a route of the status endpoint, whatever its HTTP status.
func (h *Host) Status(route string) string {
	h.T.Helper()
	body, err := h.Get(StatusURL + route)
	if body == "" {
		h.Must(err)
	}
	return body
}

// AwaitStatus waits until a route's body has every part.
func (h *Host) AwaitStatus(route string, parts ...string) {
	h.T.Helper()
	h.Eventually(func() error { return Missing(h.Status(route), parts...) })
}

// Pods returns /pods.
func (h *Host) Pods() []v1.Pod {
	h.T.Helper()
	var list v1.PodList
	h.Must(json.Unmarshal([]byte(h.Status("/pods")), &list))
	return list.Items
}

// AwaitPod waits until /pods has a pod of that manifest name for which holds is true.
func (h *Host) AwaitPod(name string, holds func(*v1.Pod) bool) (found *v1.Pod) {
	h.T.Helper()
	h.Eventually(func() error {
		seen := ""
		for _, pod := range h.Pods() {
			if pod.Name == name+"-"+h.Name {
				seen += JSON(h, pod.Status)
				if holds(&pod) {
					found = &pod
					return nil
				}
			}
		}
		return fmt.Errorf("pod %s is not as expected:\n%s", name, seen)
	})
	return found
}

// AwaitReady waits until a pod is ready.
func (h *Host) AwaitReady(name string) *v1.Pod {
	h.T.Helper()
	return h.AwaitPod(name, IsReady)
}

// AwaitWaiting waits until a container of a pod waits for the reason, and returns its message.
func (h *Host) AwaitWaiting(name, reason string) (message string) {
	h.T.Helper()
	h.AwaitPod(name, func(pod *v1.Pod) bool {
		for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			if c.State.Waiting != nil && c.State.Waiting.Reason == reason {
				message = c.State.Waiting.Message
				return true
			}
		}
		return false
	})
	return message
}

// AwaitGone waits until /pods has no pod of that manifest name.
func (h *Host) AwaitGone(name string) {
	h.T.Helper()
	h.Eventually(func() error {
		for _, pod := range h.Pods() {
			if pod.Name == name+"-"+h.Name {
				return fmt.Errorf("pod %s is still there:\n%s", name, JSON(h, pod.Status))
			}
		}
		return nil
	})
}

// IsReady reports whether a pod's Ready condition is true.
func IsReady(pod *v1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c v1.PodCondition) bool { return c.Type == v1.PodReady && c.Status == v1.ConditionTrue })
}

// InPhase returns a test for AwaitPod.
func InPhase(phase v1.PodPhase) func(*v1.Pod) bool {
	return func(pod *v1.Pod) bool { return pod.Status.Phase == phase }
}

// AwaitFile waits until /sources shows a file in the state, and returns its report.
func (h *Host) AwaitFile(name string, state desired.Health) (found desired.FileReport) {
	h.T.Helper()
	h.Eventually(func() error {
		var answer struct{ Sources []desired.SourceReport }
		text := h.Status("/sources")
		h.Must(json.Unmarshal([]byte(text), &answer))
		for _, source := range answer.Sources {
			for _, found = range source.Files {
				if found.Name == name && found.State == state {
					return nil
				}
			}
		}
		return fmt.Errorf("file %s is not %s:\n%s", name, state, text)
	})
	return found
}

// AwaitClean waits until nothing of any pod is left on the host.
func (h *Host) AwaitClean() {
	h.T.Helper()
	h.Eventually(func() error {
		var errs []error
		if containers := h.Containers(); len(containers) > 0 {
			errs = append(errs, fmt.Errorf("containers are left: %v", containers))
		}
		for _, pattern := range []string{RootDir + "/pods/*", "/var/log/pods/*", "/var/log/containers/*", "/run/berth/sandboxes/*", "/run/berth/mounts/*", "/run/berth/ports/*", "/run/berth/helper-*/logs/*", "/var/lib/cni/berth/*", "/var/lib/cni/results/*", "/var/lib/cni/networks/*/10.*", "/var/lib/docker/volumes/*/_data"} {
			if left, _ := filepath.Glob(h.Path(pattern)); len(left) > 0 {
				errs = append(errs, fmt.Errorf("files are left: %v", left))
			}
		}
		for _, group := range Cgroups(h.Cgroup) {
			if strings.HasPrefix(filepath.Base(group), "pod") {
				errs = append(errs, fmt.Errorf("a cgroup is left: %s", group))
			}
		}
		for line := range strings.Lines(h.Shell("ip -o link; iptables -t nat -S; nft list chain ip berth-ports ports 2>/dev/null || true; cat /proc/self/mounts; cat /proc/[0-9]*/comm 2>/dev/null || true")) {
			for _, trace := range []string{" veth", "CNI-DN-", "dnat to", "/run/berth/", RootDir + "/", "containerd-shim"} {
				if strings.Contains(line, trace) {
					errs = append(errs, fmt.Errorf("left: %s", line))
				}
			}
		}
		return errors.Join(errs...)
	})
}
