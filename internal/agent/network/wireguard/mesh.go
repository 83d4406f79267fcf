package wireguard

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"github.com/vishvananda/netlink"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"berth/internal/agent/network/firewall"
	"berth/internal/agent/network/routes"
	"berth/internal/mailbox"
)

// checkEvery is how often the peers are looked at while all are heard.
const checkEvery = 30 * time.Second

// Mesh is the node's WireGuard link to all others.
type Mesh struct {
	keyPath string
	synced  mailbox.Signal

	guardMu sync.Mutex
	// guard is what was last written.
	guard firewall.Contents

	mu  sync.Mutex
	key wgtypes.Key
	// peers is nil while there is no link.
	peers    map[wgtypes.Key]peer
	searches map[wgtypes.Key]search
}

// New changes nothing on the node.
func New(keyPath string) *Mesh { return &Mesh{keyPath: keyPath, synced: mailbox.NewSignal()} }

// Guard is the part of Sync that must be done before a pod starts. Both ask for the layout when it is their turn,
// so that neither undoes the other's work with an older one.
func (m *Mesh) Guard(current func() Layout) error {
	_, err := m.writeGuard(current)
	return err
}

func (m *Mesh) writeGuard(current func() Layout) (plan, error) {
	m.guardMu.Lock()
	defer m.guardMu.Unlock()
	p := current().plan()
	wanted := p.guard()
	if wanted.Equal(m.guard) && wanted.Present() {
		return p, nil
	}
	m.guard = firewall.Contents{}
	if err := wanted.Write(); err != nil {
		return p, fmt.Errorf("cannot write the nftables table %s: %w", wanted.Table.Name, err)
	}
	m.guard = wanted
	return p, nil
}

// Outcome is what a Sync has come to.
type Outcome struct {
	Layout Layout
	// PublicKey is empty without a link.
	PublicKey string
	// Problem says why there can be no link. The node is then cut off from the others.
	Problem error
}

// Sync sets the guard, the link, its peers and the routes.
func (m *Mesh) Sync(current func() Layout) (outcome Outcome, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer m.synced.Notify()
	p, err := m.writeGuard(current)
	errs := []error{err}
	outcome.Layout = p.Layout
	var link netlink.Link
	var source netip.Addr
	if p.Self.Range.IsValid() {
		link, outcome.Problem = m.ensureLink(p)
	}
	m.peers = nil
	if link != nil {
		outcome.PublicKey = m.key.PublicKey().String()
		source, err = syncAddresses(link, p)
		m.peers = p.peers
		// The kernel takes no peer with the link's own key.
		delete(m.peers, m.key.PublicKey())
		errs = append(errs, err)
	}
	// The rules come before the peers, whose first handshake must not be led into the link.
	errs = append(errs, syncRules(p.rules()), syncRoutes(p.routes(link, source)), m.syncPeers())
	return outcome, errors.Join(errs...)
}

// syncPeers must be called with the mutex held.
func (m *Mesh) syncPeers() error {
	if m.peers == nil {
		m.searches = nil
		return nil
	}
	device, err := readDevice()
	if err != nil {
		return err
	}
	var changes []wgtypes.PeerConfig
	changes, m.searches = peerChanges(m.peers, device.Peers, m.searches, time.Now())
	if len(changes) == 0 {
		return nil
	}
	return configure(wgtypes.Config{Peers: changes})
}

// FindPeers tries the endpoints of each silent peer in turn, until ctx ends or it fails.
func (m *Mesh) FindPeers(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-m.synced:
		case <-time.After(m.untilNextTry()):
			m.mu.Lock()
			err := m.syncPeers()
			m.mu.Unlock()
			if err != nil {
				return err
			}
		}
	}
}

func (m *Mesh) untilNextTry() time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	wait := checkEvery
	for _, search := range m.searches {
		if !search.tried.IsZero() {
			wait = min(wait, time.Until(search.tried.Add(tryFor)))
		}
	}
	// Searches that began apart share their looks at the kernel.
	return max(wait, time.Second)
}

// Remove takes away all that this or an earlier Mesh has made, and the key. The guard goes last.
func (m *Mesh) Remove() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.key, m.peers, m.searches = wgtypes.Key{}, nil, nil
	_, noGuard := guardTable().Comments(clearChain)
	_, hasKey, damaged := keyFile(m.keyPath).Load()
	// An error means that the kernel has no routing rules at all.
	rules, _ := ownRules()
	if !HasLink() && noGuard != nil && !hasKey && damaged == nil && len(rules) == 0 {
		return nil
	}
	// Once the routes are gone, the rules lead nowhere, and can go in any order.
	return errors.Join(syncRoutes(nil), syncRules(nil), routes.RemoveLink(LinkName), keyFile(m.keyPath).Remove(), guardTable().Remove())
}
