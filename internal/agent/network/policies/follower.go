package policies

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/apiclient"
	"berth/internal/agent/desired"
	"berth/internal/agent/network/policyrules"
	"berth/internal/api/policyfeed"
	"berth/internal/backoff"
	"berth/internal/mailbox"
)

const (
	// catchUpTimeout is more than it takes to notice that a connection has gone silent.
	catchUpTimeout = 15 * time.Second
	// askTimeout is for a control plane that the node has lost, and that may be back.
	askTimeout = time.Second
	// refusedRetry is for a control plane of a release without policies.
	refusedRetry = 30 * time.Second
)

// follower is the part of an Enforcer that reads a cluster's feed.
type follower struct {
	// reconnect cuts a back-off short. The other two say what has yet to be stored.
	reconnect, policiesChanged, peersChanged mailbox.Signal
	// hasFile belongs to whoever stores, and the Enforcer's mutex guards beforeHalt.
	hasFile    bool
	beforeHalt *policyfeed.Update

	mu       sync.Mutex
	progress progress
	moved    chan struct{}
}

type progress struct {
	// offline means that the feed has broken, and has not begun again.
	offline bool
	// settled is the revision that has been applied and stored in this run.
	settled uint64
}

func newFollower() follower {
	return follower{reconnect: mailbox.NewSignal(), policiesChanged: mailbox.NewSignal(), peersChanged: mailbox.NewSignal(), moved: make(chan struct{})}
}

// now returns a channel that is closed at the next change.
func (f *follower) now() (progress, <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.progress, f.moved
}

func (f *follower) advance(change func(*progress)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change(&f.progress)
	close(f.moved)
	f.moved = make(chan struct{})
}

// FollowCluster reads the feed of Berth's control plane until ctx ends. What it has last read stays in force.
func (e *Enforcer) FollowCluster(ctx context.Context) {
	f := &e.follower
	storing, stopStoring := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	defer running.Wait()
	defer stopStoring()
	running.Go(func() { e.keepStored(storing) })
	for failures := 1; ctx.Err() == nil; failures++ {
		began := time.Now()
		err := e.Client.FollowPolicies(ctx, e.take)
		f.advance(func(p *progress) { p.offline = true })
		if time.Since(began) > time.Second {
			failures = 0
		}
		delay := apiclient.Retry(failures)
		if isRefusal(err) {
			delay = refusedRetry
		}
		select {
		case <-ctx.Done():
		case <-f.reconnect:
		case <-time.After(delay):
		}
	}
}

// Reconnected says that the API server has answered again. It never blocks.
func (e *Enforcer) Reconnected() { e.follower.reconnect.Notify() }

func isRefusal(err error) bool { return apierrors.IsForbidden(err) || apierrors.IsNotFound(err) }

func (e *Enforcer) take(update policyfeed.Update) {
	f := &e.follower
	e.apply(policyrules.Cluster, update)
	if update.Reset {
		f.advance(func(p *progress) { *p = progress{} })
	}
	if update.Reset || update.Revision != 0 {
		f.policiesChanged.Notify()
	} else {
		f.peersChanged.Notify()
	}
}

// LeaveCluster is for a node that does not follow the feed. It must not overlap with FollowCluster.
func (e *Enforcer) LeaveCluster() error {
	e.SetPlace(Place{})
	e.apply(policyrules.Cluster, policyfeed.Update{Reset: true})
	return e.store(policyfeed.Update{})
}

// ListedAddresses are those by which the other nodes' rules know this node's pods. The caller must not change the map.
func (e *Enforcer) ListedAddresses() map[netip.Addr]types.NamespacedName {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.states[policyrules.Cluster].Own
}

// hasLivePods reports whether the assigned pods are from the API server, and not from the disk, as the stored policies are.
func (e *Enforcer) hasLivePods() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.desired == nil || !e.place.Follows {
		return false
	}
	_, cached := e.desired.NotSynced[desired.SourceAPI]
	return !cached
}

// catchUp returns once the node has every policy that a namespace had when it was called. Pods and policies come by
// different streams, so a pod could otherwise start before the policy that was created ahead of it.
func (e *Enforcer) catchUp(ctx context.Context, namespace string) error {
	if !e.hasLivePods() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	needed, err := e.neededRevision(ctx, namespace)
	if err != nil {
		return fmt.Errorf("the control plane has not said which NetworkPolicies the pod has: %w", err)
	}
	for asked := false; ; {
		p, moved := e.follower.now()
		if p.settled >= needed {
			return nil
		}
		if p.offline && !asked {
			asked = true
			e.Reconnected()
		}
		select {
		case <-moved:
		case <-ctx.Done():
			return errors.New("the node has not yet received the newest NetworkPolicies of the pod's namespace")
		}
	}
}

// neededRevision is 0 if the node must go by what it has: it is offline, or the control plane cannot read its store.
func (e *Enforcer) neededRevision(ctx context.Context, namespace string) (uint64, error) {
	for failures := 1; ; failures++ {
		timeout := catchUpTimeout
		before, _ := e.follower.now()
		if before.offline {
			timeout = askTimeout
		}
		revision, err := e.Client.PolicyRevision(ctx, namespace, timeout)
		if err == nil {
			return revision, nil
		}
		if after, _ := e.follower.now(); after.offline || isRefusal(err) || apierrors.IsServiceUnavailable(err) {
			return 0, nil
		}
		if backoff.Wait(ctx, apiclient.Retry(failures)) != nil {
			return 0, err
		}
	}
}
