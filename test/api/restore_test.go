package api

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.uber.org/zap"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"berth/test/framework/host"
)

// saveThenWrite saves a snapshot with the ConfigMap kept, and then writes others. It returns the version of the last.
func (c *cluster) saveThenWrite(others int) (file, lastVersion string) {
	c.h.T.Helper()
	file = filepath.Join(c.h.Dir, "snapshot")
	create(c, c.configMaps(), &v1.ConfigMap{ObjectMeta: named("kept")})
	c.h.Contains(c.Command("snapshot", "save", file), "holds the cluster's keys")
	for i := range others {
		lastVersion = create(c, c.configMaps(), &v1.ConfigMap{ObjectMeta: named(fmt.Sprint("lost-", i))}).ResourceVersion
	}
	return file, lastVersion
}

// expectRestored requires the snapshot's contents, under versions that no client has seen before.
func (c *cluster) expectRestored(lastVersion string) {
	c.h.T.Helper()
	var list *v1.ConfigMapList
	c.h.Eventually(func() (err error) {
		// Version 0 is answered from the cache.
		list, err = c.configMaps().List(c.ctx, metav1.ListOptions{ResourceVersion: "0"})
		if err == nil && (len(list.Items) != 1 || list.Items[0].Name != "kept") {
			return fmt.Errorf("the cache has %d ConfigMaps", len(list.Items))
		}
		return err
	})
	host.Equal(c.h, "whether the revision has risen", c.revision(list.ResourceVersion) > c.revision(lastVersion), true)
	c.expectExpired(lastVersion)
	watcher := c.watch(c.configMaps(), metav1.ListOptions{ResourceVersion: list.ResourceVersion})
	create(c, c.configMaps(), &v1.ConfigMap{ObjectMeta: named("new")})
	c.expect(watcher, watch.Added, "new")
}

func TestASnapshotIsRestoredInPlace(t *testing.T) {
	onEmbedded(t, func(c *cluster) {
		h := c.h
		file, lastVersion := c.saveThenWrite(3)
		host.Equal(h, "mode", h.Run("stat", "-c", "%a", file), "600")
		restore := []string{"snapshot", "restore", file}
		refusedToRun(h, 1, restore, "already uses", "stop it first")
		refusedToRun(h, 1, words("snapshot save /missing/file"), "/missing/file")
		refusedToRun(h, 1, []string{"snapshot", "save", h.Dir}, "no regular file")

		c.Restart(func() {
			refusedToRun(h, 1, []string{"snapshot", "save", file}, "needs a running server")
			h.Contains(c.Command(restore...), "The old store is in "+c.Dir+"/etcd.replaced-")
			h.Lacks(h.Run("ls", c.Dir), "keys.", ".new")
		})
		c.expectRestored(lastVersion)
	})
}

// restoreEtcd restores the external etcd as etcdutl does.
func (c *cluster) restoreEtcd(file string, bump uint64) {
	c.h.T.Helper()
	const peer = "http://localhost:2380"
	c.etcd.Stop(syscall.SIGKILL)
	c.h.Must(os.RemoveAll(host.EtcdDir))
	c.h.Must(snapshot.NewV3(zap.NewNop()).Restore(snapshot.RestoreConfig{
		SnapshotPath: file, OutputDataDir: host.EtcdDir, Name: "default", PeerURLs: []string{peer}, InitialCluster: "default=" + peer,
		InitialClusterToken: "etcd-cluster", RevisionBump: bump, MarkCompacted: bump > 0,
	}))
	c.etcd = c.h.StartEtcd()
}

func TestNoWatchOutlivesARestoreOfAnExternalEtcd(t *testing.T) {
	t.Parallel()
	for name, restore := range map[string]func(*cluster, string){
		"plain":                    func(c *cluster, file string) { c.restoreEtcd(file, 0) },
		"bumped":                   func(c *cluster, file string) { c.restoreEtcd(file, 1e9) },
		"while_the_server_is_down": func(c *cluster, file string) { c.Restart(func() { c.restoreEtcd(file, 0) }) },
	} {
		t.Run(name, func(t *testing.T) {
			onExternal(t, func(c *cluster) {
				file, lastVersion := c.saveThenWrite(20)
				watcher := c.watch(c.configMaps(), metav1.ListOptions{ResourceVersion: lastVersion})
				restore(c, file)
				c.expectEnd(watcher)
				c.expectRestored(lastVersion)
			})
		})
	}
}

func TestARestoreTooFarBackIsRefusedWithARemedy(t *testing.T) {
	onExternal(t, func(c *cluster) {
		file, _ := c.saveThenWrite(0)
		c.Restart(func() { c.restoreEtcd(file, 1e9) })
		c.restoreEtcd(file, 0)
		host.Equal(c.h, "exit code", c.Wait(), 1)
		c.h.Contains(c.Output(), "--bump-revision=1000001", "--mark-compacted")
	})
}
