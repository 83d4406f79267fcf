package api

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.uber.org/zap"
	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
)

const configFile = "/etc/berth/controlplane.yaml"

// reinstall leaves the server running on a new folder, with keys and a store of its own.
func (c *cluster) reinstall() {
	c.Restart(func() {
		c.h.Must(os.RemoveAll(c.Dir))
		c.h.Write(configFile, "# As the package has it.\n")
	})
}

// saveWithEtcdsTools returns a plain snapshot, as the first release saved too.
func (c *cluster) saveWithEtcdsTools(endpoint, name string) string {
	file := filepath.Join(c.h.Dir, name)
	c.h.Must(errorOf(snapshot.NewV3(zap.NewNop()).Save(c.ctx, clientv3.Config{Endpoints: []string{endpoint}}, file)))
	return file
}

func TestOneFileRestoresAClusterOnANewMachine(t *testing.T) {
	onEmbedded(t, func(c *cluster) {
		h := c.h
		c.Restart(func() { h.Write(configFile, "tlsSan: &names [api.example.test]\ndata-dir: "+c.Dir+"\n") })
		c.Kubectl(words("create secret generic db --from-literal=password=abc")...)
		node := c.join("a", newKey(h))
		file := h.Dir + "/backup.db"
		c.Command("snapshot", "save", file)

		c.Flags = []string{apiAlone}
		c.reinstall()
		c.Restart(func() {
			h.Contains(c.Command("snapshot", "restore", file), "etcd.replaced-", "keys.replaced-", configFile)
		})
		host.Equal(h, "password", c.field("secret/db", ".data.password"), "YWJj")
		host.Equal(h, "podCIDR", create(c, node.CoreV1().Nodes(), &v1.Node{ObjectMeta: named("a")}).Spec.PodCIDR, "10.20.0.0/24")
		h.Must(errorOf(c.chain("api.example.test")))
		h.Lacks(h.Read(configFile), "data-dir")

		// Settings that the new machine has stay as they are.
		h.Write(configFile, "log-level: warn\n")
		h.Contains(h.Run(host.Program("berth-controlplane"), "snapshot", "restore", file, "--data-dir="+secondDir), "not applied", "api.example.test")
		host.Equal(h, "the configuration", h.Read(configFile), "log-level: warn\n")
	}, "--cluster-cidr=10.20.0.0/16")
}

func TestARefusedRestoreChangesNothing(t *testing.T) {
	onEmbedded(t, func(c *cluster) {
		h, whole, keyless := c.h, c.h.Dir+"/whole", c.h.Dir+"/keyless"
		c.Kubectl(words("create secret generic db --from-literal=password=abc")...)
		c.Command("snapshot", "save", whole)
		plain := c.saveWithEtcdsTools("unix://"+embeddedSocket, "plain")
		h.StartEtcd()
		foreign := c.saveWithEtcdsTools(host.EtcdURL, "foreign")
		refusals := map[string]string{h.Dir: "no regular file", h.Dir + "/missing": "no such file", foreign: "no cluster of Berth's"}
		content := h.Read(whole)
		for name, bad := range map[string]struct{ content, want string }{
			"empty": {"", "no snapshot"}, "text": {"text\n", "no snapshot"},
			"flipped": {content[:9000] + string([]byte{^content[9000]}) + content[9001:], "damaged"}, "longer": {content + "\n", "damaged"},
		} {
			h.Write(h.Dir+"/"+name, bad.content)
			refusals[h.Dir+"/"+name] = bad.want
		}
		for _, length := range []int{32, 4096, 8192, 8192 + 32, 12288, len(content) / 2, len(content) - 32, len(content) - 1} {
			h.Write(fmt.Sprint(whole, length), content[:length])
			refusals[fmt.Sprint(whole, length)] = "cut short"
		}
		refuses := func(file, want string) {
			h.T.Helper()
			const listing = `cd "$1"; find . | sort; find . -type f -exec sha256sum {} + | sort`
			before := h.Shell(listing, c.Dir)
			refusedToRun(h, 1, []string{"snapshot", "restore", file}, file, want)
			host.Equal(h, "the data folder after "+file, h.Shell(listing, c.Dir), before)
		}
		c.Restart(func() {
			for file, want := range refusals {
				refuses(file, want)
			}
		})

		h.Contains(c.Command("snapshot", "save", "--without-keys", keyless), c.Dir+"/keys")
		h.Contains(content, "secrets.key")
		h.Lacks(h.Read(keyless), "secrets.key", "ca.key")
		h.Run("cp", "-a", c.Dir+"/keys", h.Dir)
		c.reinstall()
		c.Restart(func() {
			refuses(keyless, "another cluster's")
			refuses(plain, "another cluster's")
			h.Must(os.RemoveAll(c.Dir + "/keys"))
			refuses(plain, "holds no keys")
			h.Run("cp", "-a", h.Dir+"/keys", c.Dir)
			c.Command("snapshot", "restore", keyless)
			c.Command("snapshot", "restore", plain)
		})
		host.Equal(h, "password", c.field("secret/db", ".data.password"), "YWJj")

		h.Shell(`mkdir /var/lib/small; mount -t tmpfs -o size=1m,mode=700 tmpfs /var/lib/small`)
		refusedToRun(h, 1, []string{"snapshot", "restore", whole, "--data-dir=/var/lib/small"}, "nothing has changed", "are free")
	})
}

