package api

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.uber.org/zap"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/test/framework/host"
)

const etcdQuota = "--quota-backend-bytes=10485760"

func bulky(name string) *v1.ConfigMap {
	return &v1.ConfigMap{ObjectMeta: named(name), Data: map[string]string{"data": strings.Repeat("x", 20<<10)}}
}

func (c *cluster) awaitFull() {
	c.h.T.Helper()
	c.h.Eventually(func() error {
		output, _ := c.TryKubectl("", words("get --raw /readyz")...)
		return host.Missing(output, "[-]etcd-space failed")
	})
}

// restartFull does not wait for a readiness that cannot come.
func (c *cluster) restartFull() {
	c.h.T.Helper()
	c.Stop(syscall.SIGTERM)
	c.Process = c.h.Start(host.Program("berth-controlplane"), c.Flags...)
	c.awaitFull()
}

func (c *cluster) expectRecovery() {
	c.h.T.Helper()
	c.h.Eventually(func() error { return errorOf(c.configMaps().Create(c.ctx, bulky("after"), metav1.CreateOptions{})) })
	c.AwaitKubectl("get --raw /readyz", "ok")
}

func fillsAndRecovers(c *cluster) {
	h, bulk := c.h, c.Client.CoreV1().ConfigMaps("bulk")
	c.Kubectl(words("create namespace bulk")...)
	c.Kubectl(words("create deployment web --image=app:1")...)
	c.AwaitKubectl("get pods -o name", "pod/web-")
	held := newPod("held", "a")
	held.Finalizers = []string{"example.test/hold"}
	create(c, c.pods(), held)
	small := create(c, c.configMaps(), &v1.ConfigMap{ObjectMeta: named("small")})
	// The pace of the polls lets an external etcd, which tells its size every 100 ms, keep up.
	written := 0
	h.Eventually(func() (err error) {
		for i := 0; i < 10 && err == nil; i++ {
			written++
			_, err = bulk.Create(c.ctx, bulky(fmt.Sprint("bulk-", written)), metav1.CreateOptions{})
		}
		return host.Missing(fmt.Sprint(err), "the store is full")
	})
	// At the very limit, dropping the history may be enough.
	store := c.store()
	for i := range 30 {
		h.Must(errorOf(store.Put(c.ctx, fmt.Sprint("/other/", i), strings.Repeat("x", 20<<10))))
	}
	c.restartFull()
	h.Contains(c.Output(), "the store is full")
	host.Equal(h, "liveness", c.Kubectl("get", "--raw", "/livez"), "ok")
	c.kubectlFails("", words("create configmap new"), "the store is full", "delete")
	small.Data = bulky("").Data
	h.Contains(fmt.Sprint(errorOf(c.configMaps().Update(c.ctx, small, metav1.UpdateOptions{}))), "the store is full")

	c.Kubectl(words("delete pod held --wait=false")...)
	host.Equal(h, "the grace period", *c.pod("held").DeletionGracePeriodSeconds, 30)
	c.Kubectl("patch", "pod", "held", "--subresource=status", "-p", `{"status":{"phase":"Failed"}}`)
	c.Kubectl("patch", "pod", "held", "-p", `{"metadata":{"finalizers":null}}`)
	c.Kubectl(words("delete pod held --force")...)
	c.Kubectl(words("delete deployment web --cascade=foreground")...)
	host.Equal(h, "the pods", c.Kubectl(words("get pods -o name")...), "")
	c.awaitFull()
	c.Kubectl(words("delete namespace bulk")...)
	c.expectRecovery()
}

func TestAFullStoreSaysSoTakesDeletesAndRecovers(t *testing.T) {
	t.Parallel()
	const leading, patient = "--controllers", "--node-monitor-grace-period=1h"
	t.Run("embedded", func(t *testing.T) { onEmbedded(t, fillsAndRecovers, leading, patient, "--etcd-quota=4Mi") })
	t.Run("external", func(t *testing.T) {
		host.On(t, "", func(h *host.Host) {
			etcd := h.StartEtcd(etcdQuota)
			c := start(h, externalEtcd, leading, patient)
			c.etcd = etcd
			fillsAndRecovers(c)
		})
	})
}

// A lowered quota takes etcd past the space that the server leaves for deletes.
func TestAnEtcdThatHasRaisedItsAlarmRecovers(t *testing.T) {
	host.On(t, "", func(h *host.Host) {
		etcd := h.StartEtcd(etcdQuota)
		c := start(h, externalEtcd)
		c.etcd = etcd
		create(c, c.pods(), newPod("forced", "a"))
		for i := range 300 {
			create(c, c.configMaps(), bulky(fmt.Sprint("bulk-", i)))
		}
		c.Stop(syscall.SIGTERM)
		etcd.Stop(syscall.SIGTERM)
		h.StartEtcd("--quota-backend-bytes=4194304")
		c.fails(errorOf(c.store().Put(c.ctx, "/other", "x")), func(err error) bool { return errors.Is(err, rpctypes.ErrNoSpace) })
		c.restartFull()
		c.kubectlFails("", words("label pod forced a=b"), "the store is full")
		c.Kubectl(words("delete pod forced --force")...)
		h.Must(c.configMaps().DeleteCollection(c.ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
		c.expectRecovery()
	})
}

func TestARestoredStoreIsRidOfItsSnapshotsAlarm(t *testing.T) {
	host.On(t, "", func(h *host.Host) {
		etcd, file := h.StartEtcd(), h.Dir+"/snapshot"
		c := start(h, externalEtcd)
		c.etcd = etcd
		c.Stop(syscall.SIGTERM)
		store := c.store()
		h.Must(errorOf(etcdserverpb.NewMaintenanceClient(store.ActiveConnection()).Alarm(c.ctx, &etcdserverpb.AlarmRequest{
			Action: etcdserverpb.AlarmRequest_ACTIVATE, Alarm: etcdserverpb.AlarmType_NOSPACE, MemberID: 1,
		})))
		h.Must(errorOf(snapshot.NewV3(zap.NewNop()).Save(c.ctx, clientv3.Config{Endpoints: []string{host.EtcdURL}}, file)))
		h.Shell(`mkdir "$2"; cp -a "$1/keys" "$2"`, c.Dir, secondDir)
		h.Run(host.Program("berth-controlplane"), "snapshot", "restore", file, "--data-dir="+secondDir)
		c.ControlPlane = h.StartControlPlaneIn(secondDir)
		c.expectRecovery()
	})
}
