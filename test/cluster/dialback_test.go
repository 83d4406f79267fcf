package cluster

import (
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"testing"

	"berth/test/framework/host"
)

// expectExec tries once: a node that is between two connections is waited for.
func expectExec(h *host.Host, plane *host.ControlPlane) {
	h.T.Helper()
	h.Contains(plane.Kubectl("exec", "app", "--", "/workload", "task", "--say=reached"), "reached")
}

// follow returns once a kubectl logs -f has shown a line.
func follow(h *host.Host, plane *host.ControlPlane) *host.Process {
	h.T.Helper()
	h.Evidence.Ask("app", "print", "1-1")
	follower := plane.StartKubectl("logs", "-f", "app")
	h.Eventually(func() error { return host.Missing(follower.Output(), "\n") })
	return follower
}

func TestANodeBehindNATIsReachedThroughItsOwnConnections(t *testing.T) {
	host.On(t, "", func(h *host.Host) {
		node, nat := h.AddNodeBehindNAT("home", host.Containerd)
		plane := h.StartControlPlane()
		node.Join(plane)
		pod := h.Pod("app", h.Container("app", "run", "--port=80"))
		pod.Spec.NodeName = node.Name
		plane.KubectlWith(host.JSON(h, pod), "create", "-f", "-")
		h.PodsOf(plane.Client).Await("app", host.IsReady)
		h.Evidence.Await("app start")
		h.Contains(plane.Kubectl("get", "nodes", "-o", "wide"), node.IP)

		// A reader that has stalled, with every buffer on the way full, holds up nothing else.
		stalled := h.Start("sh", "-c", `head -c 200000000 /dev/zero | "$0" --kubeconfig="$1" exec -i app -- /workload stalled --echo | sleep 600`, host.Program("kubectl"), plane.Kubeconfig)
		h.Evidence.Await("app.stalled start")
		h.Eventually(func() error { return host.Missing(node.Shell("ss -Htno dport = :6443"), "persist") })
		expectExec(h, plane)
		follower := follow(h, plane)
		plane.StartKubectl("port-forward", "app", "9000:80")
		h.Eventually(func() error {
			name, _ := host.Get("http://127.0.0.1:9000/name")
			return host.Missing(name, "app")
		})
		host.Equal(h, "the pod's proxy", plane.Kubectl("get", "--raw", "/api/v1/namespaces/default/pods/app:80/proxy/name"), "app")
		h.Contains(plane.Kubectl("get", "--raw", "/api/v1/nodes/home/proxy/pods"), `"app"`)
		plane.AwaitKubectl("top pod app", "app ")
		host.Equal(h, "whether the stalled stream has ended", stalled.Exited(), false)

		plane.Command("key", "rotate", "admin")
		follower.Wait()
		expectExec(h, plane)
		plane.Restart(func() {})
		expectExec(h, plane)
		node.Agent.Crash(func() {})
		expectExec(h, plane)
		nat.Forget()
		expectExec(h, plane)

		node.Agent.Stop(syscall.SIGTERM)
		plane.AwaitKubectl("get --raw /apis/metrics.k8s.io/v1beta1/nodes", "cannot reach node home: its agent holds no connection", node.IP+":10250", "check that the agent runs")
		h.Evidence.Undisturbed("app")
	})
}

// balance sends each new connection to the next server.
func balance(h *host.Host, servers ...string) (address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	h.Must(err)
	h.T.Cleanup(func() { _ = listener.Close() })
	carry := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go func() {
		for turn := 0; ; turn++ {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", servers[turn%len(servers)])
			if err != nil {
				_ = client.Close()
				continue
			}
			go carry(client, server)
			go carry(server, client)
		}
	}()
	return listener.Addr().String()
}

func TestEveryServerReachesANodeBehindALoadBalancerUntilItLosesItsName(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		h.StartEtcd()
		var planes []*host.ControlPlane
		var addresses []string
		for i := range 3 {
			dir := fmt.Sprint("/var/lib/server-", i)
			if i > 0 {
				h.Shell(`mkdir -m 700 "$2"; cp -a "$1/keys" "$2"`, planes[0].Dir, dir)
			}
			addresses = append(addresses, fmt.Sprintf("127.0.1.%d:6443", i+1))
			// What they advertise tells no server where another is.
			planes = append(planes, h.StartControlPlaneIn(dir, "--etcd-servers="+host.EtcdURL, "--listen="+addresses[i], "--advertise-address=balancer.invalid"))
		}
		h.Run(host.Program("berth-agent"), planes[0].JoinArgs(balance(h, addresses...))...)
		// The Node's address is another.
		h.StartAgent("--address=127.0.0.2")
		h.PodsOf(planes[0].Client).Run(h.Pod("app"))
		for _, plane := range planes {
			for range addresses {
				expectExec(h, plane)
			}
		}

		asNode := func(args ...string) string {
			output, _ := h.Try(host.Program("kubectl"), append([]string{"--kubeconfig=" + host.RootDir + "/kubeconfig"}, args...)...)
			return output
		}
		own := "/berth/v1/dial-back/" + host.NodeName
		h.Contains(asNode("get", "--raw", "/berth/v1/dial-back/other"), "Forbidden")
		h.Contains(asNode("create", "--raw", "/berth/v1/dial-back/other/ID", "-f", os.DevNull), "Forbidden")
		h.Contains(asNode("create", "--raw", own, "-f", os.DevNull), "Forbidden")
		h.Contains(asNode("create", "--raw", own+"/ID", "-f", os.DevNull), "NotFound")

		for _, revoke := range []func(){
			func() { planes[0].Kubectl("delete", "node", host.NodeName) },
			func() { planes[0].Command("claim", "delete", host.NodeName) },
		} {
			planes[0].AwaitKubectl("get nodes", " Ready ")
			var followers []*host.Process
			for _, plane := range planes {
				followers = append(followers, follow(h, plane))
			}
			revoke()
			for _, follower := range followers {
				follower.Wait()
			}
		}
		output, _ := planes[1].TryKubectl("", "logs", "app")
		h.Contains(output, "cannot reach node "+host.NodeName+": its agent holds no connection")
	})
}

// An agent of the first release never dials back. This one cannot.
func TestANodeThatDoesNotDialBackIsReachedAtItsPort(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		c := start(h)
		c.pods.Run(h.Pod("app"))
		expectExec(h, c.ControlPlane)
		c.link.Down()
		expectExec(h, c.ControlPlane)
	})
}
