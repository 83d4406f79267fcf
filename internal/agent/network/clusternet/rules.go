package clusternet

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/agent/network/clustercache"
	"berth/internal/agent/network/serviceproxy"
)

// rulesTimeout is more than the deadlines of one round of calls to the kernel.
const rulesTimeout = 5 * time.Minute

// table is the state of keepRules.
type table struct {
	*session
	changes *clustercache.Changes
	// current is nil while all must be written anew, and node and addresses are what it was written for.
	current   *serviceproxy.Proxy
	node      serviceproxy.Node
	addresses *sets.Set[netip.Addr]
	// listenersChanged is set until the rules have followed.
	listenersChanged bool
}

// keepRules brings the table in line with the cache after each change. Changes that come meanwhile go together.
func (s *session) keepRules(ctx context.Context) {
	loop := s.Loops.Add("Services", rulesTimeout)
	defer loop.Leave()
	rules := table{session: s, changes: s.cache.Track()}
	defer rules.changes.Stop()
	for failures, check := 0, false; ; {
		cacheMoved := s.cache.Moved()
		p, progressMoved := s.now()
		if check && !serviceproxy.Present() {
			rules.current = nil
		}
		wait, err := s.Resync, rules.sync(p)
		if _, harmless := errors.AsType[serviceproxy.FlowError](err); harmless {
			s.Log.Warn("a UDP client may go on sending to an endpoint that has gone", "error", err)
			err = nil
		}
		if s.Health(err) && err != nil {
			s.Log.Warn("Services do not work on this node", "error", err)
		}
		failures++
		if err == nil {
			failures = 0
		} else {
			rules.current = nil
			wait = retryPolicy().Delay(failures)
			cacheMoved = nil
		}
		check = false
		for alarm := time.After(wait); ; {
			select {
			case <-loop.Pings:
				continue
			case <-ctx.Done():
				return
			case <-cacheMoved:
			case <-progressMoved:
			case <-s.rewrite:
				rules.current = nil
			case <-s.relisten:
				rules.listenersChanged = true
			case <-s.recheck:
				check = true
			case <-alarm:
				check = true
			}
			break
		}
	}
}

func (t *table) sync(p progress) (err error) {
	if !p.services || !p.slices || !p.nodes {
		return nil
	}
	defer t.advance(func(p *progress) { p.programmed = true })
	// What the last run left in the kernel may be newer than what it stored.
	live := p.liveServices && p.liveSlices && p.liveNodes
	if t.current == nil && !live && serviceproxy.Present() {
		return nil
	}
	node := serviceproxy.Node{Name: t.Node, Pods: p.pods, Standalone: t.Standalone, DNS: t.NameServer(t.facts.Berth)}
	addresses := t.nodeAddresses.Load()
	anew := t.current == nil || node != t.node
	// A load balancer's address is served in another way if it is a node's.
	entries, revision := t.changes.Take(anew || addresses != t.addresses && !addresses.Equal(*t.addresses))
	t.node, t.addresses = node, addresses
	if anew {
		t.current, err = serviceproxy.Rewrite(node, func(address netip.Addr) bool { return t.addresses.Has(address) }, entries)
	} else {
		err = t.update(entries)
		if err != nil && !errors.As(err, new(serviceproxy.FlowError)) {
			// Somebody may have changed the table, which is no fault of the node's.
			t.Log.Info("writing all rules for Services anew, as a change did not fit the table", "error", err)
			t.current = nil
			return t.sync(p)
		}
	}
	if live && (err == nil || errors.As(err, new(serviceproxy.FlowError))) {
		t.applied.set(revision)
	}
	return err
}

func (t *table) update(entries []clustercache.Entry) error {
	if len(entries) > 0 {
		if err := t.current.Update(entries); err != nil {
			return err
		}
	}
	if !t.listenersChanged {
		return nil
	}
	t.listenersChanged = false
	return t.current.Relisten()
}
