package cluster

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	registryv1 "github.com/google/go-containerregistry/pkg/v1"
	v1 "k8s.io/api/core/v1"
	stats "k8s.io/kubelet/pkg/apis/stats/v1alpha1"

	"berth/test/framework/host"
)

// startAsAdmin has an agent that was given nothing but the administrator's kubeconfig.
func startAsAdmin(h *host.Host) *cluster {
	plane := h.StartControlPlane()
	return &cluster{ControlPlane: plane, h: h, pods: h.PodsOf(plane.Client), agent: h.StartAgent("--kubeconfig=" + plane.Kubeconfig)}
}

func TestLogs(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		c := startAsAdmin(h)
		c.pods.Run(h.Pod("app"))
		follower := c.StartKubectl("logs", "-f", "app")
		h.Evidence.Ask("app", "print", "1-3")
		all := ""
		h.Eventually(func() error {
			all = follower.Output()
			if strings.Count(all, "\n") != 3 {
				return fmt.Errorf("the follower has %q", all)
			}
			return nil
		})
		lines := strings.Split(strings.TrimSpace(all), "\n")
		host.Equal(h, "the tail", c.Kubectl("logs", "app", "--tail=1"), lines[2])
		host.Equal(h, "the limit", c.Kubectl("logs", "app", "--limit-bytes=3"), strings.TrimSpace(all[:3]))
		host.Equal(h, "the future", c.Kubectl("logs", "app", "--since-time=2100-01-01T00:00:00Z"), "")
		host.Equal(h, "timestamps", regexp.MustCompile(`^\d{4}-.*Z `+lines[0]).MatchString(c.Kubectl("logs", "app", "--timestamps", "--since=1h")), true)
		output, _ := c.TryKubectl("", "logs", "app", "--previous")
		h.Contains(output, "no previous run")

		h.Evidence.Exit("app", 1)
		host.Equal(h, "the follower's exit code", follower.Wait(), 0)
		c.AwaitKubectl("logs app --previous", lines...)
		c.pods.Assign(configured(h, "waiting"))
		c.AwaitKubectl("get pod waiting", "CreateContainerConfigError")
		output, _ = c.TryKubectl("", "logs", "waiting")
		h.Contains(output, "has not started", "is missing")
	})
}

func TestExecAndCopy(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		c := start(h)
		busybox, err := exec.LookPath("busybox")
		h.Must(err)
		pod := h.Pod("app")
		pod.Spec.Containers[0].Image = h.Registry.Push("tools:1", registryv1.Config{Env: []string{"PATH=/"}}, map[string][]byte{
			"/tar": []byte(h.Read(busybox)), "/test": []byte(h.Read(busybox)),
		})
		c.pods.Run(pod)
		for _, websockets := range []string{"true", "false"} {
			h.Must(os.Setenv("KUBECTL_REMOTE_COMMAND_WEBSOCKETS", websockets))
			output, err := c.TryKubectl("typed", "exec", "-i", "app", "--", "/workload", "task", "--echo", "--code=3")
			exit, _ := errors.AsType[*exec.ExitError](err)
			host.Equal(h, "the exit code", exit.ExitCode(), 3)
			h.Contains(output, "typed", "no terminal")

			content := strings.Repeat(rand.Text()+"\x00\xff\r\n", 100_000)
			h.Write(h.Dir+"/sent", content)
			c.Kubectl("cp", h.Dir+"/sent", "app:/tmp/"+websockets)
			c.Kubectl("cp", "app:tmp/"+websockets, h.Dir+"/received")
			host.Equal(h, "the copy is whole", h.Read(h.Dir+"/received") == content, true)

			abandoned := c.StartKubectl("exec", "app", "--", "/workload", websockets, "--gated")
			h.Evidence.Await("app." + websockets + " start")
			abandoned.Stop(syscall.SIGKILL)
			h.Evidence.Await("app." + websockets + " gone")
		}
		terminal := c.inTerminal("exec -it app -- /workload tty --await-size")
		h.Eventually(func() error { return host.Missing(terminal.Output(), "terminal 97x31") })
	})
}

// inTerminal runs kubectl in a terminal of 97 by 31, whose input stays open.
func (c *cluster) inTerminal(args string) *host.Process {
	return c.h.Start("sh", "-c", `tail -f /dev/null | script -qec "stty cols 97 rows 31; $0 --kubeconfig=$1 $2" /dev/null`, host.Program("kubectl"), c.Kubeconfig, args)
}

func TestAttach(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		c := start(h)
		filter, shell := h.Container("filter", "task", "--echo"), h.Container("shell", "task", "--await-size", "--echo")
		filter.Stdin, filter.StdinOnce, shell.Stdin, shell.TTY = true, true, true, true
		for _, container := range []v1.Container{filter, shell} {
			pod := h.Pod(container.Name, container)
			pod.Spec.RestartPolicy = v1.RestartPolicyNever
			c.pods.Assign(pod)
			c.pods.Await(pod.Name, host.IsReady)
		}
		h.Contains(c.KubectlWith("through the filter", "attach", "-i", "filter"), "through the filter")
		c.pods.Await("filter", host.InPhase(v1.PodSucceeded))
		h.Lacks(c.Output(), "use of closed network connection")
		terminal := c.inTerminal("attach -it shell")
		// To make a shell draw its prompt, kubectl first sends a size that is one too large.
		h.Eventually(func() error {
			return host.Missing(strings.ReplaceAll(terminal.Output()+c.Kubectl("logs", "shell"), "98x32", "97x31"), "terminal 97x31")
		})
	})
}

func TestPortForwardAndStats(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		c := start(h)
		onHost := h.Pod("on-host", h.Container("on-host", "run", "--port=8081"))
		onHost.Spec.HostNetwork = true
		c.pods.Run(h.Pod("app", h.Container("app", "run", "--port=80")), onHost)
		for i, target := range []struct{ pod, port, websockets string }{{"app", "80", "true"}, {"app", "80", "false"}, {"on-host", "8081", "true"}} {
			h.Must(os.Setenv("KUBECTL_PORT_FORWARD_WEBSOCKETS", target.websockets))
			local := fmt.Sprint(9000 + i)
			forwarder := c.StartKubectl("port-forward", target.pod, local+":"+target.port)
			h.Eventually(func() error { return host.Missing(forwarder.Output(), "Forwarding from 127.0.0.1") })
			for route, want := range map[string]string{"/name": target.pod, "/peer": "127.0.0.1"} {
				answer, err := host.Get("http://127.0.0.1:" + local + route)
				h.Must(err)
				host.Equal(h, route, answer, want)
			}
		}

		h.Evidence.Ask("app", "allocate", "40")
		var summary stats.Summary
		h.Must(json.Unmarshal([]byte(c.Kubectl("get", "--raw", "/api/v1/nodes/"+host.NodeName+"/proxy/stats/summary")), &summary))
		host.Equal(h, "the pods", len(summary.Pods), 2)
		app := summary.Pods[0].Containers[0]
		if memory := *app.Memory.WorkingSetBytes >> 20; app.Name != "app" || memory < 40 || memory > 80 || *app.CPU.UsageCoreNanoSeconds == 0 || *summary.Node.Memory.AvailableBytes == 0 {
			t.Errorf("the summary is %s", host.JSON(h, summary))
		}
	})
}
