package controlplane

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"berth/controlplane/internal/apiserver"
	"berth/controlplane/internal/storage/datadir"
	"berth/controlplane/internal/storage/peers"
	"berth/internal/backoff"
	"berth/internal/mailbox"
	"berth/internal/netwatch"
)

const (
	// recallFor is how long after a change of address silent nodes are told of it, as one may have been switched off.
	recallFor   = 7 * 24 * time.Hour
	recallEvery = 15 * time.Second
	// recallTimeout lets a node try both its old server and the new.
	recallTimeout = 10 * time.Second
	recallsAtOnce = 32
	// recallRounds go to all nodes, as it takes a while until one is known to be silent. Later ones go only to those.
	recallRounds = 3
)

// followAddress keeps the server's advertised address current, and after a change tells the nodes, which know only the old one.
func (p process) followAddress(ctx context.Context, api *apiserver.Server, others *peers.Peers) {
	events := mailbox.NewSignal()
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { netwatch.Follow(ctx, events) })
	file := datadir.Dir(p.DataDir).Address()
	// Without the file, a change while the server was down goes unnoticed.
	last, _, _ := file.Load()
	rounds := recallRounds
	var next <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-events:
		case <-next:
		}
		others.Endpoints().SetOwn(p.addresses.ForPods(ctx), p.addresses.ForServers())
		url, onNetwork := p.addresses.OnNetwork()
		if onNetwork {
			others.SetURL(url)
		}
		if onNetwork && url != last.URL {
			if last.URL != "" {
				p.Log.Info("the server has a new address, and tells the nodes", "from", last.URL, "to", url)
				// The line is only for systemctl status.
				_, _ = daemon.SdNotify(false, "STATUS=Serving at "+url)
				last.Changed, rounds = time.Now(), 0
			}
			last.URL = url
			if err := file.Save(last); err != nil {
				p.Log.Warn("cannot store the server's address", "error", err)
			}
		}
		if time.Since(last.Changed) < recallFor {
			rounds++
			p.recallNodes(ctx, api, others, rounds <= recallRounds)
			next = time.After(backoff.Policy{Start: time.Second, Max: recallEvery}.Delay(rounds))
		}
	}
}

func (p process) recallNodes(ctx context.Context, api *apiserver.Server, others *peers.Peers, all bool) {
	core, err := corev1.NewForConfig(api.LocalClient())
	if err != nil {
		return
	}
	// A failure is made up for in the next round.
	nodes, err := core.Nodes().List(ctx, metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		return
	}
	// This server's own comes even with an error.
	urls, _ := others.URLs(ctx)
	var calls errgroup.Group
	calls.SetLimit(recallsAtOnce)
	for _, node := range nodes.Items {
		silent := slices.ContainsFunc(node.Status.Conditions, func(c v1.NodeCondition) bool { return c.Type == v1.NodeReady && c.Status == v1.ConditionUnknown })
		if !all && !silent || !strings.HasSuffix(node.Status.NodeInfo.KubeletVersion, "+berth") {
			continue
		}
		calls.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, recallTimeout)
			defer cancel()
			if err := api.Agents().Recall(ctx, node.Name, urls); err != nil {
				p.Log.Debug("a node has not taken the new address", "node", node.Name, "error", err)
			}
			return nil
		})
	}
	// No call returns an error.
	_ = calls.Wait()
}
