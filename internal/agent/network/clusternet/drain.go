package clusternet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/network/proxysync"
	"berth/internal/agent/network/services"
	"berth/internal/backoff"
)

// answerDrains also runs on a node that has no rules, so that the others do not wait for it.
func (m *Member) answerDrains(ctx context.Context, hasRules bool) {
	caughtUp := m.applied.Await
	if !hasRules {
		caughtUp = func(context.Context, uint64) error { return nil }
	}
	services.KeepUp(ctx, m.Log, "cannot answer other nodes, so their pods wait longer to stop; set another --drain-port on every node", func() error {
		conn, err := net.ListenUDP("udp4", &net.UDPAddr{Port: int(m.DrainPort)})
		if err != nil {
			return fmt.Errorf("opening the drain port: %w", err)
		}
		return proxysync.Serve(ctx, conn, caughtUp)
	})
}

// ListedUID is that by which Services list this node's pod of a name, or "".
func (m *Member) ListedUID(name types.NamespacedName) types.UID { return m.cache.UIDOf(name) }

// DrainLimit is how long Drain may take for a pod. It is 0 for one that backs no Service.
func (m *Member) DrainLimit(uid types.UID) time.Duration {
	if listed, _, _ := m.cache.Backing(uid); !listed {
		return 0
	}
	return m.DrainTimeout
}

// Drain returns once no node sends new connections to a pod that is deleted or no longer ready. When ctx ends first, it says who still may.
func (m *Member) Drain(ctx context.Context, uid types.UID) error {
	revision, err := services.AwaitUnrouted(ctx, m.cache, uid)
	if err != nil {
		return errors.New("the control plane has not taken the pod out of its Services")
	}
	peers := map[string]netip.AddrPort{}
	p, _ := m.now()
	for _, peer := range m.cache.Peers() {
		if address := drainAddress(peer, p.facts); peer.Name != m.Node && peer.Answers && address.IsValid() {
			peers[peer.Name] = netip.AddrPortFrom(address, m.DrainPort)
		}
	}
	silent := proxysync.Ask(ctx, peers, revision)
	if m.applied.Await(ctx, revision) != nil {
		silent = append(silent, m.Node)
	}
	if len(silent) > 0 {
		return fmt.Errorf("%d node(s) may still send it connections, such as %s; if they are up, open UDP port %d between the nodes",
			len(silent), strings.Join(silent[:min(len(silent), 3)], ", "), m.DrainPort)
	}
	// The end of ctx only shortens this.
	_ = backoff.Wait(ctx, services.InFlight)
	return nil
}
