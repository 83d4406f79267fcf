// Package policies enforces NetworkPolicies on the node's pods: those of a cluster, and those of the node's own manifests.
//
// Without a policy it has no table and no file. With one, a pod gets its address only once the table fences it.
package policies

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/agent/apiclient"
	"berth/internal/agent/desired"
	"berth/internal/agent/network/clustercache"
	"berth/internal/agent/network/podnet"
	"berth/internal/agent/network/policyrules"
	"berth/internal/agent/network/services"
	"berth/internal/agent/watchdog"
	"berth/internal/api/policyfeed"
	"berth/internal/mailbox"
)

// roundTimeout is more than the deadlines of one round of calls to the kernel.
const roundTimeout = 5 * time.Minute

// Options are an Enforcer's settings and collaborators.
type Options struct {
	Files   Files
	Network *podnet.Network
	// Client is nil on a node without an API server.
	Client *apiclient.Client
	// NodeIP is asked each time.
	NodeIP func() string
	// LocalPods is the range of the manifests' workloads.
	LocalPods   netip.Prefix
	NameServers [2]netip.AddrPort
	Resync      time.Duration
	// Health is told why policies are not enforced, or with nil that they are again.
	Health func(error)
	// Warn records an Event about a pod, and Changed is called when Awaited may have changed. Neither may block.
	Warn    func(pod *v1.Pod, reason, message string)
	Changed func()
	Log     *slog.Logger
	Loops   *watchdog.Loops
}

// Enforcer implements podnet.Fence.
type Enforcer struct {
	Options
	// outdated says that the inputs have changed, recheck that the tables may have been flushed, and rewrite that they were deleted.
	outdated, recheck, rewrite mailbox.Signal
	follower                   follower
	// tables belongs to the goroutine of Run.
	tables tables

	mu     sync.Mutex
	states [policyrules.Scopes]*policyfeed.State
	// unknown is why the cluster's policies are not known, although it may have some.
	unknown error
	// hadLocal means that the last run had policies from manifests, which this one has yet to read.
	hadLocal bool
	compiler policyrules.Compiler
	place    Place
	// desired is nil until the sources have been heard, and with them the manifests' policies.
	desired *desired.State
	pods    podTable
	// warned are the pods that have had their Event. warningsDue says that another may need one.
	warned      sets.Set[types.UID]
	warningsDue bool
	// next is the round that has not yet looked at the inputs.
	next *round
}

// round is one writing of the tables. Its errors are set before done is closed.
type round struct {
	done           chan struct{}
	err, bridgeErr error
}

func newRound() *round { return &round{done: make(chan struct{})} }

func (r *round) await(ctx context.Context, bridged bool) error {
	select {
	case <-ctx.Done():
		return fmt.Errorf("waiting for the rules of the NetworkPolicies: %w", ctx.Err())
	case <-r.done:
	}
	if r.err == nil && bridged {
		return r.bridgeErr
	}
	return r.err
}

// Place is the node's in a cluster.
type Place struct {
	// Follows means that its control plane is Berth's, and that the node runs the cluster's network.
	Follows bool
	// Own is the node's range, and Pods that of all nodes.
	Own, Pods netip.Prefix
	// Others are the other nodes that have a range.
	Others []clustercache.Peer
}

// New reads what the last run has stored, so that even the first pod is fenced without the API server.
func New(options Options) *Enforcer {
	e := &Enforcer{
		Options:  options,
		outdated: mailbox.NewSignal(),
		recheck:  mailbox.NewSignal(),
		rewrite:  mailbox.NewSignal(),
		follower: newFollower(),
		states:   [policyrules.Scopes]*policyfeed.State{{}, {}},
		pods:     podTable{byUID: map[types.UID]*pod{}},
		warned:   sets.New[types.UID](),
		next:     newRound(),
	}
	e.restore()
	return e
}

// change is for whatever the tables follow from.
func (e *Enforcer) change(apply func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	apply()
	e.outdated.Notify()
}

// SetPlace never blocks.
func (e *Enforcer) SetPlace(place Place) { e.change(func() { e.place = place }) }

func (e *Enforcer) apply(scope policyrules.Scope, update policyfeed.Update) {
	known := false
	e.change(func() {
		e.states[scope].Apply(update)
		e.compiler.Note(update)
		e.warningsDue = e.warningsDue || len(update.Policies) > 0
		if scope == policyrules.Cluster && update.Reset && e.unknown != nil {
			e.unknown, known = nil, true
		}
	})
	if known {
		e.Changed()
	}
}

// hasPolicies needs the lock.
func (e *Enforcer) hasPolicies() bool {
	return e.states[policyrules.Cluster].HasPolicies() || e.states[policyrules.Local].HasPolicies()
}

// Awaited reports whether a pod must wait before it can start, and for what.
func (e *Enforcer) Awaited(pod *v1.Pod) (message string, waiting bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.unknown == nil || pod.Spec.HostNetwork {
		return "", false
	}
	return "waiting for the cluster's NetworkPolicies from the API server, as " + e.unknown.Error(), true
}

// AwaitRules returns once the rules are those of the policies as they are now, or with why they are not.
func (e *Enforcer) AwaitRules(ctx context.Context) error {
	var awaited *round
	e.change(func() { awaited = e.next })
	return awaited.await(ctx, true)
}

// Run works until ctx ends, and leaves the rules in force.
func (e *Enforcer) Run(ctx context.Context) {
	loop := e.Loops.Add("NetworkPolicies", roundTimeout)
	defer loop.Leave()
	watch := lossWatch{enforcer: e}
	defer watch.stop()
	for failures := 0; ; {
		err := e.sync()
		watch.keep(ctx, e.tables.written)
		if err != nil || failures > 0 {
			e.Health(err)
		}
		var alarm <-chan time.Time
		if err != nil {
			failures++
			alarm = time.After(services.RetryPolicy().Delay(failures))
		} else {
			failures = 0
		}
		if err == nil && e.tables.written {
			alarm = time.After(e.Resync)
		}
		if !e.await(ctx, loop, alarm) {
			return
		}
	}
}

// await returns false when ctx has ended.
func (e *Enforcer) await(ctx context.Context, loop *watchdog.Loop, alarm <-chan time.Time) bool {
	for {
		select {
		case <-loop.Pings:
			continue
		case <-ctx.Done():
			return false
		case <-e.outdated:
		case <-e.rewrite:
			e.tables.forget()
		case <-e.recheck:
			e.tables.forgetIfFlushed()
		case <-alarm:
			e.tables.forgetIfFlushed()
		}
		return true
	}
}

// sync is one round. Changes that come meanwhile go together in the next.
func (e *Enforcer) sync() error {
	current, work := e.plan()
	if current == nil {
		return nil
	}
	defer close(current.done)
	switch {
	case work.unknown != nil:
		current.err = work.unknown
	case work.wanted:
		current.err, current.bridgeErr = e.write(work)
		if current.err != nil && !work.anew {
			// Somebody may have changed the table, which is no fault of the node's.
			e.Log.Info("writing all rules for NetworkPolicies anew, as a change did not fit the table", "error", current.err)
			current.err = e.sync()
		}
	default:
		current.err = e.withdraw()
	}
	return errors.Join(current.err, current.bridgeErr)
}
