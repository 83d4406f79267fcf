package api

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"berth/internal/trust"
	"berth/test/framework/host"
)

const (
	secondDir = "/var/lib/second"
	termKey   = "/berth/term"
)

func (c *cluster) startSecond(flags ...string) *host.ControlPlane {
	c.h.Shell(`mkdir -p -m 700 "$2"; rm -rf "$2/keys"; cp -a "$1/keys" "$2"`, c.Dir, secondDir)
	return c.h.StartControlPlaneIn(secondDir, append(flags, externalEtcd, "--listen=127.0.0.1:6444")...)
}

func TestASecondServerNeedsTheKeysAndIsNamedInTheJoinCommand(t *testing.T) {
	onExternal(t, func(c *cluster) {
		h := c.h
		refusedToRun(h, 1, []string{externalEtcd, "--listen=127.0.0.1:6444", "--data-dir=" + secondDir}, "another CA", secondDir+"/keys")
		h.Lacks(c.Command("token", "create"), ":6444")
		second := c.startSecond("--cluster-cidr=10.88.0.0/14")
		h.Contains(second.Output(), "another server has other ranges")

		join := c.JoinArgs("")
		host.Equal(h, "the servers", strings.Join(join[1:3], " "), "https://127.0.0.1:6443 https://127.0.0.1:6444")
		h.Lacks(h.Run("curl", "-ksi", "https://127.0.0.1:6444/readyz"), "6443")
		c.Stop(syscall.SIGKILL)
		h.Contains(h.Run(host.Program("berth-agent"), join...), "has joined")
		h.Contains(h.Run("cat", host.RootDir+"/kubeconfig"), ":6444")
		h.Contains(h.Run("cat", host.RootDir+"/servers.json"), ":6443", ":6444")
	})
}

func TestTheNodesAreToldToEncryptWhileAnyServerHasTheSetting(t *testing.T) {
	onExternal(t, func(c *cluster) {
		h, network := c.h, func() string { return c.Kubectl("get", "--raw", trust.RangesPath) }
		second := c.startSecond("--wireguard")
		h.Contains(network(), `"wireGuard": true`, `"serverPort": 6443`, `"caller": "127.0.0.1"`)
		second.Stop(syscall.SIGTERM)
		h.Contains(network(), `"wireGuard": true`)
		c.startSecond()
		h.Lacks(network(), "wireGuard")
	})
}

// The fixtures of test/formats are from an embedded etcd, which has neither key.
func TestVersion1OfAnExternalEtcdsOwnKeysIsRead(t *testing.T) {
	onExternal(t, func(c *cluster) {
		h, store := c.h, c.store()
		authority, err := store.Get(c.ctx, "/berth/ca")
		h.Must(err)
		_, err = store.Put(c.ctx, "/berth/servers/127.0.0.1:6444", fmt.Sprintf(
			`{"url":"https://127.0.0.1:6444","seen":%q,"ranges":{"pods":"10.88.0.0/14","services":"10.96.0.0/16"}}`, time.Now().Format(time.RFC3339)))
		h.Must(err)
		c.Restart(func() {})
		h.Contains(c.Output(), "10.88.0.0/14")
		join := c.JoinArgs("")
		host.Equal(h, "the second server", join[2], "https://127.0.0.1:6444")
		host.Equal(h, "the CA's hash", string(authority.Kvs[0].Value), join[len(join)-1])
	})
}

func TestALeaderThatIsStoppedGivesUpItsLease(t *testing.T) {
	onExternal(t, func(c *cluster) {
		c.h.Eventually(func() error { return host.Missing(c.Output(), "leading:") })
		second := c.startSecond("--controllers=false")
		holder := words("get lease -n kube-system berth-controlplane -o jsonpath={.spec.holderIdentity}")
		c.h.Contains(second.Kubectl(holder...), "_")
		host.Equal(c.h, "exit code", c.Stop(syscall.SIGTERM), 0)
		host.Equal(c.h, "the holder", second.Kubectl(holder...), "")
	}, "--controllers")
}

func TestNoWriteOfALeaderLandsAfterItsTerm(t *testing.T) {
	onExternal(t, func(c *cluster) {
		h, store := c.h, c.store()
		h.Eventually(func() error { return host.Missing(c.Output(), "leading:") })
		pods, configMaps := c.watch(c.pods(), metav1.ListOptions{}), c.watch(c.configMaps(), ownConfigMaps())
		// A successor begins as the leader would see it on waking from a freeze: its Lease still seems good.
		usurped, err := store.Put(c.ctx, termKey, "successor")
		h.Must(err)
		terms := store.Watch(c.ctx, termKey, clientv3.WithRev(usurped.Header.Revision+1))

		// The controllers create a pod in the process, and delete a ConfigMap through the API.
		labels := map[string]string{"app": "web"}
		create(c, c.Client.AppsV1().ReplicaSets("default"), &appsv1.ReplicaSet{ObjectMeta: named("web"), Spec: appsv1.ReplicaSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: newPod("", "a").Spec},
		}})
		create(c, c.configMaps(), orphan("orphan"))
		c.expect(configMaps, watch.Added, "orphan")

		next := (<-terms).Events[0].Kv.ModRevision
		for _, event := range []watch.Event{c.next(pods), c.next(configMaps)} {
			written := c.revision(event.Object.(metav1.Object).GetResourceVersion())
			host.Equal(h, fmt.Sprintf("whether the %T was %s after revision %d", event.Object, event.Type, next), written > next, true)
		}
	}, "--controllers")
}

func TestATermThatEndsLeavesNoConnection(t *testing.T) {
	onExternal(t, func(c *cluster) {
		h, configMaps := c.h, c.watch(c.configMaps(), ownConfigMaps())
		// The controllers delete an orphan through the API, for which they need a connection.
		collect := func(name string) {
			create(c, c.configMaps(), orphan(name))
			c.expect(configMaps, watch.Added, name)
			c.expect(configMaps, watch.Deleted, name)
		}
		connections := func() int {
			return strings.Count(h.Run("ss", "-Htnp", "state", "established", "dport = :6443"), fmt.Sprintf("pid=%d,", c.PID()))
		}
		collect("first")
		before := connections()
		host.Equal(h, "whether it has a connection to itself", before > 0, true)
		_, err := c.store().Put(c.ctx, termKey, "successor")
		h.Must(err)
		collect("second")
		h.Contains(c.Output(), "no longer leading")
		host.Equal(h, "its connections to itself", connections(), before)
	}, "--controllers")
}

func orphan(name string) *v1.ConfigMap {
	configMap := &v1.ConfigMap{ObjectMeta: named(name)}
	configMap.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: "gone", UID: "1"}}
	return configMap
}

func TestTheServiceKubernetesLeadsToTheServersThatRun(t *testing.T) {
	host.On(t, "", func(h *host.Host) {
		h.Shell(`ip address add 192.0.2.7/32 dev lo; ip address add 192.0.2.8/32 dev lo`)
		h.StartEtcd()
		first := h.StartControlPlane(externalEtcd, "--listen=192.0.2.7:6443")
		h.Shell(`mkdir -m 700 "$2"; cp -a "$1/keys" "$2"`, first.Dir, secondDir)
		second := h.StartControlPlaneIn(secondDir, apiAlone, externalEtcd, "--listen=192.0.2.8:6443")
		const endpoints = "get endpointslice kubernetes -o jsonpath=<{.endpoints[*].addresses[0]}>"
		first.AwaitKubectl(endpoints, "<192.0.2.7 192.0.2.8>")
		second.Stop(syscall.SIGKILL)
		first.AwaitKubectl(endpoints, "<192.0.2.7>")
	})
}
