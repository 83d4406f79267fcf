package api

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"berth/internal/statefile/statefiletest"
	"berth/test/framework/host"
)

func TestMistakesOnTheCommandLineAreExplained(t *testing.T) {
	host.On(t, "", func(h *host.Host) {
		for line, want := range map[string]string{
			"--listen=6443":                 "HOST:PORT",
			"--data-dir=":                   "must name a folder",
			"--colour":                      "unknown flag",
			"--tls-san=https://a":           "--tls-san must be",
			"--advertise-address=a:6443":    "without a port",
			"--certificate-lifetime=1s":     "at least 3s",
			"--etcd-servers=127.0.0.1:2379": "must be URLs",
			"--etcd-servers=" + host.EtcdURL + ",https://[::1]:2379": "all https or all http",
			"--etcd-cafile=ca": "need --etcd-servers",
			"--etcd-servers=https://[::1]:2379 --etcd-certfile=c": "given together",
			"--etcd-compaction-interval=0":                        "must be positive",
			"--etcd-quota=8":                                      "from 4Mi",
			"--event-ttl=0":                                       "at least 1s",
			"--service-cluster-ip-range=10.96.0.1/16":             "IPv4 network",
			"--cluster-cidr=10.0.0.0/8":                           "must not overlap",
			"--node-cidr-mask-size=31":                            "to 30",
			"--node-cidr-mask-size=8 --cluster-cidr=10.58.0.0/15": "from 15",
			"--service-node-port-range=0-5":                       "range of ports",
			"--logging-format=xml":                                "text or json",
			"--data-dir=x token list":                             "a command comes before its flags",
			"token":                                               "token is a group of commands",
			"token delete":                                        "ID is missing",
			"snapshot save a b":                                   `unexpected argument "b"`,
		} {
			refusedToRun(h, 2, words(line), want, "--help")
		}
		refusedToRun(h, 1, words("token create"), "--data-dir of a running server")
		h.Lacks(h.Run("ls", "/var/lib"), "berth")
		h.Contains(h.Run(host.Program("berth-controlplane"), "--help"), "token create", "--etcd-servers")
	})
}

func TestADataFolderIsGuarded(t *testing.T) {
	onEmbedded(t, func(c *cluster) {
		h := c.h
		refusedToRun(h, 1, words("--listen=127.0.0.1:6444"), "another berth-controlplane already uses "+c.Dir)
		refusedToRun(h, 1, words("--data-dir=/var/lib/second"), "address already in use", "--listen")
		h.Shell(`mkdir -m 777 /var/lib/open; mkdir /var/lib/theirs /var/lib/used; chown 65534 /var/lib/theirs; touch /var/lib/used/notes`)
		refusedToRun(h, 1, words("--data-dir=/var/lib/open"), "every user can write")
		refusedToRun(h, 1, words("--data-dir=/var/lib/theirs"), "belongs to user 65534")
		refusedToRun(h, 1, words("--data-dir=/var/lib/used"), "holds notes but is no data folder")

		c.Restart(func() {
			refusedToRun(h, 1, []string{externalEtcd}, "belongs to an embedded etcd")
			h.Must(os.Rename(c.Dir+"/keys", c.Dir+"/moved"))
			refusedToRun(h, 1, nil, "copy "+c.Dir+"/keys back")
			h.Must(os.Rename(c.Dir+"/moved", c.Dir+"/keys"))
			h.Must(os.Rename(c.Dir+"/etcd", c.Dir+"/moved"))
			refusedToRun(h, 1, nil, "is gone; restore a snapshot")
			h.Must(os.Rename(c.Dir+"/moved", c.Dir+"/etcd"))
			format := h.Read(c.Dir + "/format.json")
			host.Equal(h, "format", statefiletest.Editable(format), `{"version":1,"data":{"layout":1,"store":"embedded"}}`)
			h.Write(c.Dir+"/format.json", strings.Replace(statefiletest.Editable(format), `"layout":1`, `"layout":2`, 1))
			refusedToRun(h, 1, nil, "has layout 2")
			h.Write(c.Dir+"/format.json", format)
		})
	})
}

