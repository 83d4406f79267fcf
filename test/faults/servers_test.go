package faults

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"berth/test/framework/host"
)

const etcdMetrics = "http://127.0.0.1:2381"

// server is a machine with a control plane and a member of etcd.
type server struct {
	*host.Node
	etcd  *host.Process
	plane *host.ControlPlane
}

func (s *server) apiAddress() string { return s.IP + ":6443" }
func (s *server) clientURL() string  { return "http://" + s.IP + ":2379" }
func (s *server) peerURL() string    { return "http://" + s.IP + ":2380" }
func (s *server) asMember() string   { return s.Name + "=" + s.peerURL() }

// socketURL is the record's own way to etcd, which no partition cuts.
func (s *server) socketURL() string { return "unix://" + filepath.Join(s.Dir, "etcd.sock") }

func (s *server) stacks(ctx context.Context) ([]byte, error) {
	return s.plane.Client.RESTClient().Get().AbsPath("/debug/pprof/goroutine").Param("debug", "2").DoRaw(ctx)
}

func (c *cluster) listServers(describe func(*server) string) string {
	var all []string
	for _, s := range c.servers {
		all = append(all, describe(s))
	}
	return strings.Join(all, ",")
}

func (c *cluster) addServers(count int) {
	for i := range count {
		s := &server{Node: c.h.AddNode(fmt.Sprint("s", i+1), "")}
		mountDisk(s.Host, host.EtcdDir)
		c.servers = append(c.servers, s)
	}
	c.startEtcd(c.servers)
}

// startEtcd starts all before it waits, as a member is healthy only with a majority.
func (c *cluster) startEtcd(servers []*server) {
	for _, s := range servers {
		s.etcd = s.Start(host.Program("etcd"), "--name="+s.Name, "--data-dir="+host.EtcdDir, "--initial-cluster="+c.listServers((*server).asMember),
			"--listen-client-urls="+s.clientURL()+","+s.socketURL(), "--advertise-client-urls="+s.clientURL(), "--listen-metrics-urls="+etcdMetrics,
			"--listen-peer-urls="+s.peerURL(), "--initial-advertise-peer-urls="+s.peerURL(), "--heartbeat-interval=50", "--election-timeout=500", "--log-level=error")
	}
	c.awaitEtcd(servers)
}

// awaitEtcd returns when each of the members has had an answer from a leader that has a majority.
func (c *cluster) awaitEtcd(servers []*server) {
	for _, s := range servers {
		c.h.Eventually(func() error {
			_, err := s.Get(etcdMetrics + "/health")
			return err
		})
	}
}

// startPlanes follows docs/high-availability.md: each server after the first gets a copy of its keys.
func (c *cluster) startPlanes() {
	for i, s := range c.servers {
		dir := filepath.Join(s.Dir, "plane")
		if i > 0 {
			c.h.Shell(`mkdir -m 700 "$2"; cp -a "$1/keys" "$2"`, c.servers[0].plane.Dir, dir)
		}
		s.plane = s.StartControlPlaneIn(dir, "--listen="+s.apiAddress(), "--etcd-servers="+c.listServers((*server).clientURL), "--profiling",
			"--node-monitor-grace-period=12s", "--pod-eviction-timeout=10s", "--node-eviction-rate=10")
	}
	config := rest.CopyConfig(c.servers[0].plane.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return &inTurn{servers: c.servers, next: next} })
	c.client = kubernetes.NewForConfigOrDie(config)
}

// leader is the server whose controllers began last.
func (c *cluster) leader() *server {
	name, _, _ := strings.Cut(c.record.leader(), "_")
	return c.servers[max(0, slices.IndexFunc(c.servers, func(s *server) bool { return s.Name == name }))]
}

// etcdLeader returns any server during an election.
func (c *cluster) etcdLeader() *server {
	return c.servers[max(0, slices.IndexFunc(c.servers, func(s *server) bool {
		metrics, _ := s.Get(etcdMetrics + "/metrics")
		return strings.Contains(metrics, "\netcd_server_is_leader 1")
	}))]
}

// inTurn sends each request to the next server, so that the history shows it if they disagree. It passes over one that is not running.
type inTurn struct {
	servers []*server
	next    http.RoundTripper
	sent    atomic.Uint32
}

func (t *inTurn) RoundTrip(request *http.Request) (response *http.Response, err error) {
	first := int(t.sent.Add(1))
	for i := range t.servers {
		routed := request.Clone(request.Context())
		routed.URL.Host, routed.Host = t.servers[(first+i)%len(t.servers)].apiAddress(), ""
		if request.GetBody != nil {
			routed.Body, err = request.GetBody()
			if err != nil {
				return nil, err
			}
		}
		response, err = t.next.RoundTrip(routed)
		if failure, isNetwork := errors.AsType[*net.OpError](err); !isNetwork || failure.Op != "dial" {
			break
		}
	}
	return response, err
}
