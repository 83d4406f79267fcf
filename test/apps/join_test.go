package apps

import (
	"strings"
	"syscall"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/test/framework/example"
	"berth/test/framework/host"
	"berth/test/framework/load"
)

func TestAMachineJoinsAClusterWithItsApplicationRunning(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		outside := h.Outside()
		files := example.Install(h)
		save(h, "bare.yaml", barePod(pod("bare", shellImage(h), idle, "", "")))
		agent := h.StartAgent()
		settle(h)
		before := containers(h)
		requests := load.Start(func() (string, error) { return outside.Get(exampleURL) })

		plane := h.StartControlPlane()
		_, err := plane.Join("")
		h.Must(err)
		plane.AwaitKubectl("get pods", "db-0-"+host.NodeName+" ", "1/1")
		host.Equal(h, "the containers after the join", containers(h), before)

		// The same files, under the same names, are another application in the cluster.
		for _, content := range files {
			plane.KubectlWith(strings.NewReplacer(example.Greeting, "From the cluster", "30080", "30081").Replace(content), "apply", "-f", "-")
		}
		plane.Kubectl("rollout", "status", "deployment/web")
		h.Eventually(func() error {
			_, err := outside.Get("http://" + host.NodeIP + ":30081/ready")
			return err
		})
		host.Equal(h, "the first visit in the cluster", visit(h, outside.Get, "http://"+host.NodeIP+":30081", "From the cluster"), 1)
		host.Equal(h, "the cluster's endpoints", len(strings.Fields(plane.Kubectl("get", "endpointslices", "-l", "kubernetes.io/service-name=web", "-o", "jsonpath={..targetRef.name}"))), 2)
		h.Contains(plane.Kubectl("logs", "db-0-"+host.NodeName), "Ready to accept connections")
		h.Contains(berth(h, "describe sts/db"), "1 of 1 pod ready")

		// A bare pod has the machine's own names first, and the cluster's behind them.
		h.Contains(fetchIn(h, "bare", "http://web"), example.Greeting)
		plane.Kubectl("expose", "deployment", "web", "--name=shared", "--port=80", "--target-port=8080")
		awaitOutput(h, "exec bare -- /bin/busybox wget -q -O - http://shared", "From the cluster")

		save(h, "web.yaml", strings.Replace(files["web.yaml"], example.Greeting, "Edited", 1))
		settle(h)
		visit(h, outside.Get, exampleURL, "Edited")
		expectNoFailure(h, "through the join and an edit", requests)
		for _, local := range get[v1.PodList](h, "pods").Items {
			if local.Annotations["kubernetes.io/config.source"] == "local" && local.DeletionTimestamp == nil {
				plane.AwaitKubectl("get pods", local.Name+"-"+host.NodeName)
			}
		}

		// A node port of the cluster does not take the machine's.
		plane.Kubectl("patch", "svc", "web", "--type=json", "-p", `[{"op": "replace", "path": "/spec/ports/0/nodePort", "value": 30080}]`)
		plane.AwaitKubectl("get events", "the local Service default/web")
		visit(h, outside.Get, exampleURL, "Edited")

		agent.Stop(syscall.SIGTERM)
		h.Run(host.Program("berth-agent"), append([]string{"reset"}, h.AgentFlags()...)...)
		h.Lacks(h.Shell("ip -o link; nft list tables; ip route; find /run/berth "+host.RootDir+" -name '*.journal' 2>&1 || true"), "berth-local", "10.56.", "10.57.", ".journal")
	})
}
