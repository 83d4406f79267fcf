// Package operators installs operators that others wrote, from their own manifests. Run it with make test-operators.
package operators

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	registryv1 "github.com/google/go-containerregistry/pkg/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/localimage"
	"berth/test/framework/host"
)

func TestMain(m *testing.M) { os.Exit(host.Main(m)) }

// cluster has a node on containerd and one on Docker. Its control plane runs on neither.
type cluster struct {
	*host.ControlPlane
	h *host.Host
	// before are the objects of the empty cluster.
	before sets.Set[string]
}

func onCluster(t *testing.T, test func(*cluster)) {
	host.OnFor(t, "", 8*time.Minute, func(h *host.Host) {
		nodes := []*host.Node{h.AddNode("a", host.Containerd), h.AddNode("b", host.Docker)}
		c := &cluster{h: h, ControlPlane: h.StartControlPlane()}
		for _, node := range nodes {
			node.Join(c.ControlPlane)
		}
		c.Kubectl("wait", "--for=create", "node/a", "node/b")
		c.Kubectl("wait", "--for=condition=Ready", "node/a", "node/b")
		c.before = c.objects()
		defer func() {
			if t.Failed() {
				c.logState()
			}
		}()
		test(c)
	})
}

func (c *cluster) logState() {
	output, _ := c.TryKubectl("", "get", "pods,jobs,events", "--all-namespaces", "--output=wide")
	c.h.T.Log(output)
	pods, err := c.Client.CoreV1().Pods("").List(c.h.T.Context(), metav1.ListOptions{})
	c.h.Must(err)
	for _, pod := range pods.Items {
		output, _ := c.TryKubectl("", "logs", "--all-containers", "--tail=40", "--namespace="+pod.Namespace, pod.Name)
		c.h.T.Logf("%s:\n%s", pod.Name, output)
	}
}

// upstream is the path of a program that make has built or fetched, or of a file in an operator's module.
func upstream(program string) string { return filepath.Join(os.Getenv("OPERATORS_UPSTREAM"), program) }

// push stores an image whose one program is at path, and returns its reference.
func (c *cluster) push(program, path, user string) string {
	files := map[string][]byte{path: []byte(c.h.Read(upstream(program)))}
	c.h.Must(localimage.AddLibraries(files, upstream(program)))
	return c.h.Registry.PushImage(program+":local", c.h.Registry.BuildFromPrograms(registryv1.Config{Entrypoint: []string{path}, User: user}, files))
}

// withImages renames images, given as pairs of the published name and the local one. Nothing else in the manifests changes.
func (c *cluster) withImages(manifests string, pairs ...string) string {
	for pair := range slices.Chunk(pairs, 2) {
		c.h.Must(host.Missing(manifests, pair[0]))
	}
	return strings.NewReplacer(pairs...).Replace(manifests)
}

// objects names every object of every kind, but for Events and what is only measured.
func (c *cluster) objects() sets.Set[string] {
	kinds := slices.DeleteFunc(strings.Fields(c.Kubectl("api-resources", "--verbs=list,delete", "--output=name")),
		func(kind string) bool { return kind == "events" || kind == "events.events.k8s.io" })
	var list metav1.PartialObjectMetadataList
	output := c.Kubectl("get", strings.Join(kinds, ","), "--all-namespaces", "--output=json")
	// kubectl's warnings come before the list.
	c.h.Must(json.NewDecoder(strings.NewReader(output[strings.Index(output, "{"):])).Decode(&list))
	names := sets.New[string]()
	for _, object := range list.Items {
		names.Insert(fmt.Sprintf("%s %s/%s", object.Kind, object.Namespace, object.Name))
	}
	return names
}

// awaitUninstalled waits until the cluster has the objects that it began with, and no others.
func (c *cluster) awaitUninstalled() {
	c.h.T.Helper()
	c.h.Eventually(func() error {
		if now := c.objects(); !now.Equal(c.before) {
			return fmt.Errorf("left are %q, and missing %q", sets.List(now.Difference(c.before)), sets.List(c.before.Difference(now)))
		}
		return nil
	})
}
