package policies

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"berth/internal/agent/network/firewall"
	"berth/internal/agent/network/services"
)

// tables is what this process knows of the kernel's.
type tables struct {
	// owned means that this agent may have written them, in any run. Those of another agent on the machine stay.
	owned bool
	// written means that the table for IP is as the compiler has it, for source.
	written bool
	source  proxySource
	// bridge is nil while its table is not known.
	bridge *bridgePorts
	// scopes are as in the stored runRecord.
	scopes scopes
}

func (t *tables) forget() { t.written, t.bridge = false, nil }

func (t *tables) forgetIfFlushed() {
	if t.written && !(firewall.Contents{Table: table(), Chains: fixedChains(t.source)}).Present() {
		t.written = false
	}
	if t.bridge == nil || len(t.bridge.ports) == 0 {
		return
	}
	if rules, _ := bridgeTable().Comments(bridgeChain); len(rules) == 0 {
		t.bridge = nil
	}
}

func (e *Enforcer) write(w work) (err, bridgeErr error) {
	e.tables.owned = true
	if w.record != nil {
		e.tables.scopes = w.record.Scopes
		if err := e.Files.run().Save(*w.record); err != nil {
			e.Log.Warn("cannot store the pods' labels, so after a restart one that no source lists may lose its NetworkPolicies", "error", err)
		}
	}
	err = e.writeTable(w)
	if e.tables.bridge == nil || !w.bridge.equal(*e.tables.bridge) {
		e.tables.bridge = nil
		bridgeErr = w.bridge.write()
	}
	if bridgeErr == nil {
		e.tables.bridge = &w.bridge
	}
	if err := errors.Join(closeIPv6(w.isolatedLinks), forgetFlows(w.freed)); err != nil {
		e.Log.Warn("a connection may get past a NetworkPolicy", "error", err)
	}
	return err, bridgeErr
}

func (e *Enforcer) writeTable(w work) (err error) {
	switch {
	case w.anew:
		err = rewriteTable(w.source, w.changes, false)
		if err != nil {
			// What is in the table may be of another release, or somebody's edit.
			err = rewriteTable(w.source, w.changes, true)
		}
	case !w.changes.Empty():
		change := table().Begin()
		addChanges(change, w.changes)
		err = change.Commit()
	}
	e.tables.written, e.tables.source = err == nil, w.source
	if err != nil {
		return fmt.Errorf("cannot write the nftables table %s: %w; NetworkPolicies need a kernel with nf_tables, nft_ct, nft_fib, nft_nat and nft_reject", table(), err)
	}
	return nil
}

// withdraw removes what this agent has written.
func (e *Enforcer) withdraw() error {
	if !e.tables.owned {
		return nil
	}
	e.tables.forget()
	if err := errors.Join(table().Remove(), bridgeTable().Remove()); err != nil {
		return err
	}
	e.tables.owned = false
	return e.Files.run().Remove()
}

// Dismantle removes all that an Enforcer has left in the kernel and on the disk.
func (e *Enforcer) Dismantle() error { return errors.Join(e.withdraw(), e.Files.stored().Remove()) }

// closeIPv6 keeps the pods on routed links from their node's link-local address, which no rule for IPv4 sees.
func closeIPv6(links []string) error {
	var errs []error
	for _, link := range links {
		// The kernel may have no IPv6, and the link may have gone.
		if err := os.WriteFile("/proc/sys/net/ipv6/conf/"+link+"/disable_ipv6", []byte("1"), 0); !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// forgetFlows drops those of addresses that have been freed. A later pod with one could otherwise go on with them unchecked.
func forgetFlows(freed []netip.Addr) error {
	if len(freed) == 0 {
		return nil
	}
	if _, err := netlink.ConntrackDeleteFilters(netlink.ConntrackTable, unix.AF_INET, flowsOf(freed)); err != nil {
		return fmt.Errorf("clearing the connections of a pod that has gone: %w", err)
	}
	return nil
}

type flowsOf []netip.Addr

// MatchConntrackFlow goes by the two senders, as no translation changes those.
func (addresses flowsOf) MatchConntrackFlow(flow *netlink.ConntrackFlow) bool {
	return slices.ContainsFunc([]net.IP{flow.Forward.SrcIP, flow.Reverse.SrcIP}, func(ip net.IP) bool {
		sender, _ := netip.AddrFromSlice(ip.To4())
		return slices.Contains(addresses, sender)
	})
}

// lossWatch looks out for deletions in the tables, while there are any.
type lossWatch struct {
	enforcer *Enforcer
	cancel   context.CancelFunc
	running  sync.WaitGroup
}

func (w *lossWatch) keep(ctx context.Context, wanted bool) {
	if !wanted {
		w.stop()
	}
	if !wanted || w.cancel != nil {
		return
	}
	e := w.enforcer
	ctx, w.cancel = context.WithCancel(ctx)
	w.running.Go(func() {
		services.KeepUp(ctx, e.Log, "cannot watch the firewall", func() error {
			// The bridge's table has the same name, so this covers both.
			return table().WatchLosses(ctx, e.recheck.Notify, e.rewrite.Notify)
		})
	})
}

func (w *lossWatch) stop() {
	if w.cancel != nil {
		w.cancel()
		w.running.Wait()
		w.cancel = nil
	}
}
