// Package api tests the built control plane with real kubectl, on embedded and external etcd, without an agent.
package api

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"berth/test/framework/host"
)

func TestMain(m *testing.M) { os.Exit(host.Main(m)) }

const (
	externalEtcd = "--etcd-servers=" + host.EtcdURL
	// apiAlone leaves every object as the test has written it.
	apiAlone       = "--controllers=false"
	embeddedSocket = host.ControlPlaneDir + "/etcd/etcd.sock"
	// waitTimeout bounds a wait for an event. A test that passes never spends it.
	waitTimeout = 45 * time.Second
)

// cluster is a control plane on a private host.
type cluster struct {
	*host.ControlPlane
	h   *host.Host
	ctx context.Context
	// etcd is nil for the embedded one.
	etcd *host.Process
}

func start(h *host.Host, flags ...string) *cluster {
	h.T.Helper()
	return &cluster{ControlPlane: h.StartControlPlane(append([]string{apiAlone}, flags...)...), h: h, ctx: h.T.Context()}
}

func onEmbedded(t *testing.T, test func(*cluster), flags ...string) {
	host.On(t, "", func(h *host.Host) { test(start(h, flags...)) })
}

func onExternal(t *testing.T, test func(*cluster), flags ...string) {
	host.On(t, "", func(h *host.Host) {
		etcd := h.StartEtcd()
		c := start(h, append(flags, externalEtcd)...)
		c.etcd = etcd
		test(c)
	})
}

func onBoth(t *testing.T, test func(*cluster), flags ...string) {
	t.Parallel()
	t.Run("embedded", func(t *testing.T) { onEmbedded(t, test, flags...) })
	t.Run("external", func(t *testing.T) { onExternal(t, test, flags...) })
}

// store returns a client of the cluster's etcd.
func (c *cluster) store() *clientv3.Client {
	endpoint := host.EtcdURL
	if c.etcd == nil {
		endpoint = "unix://" + embeddedSocket
	}
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{endpoint}, Logger: zap.NewNop()})
	c.h.Must(err)
	c.h.T.Cleanup(func() { _ = client.Close() })
	return client
}

// storeContents returns every key and value in etcd.
func (c *cluster) storeContents() (contents string) {
	response, err := c.store().Get(c.ctx, "/", clientv3.WithPrefix())
	c.h.Must(err)
	for _, stored := range response.Kvs {
		contents += fmt.Sprintf("%s=%s\n", stored.Key, stored.Value)
	}
	return contents
}

func (c *cluster) pods() corev1.PodInterface { return c.Client.CoreV1().Pods("default") }

// ownConfigMaps leaves out the one that every namespace has.
func ownConfigMaps() metav1.ListOptions {
	return metav1.ListOptions{FieldSelector: "metadata.name!=kube-root-ca.crt"}
}

func (c *cluster) configMaps() corev1.ConfigMapInterface {
	return c.Client.CoreV1().ConfigMaps("default")
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

func newPod(name, node string) *v1.Pod {
	return &v1.Pod{ObjectMeta: named(name), Spec: v1.PodSpec{NodeName: node, Containers: []v1.Container{{Name: "main", Image: "example.test/app:1"}}}}
}

type creator[T any] interface {
	Create(context.Context, T, metav1.CreateOptions) (T, error)
}

func create[T any](c *cluster, in creator[T], object T) T {
	c.h.T.Helper()
	created, err := in.Create(c.ctx, object, metav1.CreateOptions{})
	c.h.Must(err)
	return created
}

func (c *cluster) pod(name string) *v1.Pod {
	c.h.T.Helper()
	pod, err := c.pods().Get(c.ctx, name, metav1.GetOptions{})
	c.h.Must(err)
	return pod
}

// errorOf drops the result of a call.
func errorOf[T any](_ T, err error) error { return err }

// fails requires an error of a class, with every part in its message.
func (c *cluster) fails(err error, class func(error) bool, parts ...string) {
	c.h.T.Helper()
	if err == nil || !class(err) {
		c.h.T.Errorf("got error %v, want another class, with %q", err, parts)
		return
	}
	c.h.Contains(err.Error(), parts...)
}

// kubectlFails requires kubectl to fail, and to print every part.
func (c *cluster) kubectlFails(input string, args []string, parts ...string) {
	c.h.T.Helper()
	output, err := c.TryKubectl(input, args...)
	if err == nil {
		c.h.T.Errorf("kubectl %v succeeded:\n%s", args, output)
	}
	c.h.Contains(output, parts...)
}

// refusedToRun requires berth-controlplane to exit with the code, and to print every part.
func refusedToRun(h *host.Host, code int, args []string, parts ...string) {
	h.T.Helper()
	process := h.Start(host.Program("berth-controlplane"), args...)
	host.Equal(h, fmt.Sprint("exit code of ", args), process.Wait(), code)
	h.Contains(process.Output(), parts...)
}

func (c *cluster) watch(from interface {
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}, options metav1.ListOptions) watch.Interface {
	c.h.T.Helper()
	watcher, err := from.Watch(c.ctx, options)
	c.h.Must(err)
	c.h.T.Cleanup(watcher.Stop)
	return watcher
}

// next returns a watch's next event, which has no type if the watch has ended.
func (c *cluster) next(watcher watch.Interface) watch.Event {
	c.h.T.Helper()
	select {
	case event := <-watcher.ResultChan():
		return event
	case <-time.After(waitTimeout):
		c.h.T.Fatal("the watch is silent")
		return watch.Event{}
	}
}

// expect requires a watch's next event.
func (c *cluster) expect(watcher watch.Interface, change watch.EventType, name string) {
	c.h.T.Helper()
	event := c.next(watcher)
	if object, ok := event.Object.(metav1.Object); !ok || event.Type != change || object.GetName() != name {
		c.h.T.Fatalf("got event %q of %v, want %s of %s", event.Type, event.Object, change, name)
	}
}

// expectEnd requires a watch to end without another object.
func (c *cluster) expectEnd(watcher watch.Interface) {
	c.h.T.Helper()
	if event := c.next(watcher); event.Type != "" && event.Type != watch.Error {
		c.h.T.Errorf("the watch went on with %s of %v", event.Type, event.Object)
	}
}

func (c *cluster) revision(resourceVersion string) int64 {
	revision, err := strconv.ParseInt(resourceVersion, 10, 64)
	c.h.Must(err)
	return revision
}

// laterThan is for Eventually, where the passing of a moment is what is tested.
func laterThan(moment time.Time) error {
	if !time.Now().After(moment) {
		return fmt.Errorf("it is not yet %s", moment)
	}
	return nil
}
