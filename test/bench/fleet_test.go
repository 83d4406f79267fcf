package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"berth/internal/agent/certificate"
	"berth/test/cmd/simnodes/report"
	"berth/test/framework/host"
)

const (
	fleetImage = "example.test/idle:1"
	// fleetDir is in memory, so that the one disk is the control plane's alone.
	fleetDir = "/run/nodes"
)

// fleet is a control plane with simulated nodes.
type fleet struct {
	*host.Host
	nodes         int
	client        kubernetes.Interface
	plane, agents processes
}

// startFleet returns when every node can take pods.
func startFleet(h *host.Host, system string, nodes int, flags ...string) *fleet {
	h.Outside()
	var roots []string
	for i := range nodes {
		roots = append(roots, fmt.Sprintf("%s/node-%d", fleetDir, i))
	}
	f, start := &fleet{Host: h, nodes: nodes}, enrolWithBerth
	if system == peer {
		start = enrolWithKubernetes
	}
	config, plane := start(h, roots)
	config.ContentType = runtime.ContentTypeProtobuf
	client, err := kubernetes.NewForConfig(config)
	h.Must(err)
	agents := h.Start(host.Program("simnodes"), slices.Concat([]string{"--image=" + fleetImage, fmt.Sprint("--max-pods=", podsPerNode)}, flags, roots)...)
	f.client, f.plane, f.agents = client, processesOf(h, plane...), processesOf(h, agents)
	h.Eventually(func() error { _, err := host.Get("http://" + report.Address); return err })
	h.Eventually(f.checkNodes)
	return f
}

func enrolWithBerth(h *host.Host, roots []string) (*rest.Config, []*host.Process) {
	plane := h.StartControlPlane()
	args := plane.JoinArgs("")
	server, err := url.Parse(args[1])
	h.Must(err)
	for _, root := range roots {
		h.Must(certificate.Join(h.T.Context(), certificate.Invitation{Servers: []*url.URL{server}, Token: args[3], CAHash: args[5]}, root, filepath.Base(root)))
	}
	return plane.Config, []*host.Process{plane.Process}
}

func enrolWithKubernetes(h *host.Host, roots []string) (*rest.Config, []*host.Process) {
	k := h.StartDurableKubernetes()
	controllers := k.LaunchControllers()
	for _, root := range roots {
		h.Write(certificate.Kubeconfig(root), h.Read(k.NodeKubeconfig(filepath.Base(root))))
	}
	k.AwaitControllers()
	return k.Config, append(controllers, k.Process, k.Etcd)
}

func (f *fleet) checkNodes() error {
	nodes, err := f.client.CoreV1().Nodes().List(f.T.Context(), metav1.ListOptions{})
	if err != nil {
		return err
	}
	usable := 0
	for _, node := range nodes.Items {
		for _, condition := range node.Status.Conditions {
			if condition.Type == v1.NodeReady && condition.Status == v1.ConditionTrue && len(node.Spec.Taints) == 0 {
				usable++
			}
		}
	}
	if usable != f.nodes {
		return fmt.Errorf("%d of %d nodes are ready and without taints", usable, f.nodes)
	}
	return nil
}

func (f *fleet) report() (nodes map[string]report.Node) {
	answer, err := host.Get("http://" + report.Address)
	f.Must(err)
	f.Must(json.Unmarshal([]byte(answer), &nodes))
	return nodes
}

// resumingWatch goes on where a busy server has ended it, until ctx ends.
func resumingWatch(ctx context.Context, h *host.Host, pods corev1.PodInterface) watch.Interface {
	list, err := pods.List(ctx, metav1.ListOptions{})
	h.Must(err)
	stream, err := watchtools.NewRetryWatcherWithContext(ctx, list.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: pods.Watch})
	h.Must(err)
	return stream
}
