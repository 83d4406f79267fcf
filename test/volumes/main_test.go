// Package volumes tests claims and their data end to end, on a node with containerd and one with Docker.
package volumes

import (
	"fmt"
	"os"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"berth/test/framework/host"
)

func TestMain(m *testing.M) { os.Exit(host.Main(m)) }

const volumesDir = "/var/lib/berth-volumes"

// cluster is a control plane with the nodes "a", on containerd, and "b", on Docker.
type cluster struct {
	*host.ControlPlane
	h    *host.Host
	pods host.APIPods
	a, b *host.Node
}

func onCluster(t *testing.T, test func(*cluster), agentFlags ...string) {
	host.On(t, "", func(h *host.Host) {
		c := &cluster{h: h, a: h.AddNode("a", host.Containerd), b: h.AddNode("b", host.Docker)}
		c.ControlPlane = h.StartControlPlane()
		c.pods = h.PodsOf(c.Client)
		for _, node := range []*host.Node{c.a, c.b} {
			node.Join(c.ControlPlane, append([]string{"--volume-stats-agg-period=200ms", "--backoff-start=100ms", "--backoff-max=500ms"}, agentFlags...)...)
		}
		c.Kubectl("wait", "--for=create", "node/a", "node/b")
		c.Kubectl("wait", "--for=condition=Ready", "node/a", "node/b")
		defer func() {
			if t.Failed() {
				output, _ := c.TryKubectl("", "get", "pods,pvc,pv,events", "-o", "wide")
				t.Log(output)
			}
		}()
		test(c)
	})
}

func (c *cluster) apply(manifest string) {
	c.h.T.Helper()
	c.KubectlWith(manifest, "apply", "-f", "-")
}

// claim makes one of 10Mi. Its spec gets the fields of the YAML.
func (c *cluster) claim(name, spec string) {
	c.h.T.Helper()
	claim := &v1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": name}}}
	c.h.Must(yaml.UnmarshalStrict([]byte("{accessModes: [ReadWriteOnce], resources: {requests: {storage: 10Mi}}}"), &claim.Spec))
	c.h.Must(yaml.UnmarshalStrict([]byte(spec), &claim.Spec))
	_, err := c.Client.CoreV1().PersistentVolumeClaims("default").Create(c.h.T.Context(), claim, metav1.CreateOptions{})
	c.h.Must(err)
}

// pod has a claim at /data. Its spec gets the fields of the YAML.
func (c *cluster) pod(name, claim, spec string) *v1.Pod {
	pod := c.h.Pod(name)
	c.h.Must(yaml.UnmarshalStrict([]byte(spec), &pod.Spec))
	source := v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
	pod.Spec.Volumes = append(pod.Spec.Volumes, v1.Volume{Name: "data", VolumeSource: source})
	pod.Spec.Containers[0].VolumeMounts = append(pod.Spec.Containers[0].VolumeMounts, v1.VolumeMount{Name: "data", MountPath: "/data"})
	return pod
}

func (c *cluster) submit(pod *v1.Pod) {
	c.h.T.Helper()
	_, err := c.pods.Create(c.h.T.Context(), pod, metav1.CreateOptions{})
	c.h.Must(err)
}

// run returns the node that the pod is ready on.
func (c *cluster) run(pod *v1.Pod) string {
	c.h.T.Helper()
	c.submit(pod)
	node := c.pods.Await(pod.Name, host.IsReady).Spec.NodeName
	c.h.Evidence.Await(pod.Name + " start")
	return node
}

func on(node *host.Node) string { return "nodeSelector: {kubernetes.io/hostname: " + node.Name + "}" }

func (c *cluster) write(pod, path, text string) {
	c.h.T.Helper()
	c.h.Evidence.Ask(pod, "write", path+"="+text)
}

func (c *cluster) expect(pod, path, want string) {
	c.h.T.Helper()
	host.Equal(c.h, path+" in "+pod, c.h.Evidence.Ask(pod, "read", path), want)
}

// awaitStatus waits until a pod's status has every part, as JSON.
func (c *cluster) awaitStatus(pod string, parts ...string) {
	c.h.T.Helper()
	c.pods.Await(pod, func(pod *v1.Pod) bool { return host.Missing(host.JSON(c.h, pod.Status), parts...) == nil })
}

func (c *cluster) volumeOf(claim string) string {
	c.h.T.Helper()
	return c.Kubectl("get", "pvc", claim, "-o", "jsonpath={.spec.volumeName}")
}

func (c *cluster) dataOf(claim string) string { return volumesDir + "/" + c.volumeOf(claim) + "/data" }

// volumes runs berth-agent volumes, and returns its standard output.
func volumes(node *host.Node, args ...string) string {
	node.T.Helper()
	return node.Shell(`"$@" 2>/run/said || { cat /run/said; exit 1; }`, append([]string{host.Program("berth-agent"), "volumes"}, args...)...)
}

// refused runs one that must fail with every part.
func refused(node *host.Node, command string, parts ...string) {
	node.T.Helper()
	output, err := node.Try(host.Program("berth-agent"), strings.Fields("volumes "+command)...)
	if err == nil {
		node.T.Fatalf("volumes %s has succeeded:\n%s", command, output)
	}
	node.Contains(output, parts...)
}

// awaitStates waits until the node's list is exactly that, as "CLAIM STATE" with commas between.
func awaitStates(node *host.Node, want string) {
	node.T.Helper()
	node.Eventually(func() error {
		var rows []string
		for _, line := range strings.Split(volumes(node), "\n")[1:] {
			rows = append(rows, strings.Join(strings.Fields(line)[:2], " "))
		}
		if got := strings.Join(rows, ", "); got != want {
			return fmt.Errorf("the volumes are %q, and should be %q", got, want)
		}
		return nil
	})
}