func TestNoOtherUserReachesEtcdOrTheKeys(t *testing.T) {
	host.On(t, "", func(h *host.Host) {
		// The folder is open to all, and its path is too long for a socket.
		dir := "/var/lib/" + strings.Repeat("long ", 30) + "#1"
		h.Must(os.Mkdir(dir, 0o755))
		h.StartControlPlaneIn(dir)
		asNobody := func(test, path string) error {
			command := exec.Command("test", test, dir+"/"+path)
			command.Dir, command.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
			return command.Run()
		}
		h.Must(asNobody("-d", "etcd"))
		// Connecting to a socket takes the right to write it.
		for path, test := range map[string]string{"etcd/etcd.sock": "-w", "etcd/member/snap/db": "-r", "keys/ca.key": "-r", "keys/secrets.key": "-r", "admin.kubeconfig": "-r"} {
			h.Run("test", test, dir+"/"+path)
			if _, denied := errors.AsType[*exec.ExitError](asNobody(test, path)); !denied {
				h.T.Errorf("another user passes test %s on %s", test, path)
			}
		}
		listening := h.Run("ss", "--listening", "--tcp", "--udp", "--numeric", "--processes")
		host.Equal(h, "ports of the server in "+listening, strings.Count(listening, `"berth-control`), 1)
	})
}

func TestAStopEndsOpenWatchesCleanly(t *testing.T) {
	onBoth(t, func(c *cluster) {
		create(c, c.pods(), newPod("one", ""))
		watcher, kubectl := c.watch(c.configMaps(), ownConfigMaps()), c.StartKubectl("get", "pods", "-w")
		c.h.Eventually(func() error { return host.Missing(kubectl.Output(), "one") })
		create(c, c.pods(), newPod("watched", ""))
		c.h.Eventually(func() error { return host.Missing(kubectl.Output(), "watched") })
		host.Equal(c.h, "exit code", c.Stop(syscall.SIGTERM), 0)
		c.expectEnd(watcher)
		host.Equal(c.h, "exit code of kubectl", kubectl.Wait(), 0)
		c.h.Lacks(strings.ToLower(c.Output()), "error", "warn")
	})
}

// chain returns what the server shows a client that verifies it under the name.
func (c *cluster) chain(name string) ([]*x509.Certificate, error) {
	connection, err := tls.Dial("tcp", strings.TrimPrefix(host.ControlPlaneURL, "https://"), &tls.Config{RootCAs: c.roots(), ServerName: name})
	if err != nil {
		return nil, err
	}
	return connection.ConnectionState().PeerCertificates, connection.Close()
}

func (c *cluster) roots() *x509.CertPool {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(c.Config.CAData)
	return roots
}

func TestTheServersCertificatesRenewWithoutARestart(t *testing.T) {
	onEmbedded(t, func(c *cluster) {
		first, err := c.chain("api.example.test")
		c.h.Must(err)
		c.h.Write(c.h.Dir+"/copy", c.h.Read(c.Kubeconfig))
		c.h.Eventually(func() error { return laterThan(first[0].NotAfter) })
		for _, name := range words("api.example.test 192.0.2.9 berth.example.test test-host localhost") {
			c.h.Must(errorOf(c.chain(name)))
		}
		host.Equal(c.h, "whether another name is refused", errorOf(c.chain("other.example.test")) != nil, true)
		c.h.Eventually(func() error {
			output, _ := c.TryKubectl("", "--kubeconfig="+c.h.Dir+"/copy", "get", "--raw", "/version")
			return host.Missing(output, "You must be logged in")
		})
		c.h.Contains(c.Command("token", "create"), "join https://berth.example.test:6443 ")
	}, "--certificate-lifetime=3s", "--admin-certificate-lifetime=6s", "--tls-san=api.example.test,192.0.2.9", "--advertise-address=berth.example.test")
}
