package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.uber.org/zap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/test/faults/history"
	"berth/test/framework/host"
)

// onThreeServers hands over a cluster that runs the residents and the Deployment. Every agent uses the first server, which leads.
func onThreeServers(t *testing.T, test func(*cluster)) {
	host.On(t, "", func(h *host.Host) {
		c := newCluster(h, 3, false)
		defer c.report(t.Name())
		c.pods = newPodTraffic(c, 1)
		c.pods.startResidents()
		c.pods.deploy()
		c.settle(c.pods.converged)
		host.Equal(h, "the first leader", c.leader().Name, c.servers[0].Name)
		test(c)
	})
}

func TestARolloutOutlivesTheLeaderAndTheAPIStaysLinearizable(t *testing.T) {
	onThreeServers(t, func(c *cluster) {
		h, first := c.h, c.servers[0]
		defer c.followAPI()()
		stopWriters := c.startWriters(1)
		defer stopWriters()
		h.Must(c.pods.tryRoll(h.T.Context()))
		h.Eventually(func() error { return host.Missing(c.record.storedRevisionsOfWeb(), "old and new") })

		fault := history.Fault{Kind: "SIGKILL leader and etcd's leader", Effects: history.Deafens, From: time.Now()}
		first.plane.Stop(syscall.SIGKILL)
		startEtcd := c.killEtcd([]*server{c.etcdLeader()})
		// An agent that starts now knows the other servers only from its disk.
		c.nodes[0].Agent.Crash(func() {})
		host.Equal(h, "the pods after the kill", c.record.storedRevisionsOfWeb(), "old and new")
		for _, node := range c.nodes {
			h.Eventually(func() error {
				return host.Missing(node.Agent.Output(), "moved to another server", "from="+first.apiAddress())
			})
		}
		moved := time.Now()
		c.settle(c.pods.converged)
		h.T.Logf("after the kill, the agents had moved in %s, and the rollout was complete in %s", moved.Sub(fault.From).Round(100*time.Millisecond), time.Since(fault.From).Round(100*time.Millisecond))
		host.Equal(h, "whether another server leads", c.leader() != first, true)
		doctor, _ := c.nodes[0].Try(host.Program("berth-agent"), "doctor")
		h.Contains(doctor, "knows node a", "is not ready: "+first.apiAddress())

		startEtcd()
		first.plane.Start()
		fault.To = time.Now()
		c.record.add(func(h *history.History) { h.Faults = append(h.Faults, fault) })
		c.settle(c.pods.converged)
		stopWriters()
		c.settle(func() []history.Breach { return history.CheckWatches(c.record.snapshot()) })
		record := c.record.snapshot()
		c.require(history.Check(record))
		duringOutage := slices.DeleteFunc(slices.Clone(record.Operations), func(op history.Operation) bool {
			return !op.Write || !op.Acknowledged || op.Call.Before(fault.From) || op.Return.After(fault.To)
		})
		host.Equal(h, "whether 30 writes were acknowledged without the first server", len(duringOutage) >= 30, true)
	})
}

// storedRevisionsOfWeb tells whether the Deployment has wanted pods from before its last change, from after it, or both.
func (r *record) storedRevisionsOfWeb() string {
	var old, rolled bool
	for _, pod := range r.storedPods() {
		if pod.Labels["app"] == webApp && pod.DeletionTimestamp == nil {
			old, rolled = old || pod.Annotations["rolled"] == "", rolled || pod.Annotations["rolled"] != ""
		}
	}
	if old && rolled {
		return "old and new"
	}
	return fmt.Sprint("old: ", old, ", new: ", rolled)
}

func TestRunningNodesFollowASnapshotThatIsRestoredUnderThreeServers(t *testing.T) {
	onThreeServers(t, func(c *cluster) {
		h, ctx := c.h, c.h.T.Context()
		visit := func(name string, node int, has traits) {
			h.Must(c.pods.create(ctx, assigned(newPod(h, visitor+name, has), c.nodes[node].Name)))
		}
		visit("revived", 0, traits{hostPort: 9000})
		visit("leaving", 1, traits{stubborn: true})
		c.settle(c.pods.converged)
		file := filepath.Join(h.Dir, "snapshot")
		c.servers[1].plane.Command("snapshot", "save", file)
		saved := c.podNames()

		h.Must(c.pods.remove(ctx, visitor+"revived", history.Delete))
		visit("forgotten", 0, traits{hostPort: 9000})
		h.Must(c.pods.tryRoll(ctx))
		c.settle(c.pods.converged)
		h.Must(c.pods.remove(ctx, visitor+"leaving", history.Delete))
		h.Evidence.Await(workloadName(visitor+"leaving", mainContainer) + " SIGTERM")

		c.record.stopFollowing()
		c.restoreEtcd(file)
		// A termination that has begun is not called off.
		h.Evidence.AwaitNth(workloadName(visitor+"leaving", mainContainer)+" start", 2)
		c.settle(c.pods.converged)
		host.Equal(h, "the pods", c.podNames(), saved)
		h.Evidence.Expect(1, workloadName(visitor+"forgotten", mainContainer)+".preStop start")
		h.Evidence.Expect(2, workloadName(visitor+"revived", mainContainer)+" start")

		h.Must(c.pods.tryRoll(ctx))
		c.settle(c.pods.converged)
		for _, node := range c.nodes {
			h.Evidence.Undisturbed(workloadName(resident+node.Name, mainContainer))
			h.Evidence.Undisturbed(workloadName(resident+"static-"+node.Name, mainContainer))
		}
	})
}

func TestASnapshotNeverComesFromAMemberThatIsCutOff(t *testing.T) {
	host.On(t, "", func(h *host.Host) {
		c := &cluster{h: h}
		c.addServers(3)
		c.startPlanes()
		lone, plane := c.etcdLeader(), c.servers[0].plane
		isolateMember(lone)
		h.Eventually(func() error {
			metrics, _ := lone.Get(etcdMetrics + "/metrics")
			return host.Missing(metrics, "\netcd_server_has_leader 0")
		})
		// The old leader may give up before the others miss it, and until then they send it their writes.
		c.awaitEtcd(slices.DeleteFunc(slices.Clone(c.servers), func(s *server) bool { return s == lone }))
		plane.Kubectl("create", "configmap", "written-after-the-cut")
		for i := range 6 {
			file := filepath.Join(h.Dir, fmt.Sprint("snapshot", i))
			plane.Command("snapshot", "save", file)
			host.Equal(h, "whether the snapshot has the write", strings.Contains(h.Read(file), "written-after-the-cut"), true)
		}
	})
}

func (c *cluster) podNames() string {
	list, err := c.client.CoreV1().Pods(metav1.NamespaceDefault).List(c.h.T.Context(), metav1.ListOptions{})
	c.h.Must(err)
	var names []string
	for _, pod := range list.Items {
		names = append(names, pod.Name)
	}
	return strings.Join(names, " ")
}

// restoreEtcd does on each member what the manual has etcdutl do. The control planes run on.
func (c *cluster) restoreEtcd(file string) {
	start := c.killEtcd(c.servers)
	for _, s := range c.servers {
		c.h.Must(os.RemoveAll(s.Path(host.EtcdDir + "/member")))
		c.h.Must(snapshot.NewV3(zap.NewNop()).Restore(snapshot.RestoreConfig{
			SnapshotPath: file, OutputDataDir: s.Path(host.EtcdDir), Name: s.Name, PeerURLs: []string{s.peerURL()},
			InitialCluster: c.listServers((*server).asMember), InitialClusterToken: "restored", RevisionBump: 1e9, MarkCompacted: true,
		}))
	}
	start()
}
