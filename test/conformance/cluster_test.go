package conformance

import (
	"errors"
	"fmt"
	"net"
	"syscall"

	"github.com/miekg/dns"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"berth/test/framework/host"
)

// The values of CONTROL_PLANE.
const (
	berthControlPlane      = "berth"
	kubernetesControlPlane = "kubernetes"
)

// kubeletNodes is the value of NODES for the peer, which shows what fails on these hosts whatever the agent.
const kubeletNodes = "kubelet"

// compactSoon is a flag of both API servers. One test waits for a compaction, which by default takes up to 10 minutes.
const compactSoon = "--etcd-compaction-interval=1m"

// startCluster starts a control plane on the host, and two nodes of one kind, or with "" a node on each runtime.
func startCluster(h *host.Host, controlPlane, kind string) (kubeconfig string) {
	// The programs' output is kept in files.
	h.Terse = true
	var nodes []*host.Node
	switch kind {
	case "":
		nodes = []*host.Node{h.AddNode("node-containerd", host.Containerd), h.AddNode("node-docker", host.Docker)}
	case kubeletNodes:
		nodes = []*host.Node{h.AddNode("node-1", ""), h.AddNode("node-2", "")}
	default:
		nodes = []*host.Node{h.AddNode("node-1", kind), h.AddNode("node-2", kind)}
	}
	serveEmptyDNS(h)
	// The suite skips its tests of a handler unless process 1 has these words in that file. The nodes share that process with the host.
	h.Write("/etc/containerd/config.toml", "# runtimes.test-handler\n")
	for _, node := range nodes {
		node.Write("/etc/resolv.conf", "nameserver "+host.LANAddress+"\n")
	}
	if controlPlane == kubernetesControlPlane {
		return startKubernetes(h, nodes)
	}
	return startBerth(h, nodes)
}

// addTestHandler gives a node the runtime handler that the suite uses, and returns the agent's flag for it.
func addTestHandler(node *host.Node) string {
	if node.Runtime == host.Docker {
		node.Write("/etc/docker/daemon.json", `{"runtimes": {"test-handler": {"path": "runc"}}}`)
		node.Daemon(host.Docker).Stop(syscall.SIGTERM)
		node.StartRuntime()
	}
	return "--runtime-handler=test-handler=runc"
}

// serveEmptyDNS is the nodes' name server. It knows no name, and says so at once.
func serveEmptyDNS(h *host.Host) {
	address := net.JoinHostPort(host.LANAddress, "53")
	udp, err := net.ListenPacket("udp4", address)
	h.Must(err)
	tcp, err := net.Listen("tcp4", address)
	h.Must(err)
	handler := dns.HandlerFunc(func(w dns.ResponseWriter, question *dns.Msg) {
		answer := new(dns.Msg).SetRcode(question, dns.RcodeNameError)
		answer.RecursionAvailable = true
		_ = w.WriteMsg(answer)
	})
	// Both end with the host.
	go func() { _ = dns.ActivateAndServe(nil, udp, handler) }()
	go func() { _ = dns.ActivateAndServe(tcp, nil, handler) }()
}

func startBerth(h *host.Host, nodes []*host.Node) (kubeconfig string) {
	// On a disk that the runtimes keep busy, etcd's flushes would outlast its own timeout.
	h.Shell(`mkdir "$1"; mount -t tmpfs -o mode=700 tmpfs "$1"`, host.ControlPlaneDir)
	controlPlane := h.StartControlPlane(compactSoon)
	for _, node := range nodes {
		node.Join(controlPlane, addTestHandler(node))
	}
	for _, node := range nodes {
		awaitNode(h, controlPlane.Client, node.Name)
	}
	return controlPlane.Kubeconfig
}