func TestABackupMovesAClusterToAnExternalEtcd(t *testing.T) {
	onEmbedded(t, func(c *cluster) {
		h, file := c.h, c.h.Dir+"/backup.db"
		c.Kubectl(words("create secret generic db --from-literal=password=abc")...)
		c.Command("snapshot", "save", file)
		h.Must(errorOf(snapshot.NewV3(zap.NewNop()).Status(file)))
		c.etcd = h.StartEtcd()
		c.restoreEtcd(file, 1e9)
		c.reinstall()
		c.Restart(func() {
			c.Command("snapshot", "restore", "--keys-only", file)
			// An empty store with the cluster's keys would have every node stop its pods.
			refusedToRun(h, 1, nil, "belongs to an external etcd")
			refusedToRun(h, 1, []string{"snapshot", "restore", file}, "--keys-only")
			c.Flags = append(c.Flags, externalEtcd)
		})
		host.Equal(h, "password", c.field("secret/db", ".data.password"), "YWJj")
		c.Command("snapshot", "save", "--without-keys", file)
		h.Lacks(h.Read(file), "secrets.key")
	})
}

func TestARotationKeepsEachClustersBackupsAndSparesTheDisk(t *testing.T) {
	onEmbedded(t, func(c *cluster) {
		const folder = "/var/lib/backups"
		h := c.h
		h.Shell(`mkdir "$1"; mount -t tmpfs -o size=8m tmpfs "$1"; touch "$1/mine.db" "$1/..draft-1"`, folder)
		rotate := func() string { return c.Command("snapshot", "rotate", "--keep=2", folder) }
		listing := func() []string { return strings.Fields(h.Run("ls", "-A", folder)) }
		save := func() string { return filepath.Base(strings.TrimSuffix(strings.Fields(rotate())[1], ".")) }
		expect := func(names ...string) {
			h.T.Helper()
			host.Equal(h, "the backups", fmt.Sprint(listing()), fmt.Sprint(slices.Sorted(slices.Values(append(names, "mine.db")))))
		}
		h.Contains(rotate(), "empty")
		expect()
		c.Kubectl(words("create configmap first")...)
		_, second, third := save(), save(), save()
		expect(second, third)
		c.Kubectl(words("delete configmap first")...)
		h.Contains(rotate(), "empty")

		// A new store is another cluster, also with the same keys.
		c.Stop(syscall.SIGTERM)
		h.Shell(`rm -r "$1/etcd" "$1/revision.json"`, c.Dir)
		c.Start()
		c.Kubectl(words("create configmap other")...)
		_, fifth, sixth := save(), save(), save()
		expect(second, third, fifth, sixth)

		for i := range 100 {
			create(c, c.configMaps(), bulky(fmt.Sprint("bulk-", i)))
		}
		refusedToRun(h, 1, []string{"snapshot", "rotate", folder}, "no backup was saved", "MiB that are free")
		expect(second, third, fifth, sixth)
		refusedToRun(h, 2, []string{"snapshot", "rotate", "--keep=0", folder}, "at least 1")
	})
}
