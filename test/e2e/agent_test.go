package e2e

import (
	"bytes"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
)

func TestASecondAgentIsRefused(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.StartAgent()
		for flag, complaint := range map[string]string{
			"--hostname-override=other": "already uses the root folder /var/lib/berth",
			"--root-dir=/var/lib/other": "already uses the node name test-host",
		} {
			output, err := h.Try(host.Program("berth-agent"), "--status-addr=127.0.0.1:0", flag)
			host.Equal(h, "failed", err != nil, true)
			h.Contains(output, complaint)
		}
	})
}

func TestTheAgentWaitsAMomentForItsPorts(t *testing.T) {
	host.On(t, "", func(h *host.Host) {
		hold := func(address string) net.Listener {
			listener, err := net.Listen("tcp", address)
			h.Must(err)
			return listener
		}
		flags := append(h.AgentFlags(), "--runtime=containerd", "--kubeconfig="+h.Dir+"/absent", "--address=127.0.0.1")
		held := []net.Listener{hold("127.0.0.1:10250"), hold("127.0.0.1:10255")}
		output, err := h.Try(host.Program("berth-agent"), flags...)
		host.Equal(h, "failed", err != nil, true)
		h.Contains(output, "address already in use; choose another --port")

		agent := h.Start(host.Program("berth-agent"), flags...)
		for _, listener := range held {
			h.Eventually(func() error { return host.Missing(agent.Output(), "address="+listener.Addr().String()) })
			h.Must(listener.Close())
		}
		h.Eventually(func() error { return host.Missing(agent.Output(), "agent started") })
	})
}

func TestTheRuntimeIsFoundAndKept(t *testing.T) {
	host.On(t, host.Docker, func(h *host.Host) {
		// The host has both daemons, as every machine with Docker does.
		h.Apply(h.Pod("app"))
		runtimeOf := func(flags ...string) string {
			agent := h.StartAgent(append([]string{"--runtime=auto"}, flags...)...)
			defer agent.Stop(syscall.SIGTERM)
			scheme, _, _ := strings.Cut(h.AwaitReady("app").Status.ContainerStatuses[0].ContainerID, "://")
			return scheme
		}
		host.Equal(h, "by its socket", runtimeOf("--container-runtime-endpoint=unix://"+host.DockerSocket), "docker")
		host.Equal(h, "as last time", runtimeOf(), "docker")
		h.Run("rm", "-r", host.RootDir)
		host.Equal(h, "where the pods are", runtimeOf(), "docker")
		h.Evidence.Await("app start")
		h.Evidence.Undisturbed("app")

		h.Run(host.Program("berth-agent"), "reset")
		host.Equal(h, "on a fresh node", runtimeOf(), "containerd")
	})
}

func TestTheStatusEndpoint(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		agent := h.StartAgent()
		app := withPreStop(webContainer(h, "app"), httpHook("/name"))
		app.Env = append(app.Env, v1.EnvVar{Name: "PASSWORD", Value: "hunter2"})
		app.Lifecycle.PreStop.HTTPGet.HTTPHeaders = []v1.HTTPHeader{{Name: "Authorization", Value: "hunter2"}}
		pod := h.Pod("app", app)
		pod.Annotations = map[string]string{v1.LastAppliedConfigAnnotation: host.JSON(h, pod)}
		run(h, pod)
		h.Write(dir+"broken.yaml", strings.Replace(podYAML(h, "broken"), "value: broken", "value:hunter2", 1))

		host.Equal(h, "/healthz", h.Status("/healthz"), "ok\n")
		h.AwaitStatus("/readyz", "[+]network ok\n[+]runtime ok\n[+]source-file ok\nok\n")
		h.AwaitStatus("/metrics", `berth_pods{phase="Running"} 1`, `berth_source_file_errors{source="file"} 1`, `berth_healthy{part="runtime"} 1`,
			"berth_pod_start_duration_seconds_count 1", `berth_steps_total{result="ok",step="start"} 1`, "process_resident_memory_bytes")
		h.Contains(h.Status("/pods"), `"kind": "PodList"`, `"name": "PASSWORD"`, `"value": "[redacted]"`)
		h.Contains(h.Status("/sources"), `"default/app-test-host"`, `"lastGood"`, "broken.yaml: line 12")
		h.Lacks(h.Status("/pods")+h.Status("/sources")+h.Status("/metrics")+agent.Output(), "hunter2")

		status := h.AwaitReady("app").Status
		host.Equal(h, "phase", status.Phase, v1.PodRunning)
		host.Equal(h, "running", status.ContainerStatuses[0].State.Running != nil, true)
		h.Contains(status.ContainerStatuses[0].ImageID, "/workload@sha256:")
		for _, condition := range status.Conditions {
			host.Equal(h, string(condition.Type), condition.Status, v1.ConditionTrue)
		}

		response, err := http.Post(host.StatusURL+"/pods", "application/json", nil)
		h.Must(err)
		h.Must(response.Body.Close())
		host.Equal(h, "POST", response.StatusCode, http.StatusMethodNotAllowed)
	})
}

// One template anywhere has the linker keep every exported method, and most of the program file is resident.
func TestTheAgentExecutesNoTemplate(t *testing.T) {
	program, err := os.ReadFile(host.Program("berth-agent"))
	if err != nil {
		t.Fatal(err)
	}
	if bytes.Contains(program, []byte("text/template.(*state).evalField")) {
		t.Error("the agent links text/template's interpreter; go build -ldflags=-dumpdep shows what reaches it")
	}
}
