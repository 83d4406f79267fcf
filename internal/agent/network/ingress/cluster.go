package ingress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/agent/apiclient"
	"berth/internal/agent/network/services"
	"berth/internal/api/ingressspec"
	"berth/internal/api/networking"
	"berth/internal/helper/names"
	"berth/internal/mailbox"
	"berth/internal/statefile/journal"
)

// ClusterOptions are the settings and collaborators of a Cluster.
type ClusterOptions struct {
	Client *apiclient.Client
	Node   string
	Routes *Routes
	// StatePath is where the Ingresses and their keys are kept for a start without the control plane, if OfflineCache is set.
	StatePath    string
	OfflineCache bool
	Log          *slog.Logger
}

// Cluster takes the Ingresses from Berth's control plane. Until there is one, that is a single watch.
type Cluster struct {
	ClusterOptions
	changed mailbox.Signal

	mu sync.Mutex
	// ingresses is nil until the first list, and node until the first Ingress has had the Node watched.
	ingresses map[names.Key]*networkingv1.Ingress
	node      *v1.Node

	// These belong to the goroutine of Run. served is what the Routes have.
	served []Served
	stored stored
}

// Withdraw ends all that the cluster has had served. Neither Run nor the Routes' Follow may be running.
func (c *Cluster) Withdraw() error {
	c.served = nil
	c.Routes.Set(nil)
	return errors.Join(Forget(c.StatePath), c.Routes.Ports.withdraw(c.Routes.View))
}

// NewCluster starts nothing.
func NewCluster(options ClusterOptions) *Cluster {
	return &Cluster{ClusterOptions: options, changed: mailbox.NewSignal(), stored: stored{file: journal.File{Path: options.StatePath}, node: options.Node}}
}

// NodeStateChanged says that the State of the Ports has. It never blocks.
func (c *Cluster) NodeStateChanged() { c.changed.Notify() }

func (c *Cluster) restore() {
	if !c.OfflineCache {
		c.store()
	}
	last, err := c.stored.load()
	if err != nil {
		c.Log.Warn("cannot use the last known Ingresses; they come again from the control plane", "error", err)
	}
	if len(last) > 0 {
		c.served = last
		c.Routes.Set(last)
	}
}

// Run works until ctx ends.
func (c *Cluster) Run(ctx context.Context) {
	c.restore()
	var running sync.WaitGroup
	defer running.Wait()
	// The cluster's network reports a control plane that cannot be reached.
	ignore := func(error) {}
	running.Go(func() { c.Client.Ingresses().FollowAll(ctx, ingressFeed{c}, ignore) })
	watchNode := sync.OnceFunc(func() {
		running.Go(func() { c.Client.Nodes().Follow(ctx, "metadata.name", c.Node, nodeFeed{c}, ignore) })
	})
	for failures, retry := 0, (<-chan time.Time)(nil); ; {
		select {
		case <-ctx.Done():
			return
		case <-c.changed:
		case <-retry:
		}
		if err := c.sync(ctx, watchNode); err == nil {
			failures, retry = 0, nil
		} else {
			failures++
			retry = time.After(services.RetryPolicy().Delay(failures))
			// A conflict, or a Secret that has just gone, ends by itself.
			if failures == 5 {
				c.Log.Warn("cannot keep up with the cluster's Ingresses", "error", err)
			}
		}
	}
}

func (c *Cluster) sync(ctx context.Context, watchNode func()) error {
	c.mu.Lock()
	listed, node := c.ingresses != nil, c.node
	ingresses := slices.SortedFunc(maps.Values(c.ingresses), func(a, b *networkingv1.Ingress) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	c.mu.Unlock()
	if len(ingresses)+len(c.served) > 0 {
		watchNode()
	}
	if !listed || node == nil && len(ingresses) > 0 {
		return nil
	}
	if node != nil && !networking.MayServeIngresses(node) {
		ingresses = nil
	}
	served, err := c.withSecrets(ctx, ingresses)
	if len(served) == 0 || !reflect.DeepEqual(served, c.served) {
		c.served = served
		c.store()
		c.Routes.Set(served)
	}
	if node != nil {
		err = cmp.Or(err, c.annotate(ctx, node))
	}
	return err
}

// withSecrets reads only those whose version has changed. If that fails, it keeps the version that it has.
func (c *Cluster) withSecrets(ctx context.Context, ingresses []*networkingv1.Ingress) (all []Served, failure error) {
	known := map[names.Key]Secret{}
	for _, one := range c.served {
		for name, secret := range one.Secrets {
			known[names.Key{Namespace: one.Ingress.Namespace, Name: name}] = secret
		}
	}
	for _, ingress := range ingresses {
		served := Served{Ingress: ingress}
		for name, version := range networking.StateOf(ingress).SecretVersions() {
			key := names.Key{Namespace: ingress.Namespace, Name: name}
			// After a call without an answer, the others would each wait for a control plane that has gone.
			if known[key].Version != version && (failure == nil || apierrors.ReasonForError(failure) != metav1.StatusReasonUnknown) {
				secret, err := c.Client.Secrets(key.Namespace).Get(ctx, name)
				if err == nil {
					known[key] = Secret{Version: version, Data: ingressspec.UsedOf(secret.Data)}
				} else {
					failure = fmt.Errorf("reading the Secret %s/%s: %w", key.Namespace, name, err)
				}
			}
			if secret, has := known[key]; has {
				if served.Secrets == nil {
					served.Secrets = map[string]Secret{}
				}
				served.Secrets[name] = secret
			}
		}
		all = append(all, served)
	}
	return all, failure
}

// store comes before the helper is told, so that a restart of the agent never takes a route back to an older one.
func (c *Cluster) store() {
	kept := c.served
	if !c.OfflineCache {
		kept = nil
	}
	if err := c.stored.save(kept); err != nil {
		c.Log.Warn("cannot store the Ingresses, so a reboot without the control plane would serve none", "error", err)
	}
}

// annotate tells the controller whether the node serves.
func (c *Cluster) annotate(ctx context.Context, node *v1.Node) error {
	state, looked := c.Routes.Ports.State()
	if !slices.ContainsFunc(c.served, func(one Served) bool { return len(networking.StateOf(one.Ingress).Hosts) > 0 }) {
		state, looked = networking.NodeState{}, true
	}
	if !looked || networking.NodeStateOf(node) == state {
		return nil
	}
	node = node.DeepCopy()
	delete(node.Annotations, networking.NodeAnnotation)
	if text := state.String(); text != "" {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, networking.NodeAnnotation, text)
	}
	_, err := c.Client.Nodes().Update(ctx, node)
	return err
}
