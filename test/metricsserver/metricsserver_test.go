// Package metricsserver has Kubernetes' own metrics-server read the agent. Run it with make test-metrics-server.
package metricsserver

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"berth/test/framework/host"
)

func TestMain(m *testing.M) { os.Exit(host.Main(m)) }

func TestMetricsServerReadsTheAgentWithItsToken(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.Outside()
		k := h.StartKubernetes()
		h.StartAgent("--kubeconfig="+k.NodeKubeconfig(host.NodeName), "--client-ca-file="+k.CAFile)
		h.Apply(h.Pod("app"))
		h.AwaitReady("app")
		h.Evidence.Ask("app", "allocate", "40")
		h.Evidence.Ask("app", "burn", "on")

		// These are the rights that its own manifests give it.
		for _, command := range []string{
			"create serviceaccount metrics-server",
			"create clusterrole metrics --verb=get --resource=nodes/metrics",
			"create clusterrole watch --verb=get,list,watch --resource=nodes,pods",
			"create clusterrolebinding metrics --clusterrole=metrics --serviceaccount=default:metrics-server",
			"create clusterrolebinding watch --clusterrole=watch --serviceaccount=default:metrics-server",
			"create clusterrolebinding delegate --clusterrole=system:auth-delegator --serviceaccount=default:metrics-server",
		} {
			k.Kubectl(strings.Fields(command)...)
		}
		kubeconfig := h.Dir + "/metrics-server.kubeconfig"
		h.Write(kubeconfig, fmt.Sprintf(`{current-context: test, contexts: [{name: test, context: {cluster: test, user: test}}],
  clusters: [{name: test, cluster: {server: %q, certificate-authority: %q}}], users: [{name: test, user: {token: %q}}]}`,
			host.KubernetesURL, k.CAFile, strings.TrimSpace(k.Kubectl("create", "token", "metrics-server"))))
		server := h.Start(host.Program("metrics-server"), "--kubeconfig="+kubeconfig, "--authentication-kubeconfig="+kubeconfig, "--authorization-kubeconfig="+kubeconfig,
			"--authentication-skip-lookup", "--client-ca-file="+k.CAFile, "--cert-dir="+h.Dir, "--bind-address=127.0.0.1", "--secure-port=4443",
			"--kubelet-insecure-tls", "--kubelet-preferred-address-types=InternalIP", "--kubelet-use-node-status-port", "--metric-resolution=10s", "--kubelet-request-timeout=5s")

		ask := func(args ...string) (string, error) {
			return k.TryKubectl("", append([]string{"--server=https://127.0.0.1:4443", "--insecure-skip-tls-verify"}, args...)...)
		}
		var pod metricsv1beta1.PodMetrics
		h.Eventually(func() error {
			output, err := ask("get", "--raw", "/apis/metrics.k8s.io/v1beta1/namespaces/default/pods/app-"+host.NodeName)
			if err != nil {
				return fmt.Errorf("%w: %s", err, output)
			}
			return json.Unmarshal([]byte(output), &pod)
		})
		used := pod.Containers[0].Usage
		if cpu, memory := used.Cpu().MilliValue(), used.Memory().Value()>>20; cpu < 50 || cpu > 2000 || memory < 40 || memory > 80 {
			t.Errorf("a pod that has 40 MiB and keeps a core busy uses %s", host.JSON(h, pod))
		}
		nodes, err := ask("get", "--raw", "/apis/metrics.k8s.io/v1beta1/nodes")
		h.Must(err)
		h.Contains(nodes, `"name":"`+host.NodeName+`"`, `"cpu":"`)
		h.Lacks(server.Output(), "Failed to scrape", "Failed getting complete")
	})
}
