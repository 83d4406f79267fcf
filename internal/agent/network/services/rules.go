package services

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/agent/network/clustercache"
	"berth/internal/agent/network/serviceproxy"
	"berth/internal/agent/watchdog"
	"berth/internal/mailbox"
)

// rulesTimeout is more than the deadlines of one round of calls to the kernel.
const rulesTimeout = 5 * time.Minute

// RuleInputs are what the rules follow from, besides the cache.
type RuleInputs struct {
	Freshness Freshness
	Node      serviceproxy.Node
	// NodeAddresses are those of all nodes. A change comes as another set.
	NodeAddresses *sets.Set[netip.Addr]
}

// RulesOptions are the collaborators of Rules.
type RulesOptions struct {
	Scope serviceproxy.Scope
	Cache *clustercache.Cache
	// Inputs returns a channel that is closed when they change.
	Inputs func() (RuleInputs, <-chan struct{})
	// Tried is called after each round that had all its inputs.
	Tried func()
	// FlushRoutes brings the Ingresses up to the cache, which Applied vouches for too.
	FlushRoutes func() error
	Applied     *Gate
	// Health is told why Services do not work, or with nil that they do. It reports whether that has changed.
	Health func(error) bool
	Resync time.Duration
	Log    *slog.Logger
	Loops  *watchdog.Loops
}

// Rules keeps one table in line with a cache.
type Rules struct {
	RulesOptions
	// recheck asks whether the table is still there, and rewrite for all of it to be written again.
	recheck, rewrite mailbox.Signal
	relisten         mailbox.Signal

	// The rest belongs to the goroutine of Run.
	changes *clustercache.Changes
	// current is nil while all must be written anew, and written is what it was written for.
	current *serviceproxy.Proxy
	written RuleInputs
	// listenersChanged is set until the rules have followed.
	listenersChanged bool
}

// NewRules starts nothing.
func NewRules(options RulesOptions) *Rules {
	return &Rules{RulesOptions: options, recheck: mailbox.NewSignal(), rewrite: mailbox.NewSignal(), relisten: mailbox.NewSignal()}
}

// Recheck has the inputs and the table looked at again. It never blocks.
func (r *Rules) Recheck() { r.recheck.Notify() }

// Relisten says that the listeners on the ports of Services have changed. It never blocks.
func (r *Rules) Relisten() { r.relisten.Notify() }

// Run works until ctx ends, and leaves the rules in force.
func (r *Rules) Run(ctx context.Context) {
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() {
		KeepUp(ctx, r.Log, "cannot watch the firewall", func() error {
			return r.Scope.WatchLosses(ctx, r.recheck.Notify, r.rewrite.Notify)
		})
	})
	r.keep(ctx)
}

// keep writes each change. Changes that come meanwhile go together.
func (r *Rules) keep(ctx context.Context) {
	loop := r.Loops.Add("Services", rulesTimeout)
	defer loop.Leave()
	r.changes = r.Cache.Track()
	defer r.changes.Stop()
	for failures, check := 0, false; ; {
		cacheMoved := r.Cache.Moved()
		inputs, inputsMoved := r.Inputs()
		if check && !r.Scope.Present() {
			r.current = nil
		}
		wait, err := r.Resync, r.sync(inputs)
		if _, harmless := errors.AsType[serviceproxy.FlowError](err); harmless {
			r.Log.Warn("a UDP client may go on sending to an endpoint that has gone", "error", err)
			err = nil
		}
		if r.Health(err) && err != nil {
			r.Log.Warn("Services do not work on this node", "error", err)
		}
		failures++
		if err == nil {
			failures = 0
		} else {
			r.current = nil
			wait = RetryPolicy().Delay(failures)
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
			case <-inputsMoved:
			case <-r.rewrite:
				r.current = nil
			case <-r.relisten:
				r.listenersChanged = true
			case <-r.recheck:
				check = true
			case <-alarm:
				check = true
			}
			break
		}
	}
}

func (r *Rules) sync(inputs RuleInputs) (err error) {
	if inputs.Freshness == Incomplete {
		return nil
	}
	defer r.Tried()
	if r.current == nil && inputs.Freshness == Stored && r.Scope.Present() {
		return nil
	}
	anew := r.current == nil || inputs.Node != r.written.Node
	// A load balancer's address is served in another way if it is a node's.
	addresses := inputs.NodeAddresses
	entries, revision := r.changes.Take(anew || addresses != r.written.NodeAddresses && !addresses.Equal(*r.written.NodeAddresses))
	r.written = inputs
	if anew {
		r.current, err = serviceproxy.Rewrite(inputs.Node, func(address netip.Addr) bool { return r.written.NodeAddresses.Has(address) }, entries)
	} else {
		err = r.update(entries)
		if err != nil && !errors.As(err, new(serviceproxy.FlowError)) {
			// Somebody may have changed the table, which is no fault of the node's.
			r.Log.Info("writing all rules for Services anew, as a change did not fit the table", "error", err)
			r.current = nil
			return r.sync(inputs)
		}
	}
	if inputs.Freshness == Live && (err == nil || errors.As(err, new(serviceproxy.FlowError))) && r.FlushRoutes() == nil {
		r.Applied.set(revision)
	}
	return err
}

func (r *Rules) update(entries []clustercache.Entry) error {
	if len(entries) > 0 {
		if err := r.current.Update(entries); err != nil {
			return err
		}
	}
	if !r.listenersChanged {
		return nil
	}
	r.listenersChanged = false
	return r.current.Relisten()
}