// startKubernetes makes the agents nodes of Kubernetes. They run its routes, Services and DNS too.
func startKubernetes(h *host.Host, nodes []*host.Node) (kubeconfig string) {
	k := h.StartKubernetesOnLAN(compactSoon)
	// With the default of 10 workers, the namespaces of ended tests pile up, and their pods run on.
	k.StartControllers("--allocate-node-cidrs", "--cluster-cidr=10.58.0.0/16", "--concurrent-namespace-syncs=50")
	k.Kubectl("create", "clusterrolebinding", "nodes-proxy", "--clusterrole=system:node-proxier", "--group=system:nodes")
	for _, node := range nodes {
		const kubeconfig, ca = "/etc/berth/node.kubeconfig", "/etc/berth/ca.crt"
		node.Write(kubeconfig, kubeconfigOnLAN(h, k.NodeKubeconfig(node.Name)))
		node.Write(ca, h.Read(k.CAFile))
		if node.Runtime == "" {
			startKubelet(h, k, node, kubeconfig, ca)
			continue
		}
		node.StartAgent("--kubeconfig="+kubeconfig, "--client-ca-file="+ca, addTestHandler(node), "--cluster-network=on", "--pod-access-from="+host.LANAddress+"/32")
	}
	// The API server calls pods, for webhooks and proxying, and its host is not a node.
	for _, node := range nodes {
		podCIDR := awaitNode(h, k.Client, node.Name).Spec.PodCIDR
		h.Run("ip", "route", "add", podCIDR, "via", node.IP)
		for _, other := range nodes {
			if other != node && other.Runtime == "" {
				other.Run("ip", "route", "add", podCIDR, "via", node.IP)
			}
		}
	}
	return k.Kubeconfig
}

// startKubelet gives its pods a routed bridge, and no Services.
func startKubelet(h *host.Host, k *host.Kubernetes, node *host.Node, kubeconfig, ca string) {
	const cniDir = "/etc/cni/net.d"
	node.Run("mkdir", "-p", cniDir)
	node.PrepareForKubelet()
	node.StartCRI(h.Registry.Address+"/pause:3.10.1", cniDir)
	node.StartKubelet(kubeconfig, ca, node.IP)
	h.Eventually(func() error {
		registered, err := k.Client.CoreV1().Nodes().Get(h.T.Context(), node.Name, metav1.GetOptions{})
		if err != nil || registered.Spec.PodCIDR == "" {
			return errors.Join(errors.New("the node has no range"), err)
		}
		node.Write(cniDir+"/10-pods.conflist", fmt.Sprintf(`{"cniVersion": "0.4.0", "name": "pods", "plugins": [
			{"type": "bridge", "isGateway": true, "ipam": {"type": "host-local", "ranges": [[{"subnet": %q}]], "routes": [{"dst": "0.0.0.0/0"}]}},
			{"type": "portmap", "capabilities": {"portMappings": true}}]}`, registered.Spec.PodCIDR))
		return nil
	})
}

// kubeconfigOnLAN returns the text of a kubeconfig as another machine needs it.
func kubeconfigOnLAN(h *host.Host, path string) string {
	config, err := clientcmd.LoadFromFile(path)
	h.Must(err)
	h.Must(clientcmdapi.FlattenConfig(config))
	for _, entry := range config.Clusters {
		entry.Server = host.KubernetesLANURL
	}
	text, err := clientcmd.Write(*config)
	h.Must(err)
	return string(text)
}

// awaitNode waits until a node is ready and has its range.
func awaitNode(h *host.Host, client kubernetes.Interface, name string) (node *v1.Node) {
	h.Eventually(func() (err error) {
		node, err = client.CoreV1().Nodes().Get(h.T.Context(), name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		for _, condition := range node.Status.Conditions {
			if condition.Type == v1.NodeReady && condition.Status == v1.ConditionTrue && node.Spec.PodCIDR != "" {
				return nil
			}
		}
		return fmt.Errorf("node %s is not ready, or has no range:\n%s", name, host.JSON(h, node))
	})
	return node
}
