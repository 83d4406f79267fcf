package faults

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/kubernetes"

	"berth/test/faults/history"
	"berth/test/framework/host"
)

const (
	// timeToConverge bounds each wait for the cluster to come to rest.
	timeToConverge = 60 * time.Second
	// dockerNode is b's place among the nodes.
	dockerNode = 1
	// requestTimeout keeps the traffic going through an outage.
	requestTimeout = 2 * time.Second
)

// cluster has a and c on containerd, b on Docker, and c behind a router. Each server is one more machine.
type cluster struct {
	h       *host.Host
	nodes   []*host.Node
	servers []*server
	client  *kubernetes.Clientset
	record  *record
	pods    *podTraffic
	carried *carriedTraffic

	// racedShims are those whose task both ctr and the agent may have deleted at once, after which containerd can leave one idle.
	racedShims []string
	// caughtByKill are the containers of which there was a trace while a daemon of Docker lay killed.
	caughtByKill []string
	// excused is what the last census has left out as the runtimes' own leftovers.
	excused []string

	underFaults time.Duration
	breaches    []history.Breach
}

func newCluster(h *host.Host, servers int, wrongClock bool) *cluster {
	h.Terse = true
	c := &cluster{h: h, nodes: []*host.Node{h.AddNode("a", host.Containerd), h.AddNode("b", host.Docker), h.AddDistantNode("c", host.Containerd)}}
	c.addServers(servers)
	c.record = newRecord(h, c.servers)
	c.startPlanes()
	for _, node := range c.nodes {
		mountDisk(node.Host, host.RootDir, "/var/lib/cni")
		if wrongClock {
			node.AgentProgram = "berth-agent-wrongclock"
			setClock(node, 0)
		}
		node.InstallRelease()
		node.Agent = node.StartAgent("--profiling", "--node-status-update-frequency=2s", "--sync-frequency=10s", "--backoff-start=500ms", "--backoff-max=2s")
	}
	return c
}

// settle waits until a check finds nothing.
func (c *cluster) settle(check func() []history.Breach) {
	c.h.T.Helper()
	ticker := time.NewTicker(250 * time.Millisecond)
	defer ticker.Stop()
	for began := time.Now(); ; <-ticker.C {
		if found := check(); len(found) == 0 || time.Since(began) > timeToConverge {
			c.require(found)
			return
		}
	}
}

// require ends the run on a breach, with those of the other promises, which may explain it.
func (c *cluster) require(found []history.Breach) {
	c.h.T.Helper()
	if len(found) == 0 {
		return
	}
	for _, b := range append(found, history.Check(c.record.snapshot())...) {
		if !slices.Contains(c.breaches, b) {
			c.breaches = append(c.breaches, b)
			c.h.T.Error(b)
		}
	}
	c.h.T.FailNow()
}

// repeat runs each step at its pace, in a goroutine of its own, until stop.
func (c *cluster) repeat(pace time.Duration, steps ...func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(c.h.T.Context())
	var running sync.WaitGroup
	for _, step := range steps {
		running.Go(func() {
			for ticks := time.Tick(pace); ctx.Err() == nil; {
				step(ctx)
				select {
				case <-ticks:
				case <-ctx.Done():
				}
			}
		})
	}
	return func() {
		cancel()
		running.Wait()
	}
}

// request is not cancelled with the traffic, so that the outcome of its last step is known.
func request(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
}
