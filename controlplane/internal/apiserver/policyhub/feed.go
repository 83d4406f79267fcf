package policyhub

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"sync"

	v1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/api/policyfeed"
)

func policiesResource() schema.GroupResource { return networkingv1.Resource("networkpolicies") }

// feed follows the store from one list of the policies on.
type feed struct {
	source Source
	ctx    context.Context
	end    context.CancelCauseFunc
	// filled is closed once there is a snapshot.
	filled chan struct{}
	// readers belongs to the Hub.
	readers int

	// peers is nil while there is no policy. It belongs to the goroutine of run.
	peers *peerWatches

	mu    sync.Mutex
	state policyfeed.State
	pods  *podIndex
	tail  *entry
}

// peerWatches are those of what policies select.
type peerWatches struct {
	pods, namespaces <-chan change
	stop             context.CancelFunc
}

func startFeed(source Source, pods netip.Prefix) *feed {
	f := &feed{source: source, filled: make(chan struct{}), pods: newPodIndex(pods), tail: newEntry()}
	f.ctx, f.end = context.WithCancelCause(context.Background())
	go func() { f.end(f.run()) }()
	return f
}

// snapshot returns the first update for a node, and where the later ones begin.
func (f *feed) snapshot(node string) (policyfeed.Update, *entry) {
	f.mu.Lock()
	defer f.mu.Unlock()
	snapshot := f.state.Snapshot()
	snapshot.Own = f.pods.own(node)
	return snapshot, f.tail
}

func (f *feed) run() error {
	listed, version, policies, err := follow(f.ctx, f.source, policiesResource(), f.end)
	if err == nil {
		err = f.setPolicies(version, listed...)
	}
	if err != nil {
		return err
	}
	close(f.filled)
	for err == nil {
		var peers peerWatches
		if f.peers != nil {
			peers = *f.peers
		}
		select {
		case <-f.ctx.Done():
			err = f.ctx.Err()
		case policy := <-policies:
			err = f.setPolicies(policy.object.GetResourceVersion(), policy)
		case pod := <-peers.pods:
			f.change(func() (policyfeed.Update, []string) { return f.setPod(pod) })
		case namespace := <-peers.namespaces:
			f.change(func() (policyfeed.Update, []string) { return f.namespaceUpdate(namespace), nil })
		}
	}
	return err
}

// change applies an update, and tells the nodes of it and some of their own addresses.
func (f *feed) change(prepare func() (_ policyfeed.Update, nodes []string)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	update, nodes := prepare()
	if update.Revision == 0 && len(update.Groups)+len(update.Freed)+len(update.Namespaces) == 0 {
		return
	}
	f.state.Apply(update)
	forNodes := map[string][]byte{}
	for _, node := range nodes {
		forNodes[node] = encode(policyfeed.Update{Own: f.pods.own(node)})
	}
	f.tail = f.tail.write(encode(update), forNodes)
}

func (f *feed) setPod(c change) (policyfeed.Update, []string) {
	pod := c.object.(*v1.Pod)
	var now claim
	if !c.deleted {
		now = f.pods.claimOf(pod)
	}
	return f.pods.set(types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}, now)
}

func (f *feed) namespaceUpdate(c change) policyfeed.Update {
	namespace := policyfeed.Namespace{Name: c.object.GetName()}
	if !c.deleted {
		namespace.Labels = c.object.GetLabels()
	}
	if maps.Equal(namespace.Labels, f.state.NamespaceLabels(namespace.Name)) {
		return policyfeed.Update{}
	}
	return policyfeed.Update{Namespaces: []policyfeed.Namespace{namespace}}
}

// setPolicies tells of the first policy only after the pods, as it would otherwise shut out those that it allows.
func (f *feed) setPolicies(version string, changes ...change) error {
	// The store's versions are its revisions.
	revision, _ := strconv.ParseUint(version, 10, 64)
	update := policyfeed.Update{Revision: revision}
	for _, c := range changes {
		policy := policyfeed.PolicyOf(c.object.(*networkingv1.NetworkPolicy))
		if c.deleted {
			policy.Spec = nil
		}
		update.Policies = append(update.Policies, policy)
	}
	if f.peers == nil && len(changes) > 0 {
		if err := f.followPeers(); err != nil {
			return err
		}
	}
	f.change(func() (policyfeed.Update, []string) { return update, nil })
	// Only this goroutine changes the state.
	if f.peers != nil && !f.state.HasPolicies() {
		f.peers.stop()
		f.peers = nil
		f.change(func() (policyfeed.Update, []string) {
			f.pods = newPodIndex(f.pods.within)
			return policyfeed.Update{Reset: true, Revision: revision}, nil
		})
	}
	return nil
}

func (f *feed) followPeers() error {
	ctx, stop := context.WithCancel(f.ctx)
	f.peers = &peerWatches{stop: stop}
	namespaces, _, namespaceChanges, err := follow(ctx, f.source, v1.Resource("namespaces"), f.end)
	if err != nil {
		return err
	}
	pods, _, podChanges, err := follow(ctx, f.source, v1.Resource("pods"), f.end)
	if err != nil {
		return err
	}
	f.peers.pods, f.peers.namespaces = podChanges, namespaceChanges
	f.change(func() (policyfeed.Update, []string) {
		// A state puts the pods of one identity together.
		var all policyfeed.State
		for _, namespace := range namespaces {
			all.Apply(f.namespaceUpdate(namespace))
		}
		for _, pod := range pods {
			update, _ := f.setPod(pod)
			all.Apply(update)
		}
		snapshot := all.Snapshot()
		return policyfeed.Update{Namespaces: snapshot.Namespaces, Groups: snapshot.Groups}, slices.Collect(maps.Keys(f.pods.onNode))
	})
	return nil
}
