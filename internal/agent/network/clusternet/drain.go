package clusternet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/network/proxysync"
	"berth/internal/backoff"
)

// inFlight lets a connection that was sent to the pod at the last moment deliver its request. Many servers drop one that comes after their signal.
const inFlight = 200 * time.Millisecond

// revisionGate is the revision of the EndpointSlices that the node's rules have reached.
type revisionGate struct {
	mu       sync.Mutex
	revision uint64
	moved    chan struct{}
}

func (g *revisionGate) set(revision uint64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.revision = revision
	if g.moved != nil {
		close(g.moved)
		g.moved = nil
	}
}

func (g *revisionGate) await(ctx context.Context, revision uint64) error {
	for {
		g.mu.Lock()
		if g.moved == nil {
			g.moved = make(chan struct{})
		}
		reached, moved := g.revision >= revision, g.moved
		g.mu.Unlock()
		if reached {
			return nil
		}
		select {
		case <-moved:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// answerDrains also runs on a node that has no rules, so that the others do not wait for it.
func (m *Member) answerDrains(ctx context.Context, hasRules bool) {
	caughtUp := m.applied.await
	if !hasRules {
		caughtUp = func(context.Context, uint64) error { return nil }
	}
	m.keepUp(ctx, "cannot answer other nodes, so their pods wait longer to stop; set another --drain-port on every node", func() error {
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
	var revision uint64
	for routed := true; routed; {
		moved := m.cache.Moved()
		_, routed, revision = m.cache.Backing(uid)
		if routed {
			select {
			case <-moved:
			case <-ctx.Done():
				return errors.New("the control plane has not taken the pod out of its Services")
			}
		}
	}
	peers := map[string]netip.AddrPort{}
	for _, peer := range m.cache.Peers() {
		if peer.Name != m.Node && peer.Answers && peer.Address.IsValid() {
			peers[peer.Name] = netip.AddrPortFrom(peer.Address, m.DrainPort)
		}
	}
	silent := proxysync.Ask(ctx, peers, revision)
	if m.applied.await(ctx, revision) != nil {
		silent = append(silent, m.Node)
	}
	if len(silent) > 0 {
		return fmt.Errorf("%d node(s) may still send it connections, such as %s; if they are up, open UDP port %d between the nodes",
			len(silent), strings.Join(silent[:min(len(silent), 3)], ", "), m.DrainPort)
	}
	// The end of ctx only shortens this.
	_ = backoff.Wait(ctx, inFlight)
	return nil
}
