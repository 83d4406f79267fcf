// Package apisync writes the node's state to the API server: the Node and its Lease, the pods' status, mirror pods, final deletions and Events.
package apisync

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	"berth/internal/agent/apiclient"
	"berth/internal/agent/desired"
	"berth/internal/agent/watchdog"
	"berth/internal/mailbox"
	"berth/status"
)

const (
	// statusWriters is how many pods are written at once. One pod is never written twice at once.
	statusWriters = 8
	// quietFailures are not logged, as a conflict or a lagging watch passes by itself.
	quietFailures = 4
)

// Options are a Publisher's collaborators.
type Options struct {
	Client *apiclient.Client
	Store  *status.Store
	// Node is the node as it is first registered, without conditions and addresses.
	Node   v1.Node
	NodeIP func() string
	// RenewEvery is the period of the Lease.
	RenewEvery time.Duration
	// RuntimeVersion is "" while the runtime cannot be asked.
	RuntimeVersion func(context.Context) string
	// ExtendedResources is told those of the stored Node, each time that it is read. It may be nil.
	ExtendedResources func(v1.ResourceList) error
	Log               *slog.Logger
	Loops             *watchdog.Loops
}

// Publisher brings the API server in line with the Store: the Node and its Lease, the pods' status,
// mirror pods, final deletions and Events. It compares states, so nothing is lost while the API server is away.
type Publisher struct {
	options     Options
	queue       workqueue.TypedRateLimitingInterface[types.NamespacedName]
	remote      apiPods
	delays      delays
	events      *recorder
	nodeChanged mailbox.Signal
	// images is nil until the runtime has listed them.
	images atomic.Pointer[[]v1.ContainerImage]

	mu           sync.Mutex
	desiredState *desired.State
	nodeUID      types.UID
}

// NewPublisher starts nothing. It subscribes to the Store, and the first Listed covers what came before.
func NewPublisher(options Options) *Publisher {
	p := &Publisher{
		options:     options,
		nodeChanged: mailbox.NewSignal(),
		events:      newRecorder(options.Client, options.Node.Name, options.Log),
		queue:       workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[types.NamespacedName](10*time.Millisecond, 10*time.Second)),
	}
	options.Store.Subscribe(p)
	return p
}

// Run works until ctx ends.
func (p *Publisher) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	defer p.queue.ShutDown()
	running.Go(func() { p.events.run(ctx) })
	for range statusWriters {
		running.Go(func() {
			for p.syncNext(ctx) {
			}
		})
	}
	p.runNodeStatus(ctx)
}

func (p *Publisher) syncNext(ctx context.Context) (more bool) {
	name, stopped := p.queue.Get()
	if stopped || ctx.Err() != nil {
		return false
	}
	defer p.queue.Done(name)
	err := p.sync(ctx, name)
	if err == nil {
		p.queue.Forget(name)
		return true
	}
	p.queue.AddRateLimited(name)
	if p.queue.NumRequeues(name) == quietFailures+1 && !apiclient.Unreachable(err) {
		p.options.Log.Warn("cannot report a pod to the API server, and will keep trying", "pod", name.String(), "error", err)
	}
	return true
}

// Update tells which static pods need a mirror pod. It never blocks.
func (p *Publisher) Update(state desired.State) {
	p.mu.Lock()
	p.desiredState = &state
	p.mu.Unlock()
	for _, name := range p.remote.mirrors() {
		p.queue.Add(name)
	}
	p.enqueueStaticPods()
}

func (p *Publisher) enqueueStaticPods() {
	desiredState, _ := p.mirrorInputs()
	if desiredState == nil {
		return
	}
	for _, pod := range desiredState.Pods {
		if !desired.Assigned(pod.Pod) {
			p.queue.Add(clusterNameOf(pod.Pod))
		}
	}
}

func (p *Publisher) mirrorInputs() (desiredState *desired.State, nodeUID types.UID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.desiredState, p.nodeUID
}

// Listed takes all of the node's pods as the API server has them. It follows each reconnection, so all is compared again.
func (p *Publisher) Listed(pods []*v1.Pod) {
	p.remote.replace(pods)
	for _, pod := range pods {
		p.queue.Add(status.NameOf(pod))
	}
	p.enqueueStaticPods()
	p.nodeChanged.Notify()
	p.events.resume.Notify()
}

// Changed takes a new version of a pod.
func (p *Publisher) Changed(pod *v1.Pod) {
	// A node controller marks the pods unready until it hears from the node. Until then, each would undo the other's write without a pause.
	if slices.ContainsFunc(pod.Status.Conditions, setByNodeController) {
		p.nodeChanged.Notify()
	}
	p.remote.put(pod)
	p.queue.Add(status.NameOf(pod))
}

func setByNodeController(c v1.PodCondition) bool {
	return c.Type == v1.PodReady && c.Reason == "NodeNotReady"
}

// Deleted takes the last version of a pod.
func (p *Publisher) Deleted(last *v1.Pod) {
	// The garbage collector deletes a mirror pod whose Node has gone, and would delete each new one that named that Node.
	if _, isMirror := mirrored(last); isMirror {
		p.mu.Lock()
		p.nodeUID = ""
		p.mu.Unlock()
		p.nodeChanged.Notify()
	}
	p.remote.remove(last)
	p.queue.Add(status.NameOf(last))
}

// PodChanged implements status.Listener.
func (p *Publisher) PodChanged(pod *v1.Pod) { p.queue.Add(clusterNameOf(pod)) }

// NodeChanged implements status.Listener.
func (p *Publisher) NodeChanged() { p.nodeChanged.Notify() }

// EventRecorded implements status.Listener.
func (p *Publisher) EventRecorded(event status.Event) { p.events.add(event) }
