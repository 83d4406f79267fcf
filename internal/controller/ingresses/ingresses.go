// Package ingresses decides which namespace has which host, gets certificates by ACME, and says in each Ingress's status how it stands.
// The nodes serve an Ingress only for the hosts that it has been granted here.
package ingresses

import (
	"context"
	"crypto/x509"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"berth/internal/api/apifield"
	"berth/internal/api/ingressspec"
	"berth/internal/api/networking"
	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

// retryWrite is the wait after a write that may have failed. One Ingress that cannot be written must not hold back the others.
const retryWrite = 10 * time.Second

// Controller has one key for all Ingresses, as they compete for the same hosts.
type Controller struct {
	state  *cache.State
	issuer *issuer
	loop   *reconcile.Loop[cache.Key]

	// These spare a plan the parsing of what has not changed.
	specs        memo[*networkingv1.Ingress, ingressspec.Spec]
	certificates memo[*v1.Secret, parsedCertificate]
}

type parsedCertificate struct {
	leaf *x509.Certificate
	err  error
}

// New subscribes to the state, so it must be called before that is filled.
func New(config Config, syncer reconcile.Syncer, log *slog.Logger) *Controller {
	c := &Controller{state: syncer.State, issuer: newIssuer(config, syncer.State, log)}
	c.loop = reconcile.NewLoop(reconcile.Controller(c), syncer, log)
	return c
}

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { c.issuer.run(ctx) })
	c.loop.Run(ctx)
}

// Watch implements reconcile.Controller.
func (c *Controller) Watch(enqueue func(cache.Key)) {
	replan := func() { enqueue(cache.Key{}) }
	c.issuer.changed = replan
	inNamespace := func(old, now cache.Object) {
		if len(c.state.Ingresses.InNamespace(cache.Either(old, now).GetNamespace())) > 0 {
			replan()
		}
	}
	c.state.Ingresses.Observe(func(_, _ cache.Object) { replan() })
	c.state.IngressClasses.Observe(func(_, _ cache.Object) { replan() })
	c.state.Services.Observe(inNamespace)
	c.state.Secrets.Observe(inNamespace)
	c.state.EndpointSlices.Observe(func(old, now cache.Object) {
		if old == nil || now == nil || hasReadyEndpoint(old.(*discoveryv1.EndpointSlice)) != hasReadyEndpoint(now.(*discoveryv1.EndpointSlice)) {
			inNamespace(old, now)
		}
	})
	c.state.Nodes.Subscribe(func(old, now *v1.Node) {
		if old == nil || now == nil || frontOf(old) != frontOf(now) {
			replan()
		}
	})
}

// Plan implements reconcile.Controller.
func (c *Controller) Plan(_ cache.Key, now time.Time, _ *reconcile.Failure) (plan reconcile.Plan) {
	defer c.specs.sweep()
	defer c.certificates.sweep()
	ingresses, classes := c.state.Ingresses.All(), c.state.IngressClasses.All()
	slices.SortStableFunc(ingresses, func(a, b *networkingv1.Ingress) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	var all []served
	var writes []reconcile.Write
	for _, ingress := range ingresses {
		if networking.IsServed(ingress, classes) {
			all = append(all, served{ingress, c.specs.get(ingress, ingressspec.Of)})
		} else if !apifield.Equal(networking.StateOf(ingress), networking.IngressState{}) {
			// It has gone over to another class, whose controller writes its addresses from now on.
			writes = append(writes, statusWrite(ingress, networking.IngressState{}, nil)...)
		}
	}
	r := c.newReview(all, now)
	for _, ingress := range all {
		state := r.stateOf(ingress)
		addresses := r.addresses
		if len(state.Hosts) == 0 {
			addresses = nil
		}
		writes = append(writes, statusWrite(ingress.Ingress, state, addresses)...)
	}
	c.issuer.want(r.orders)
	if len(writes) > 0 {
		plan = reconcile.Do(writes...).WakeAt(now.Add(retryWrite))
	}
	return plan.WakeAt(r.wake)
}

// statusWrite is empty if the Ingress has that status. Its Event has the first problem that is new.
func statusWrite(ingress *networkingv1.Ingress, state networking.IngressState, addresses []networkingv1.IngressLoadBalancerIngress) []reconcile.Write {
	before := networking.StateOf(ingress)
	if apifield.Equal(state, before) && apifield.Equal(addresses, ingress.Status.LoadBalancer.Ingress) {
		return nil
	}
	updated := ingress.DeepCopy()
	state.WriteTo(updated)
	updated.Status.LoadBalancer.Ingress = addresses
	write := reconcile.Write{Verb: reconcile.UpdateStatus, Object: updated, Optional: true}
	if i := slices.IndexFunc(state.Problems, func(problem string) bool { return !slices.Contains(before.Problems, problem) }); i >= 0 {
		write.Event = &reconcile.Event{About: ingress, Warning: true, Reason: "IngressProblem", Message: state.Problems[i]}
	}
	return []reconcile.Write{write}
}

// front is all that an Ingress's status takes from a Node.
type front struct {
	networking.NodeState
	address         string
	ready, eligible bool
}

// frontOf prefers the address at which the world knows a node.
func frontOf(node *v1.Node) front {
	f := front{
		NodeState: networking.NodeStateOf(node),
		ready:     workload.NodeCondition(node, v1.NodeReady).Status == v1.ConditionTrue,
		eligible:  networking.MayServeIngresses(node),
	}
	for _, kind := range []v1.NodeAddressType{v1.NodeExternalIP, v1.NodeInternalIP} {
		for _, address := range node.Status.Addresses {
			if f.address == "" && address.Type == kind && apifield.IPFamily(address.Address) == v1.IPv4Protocol {
				f.address = address.Address
			}
		}
	}
	return f
}

// oneLine makes a sentence safe to store as a line of the state, whoever wrote its parts.
func oneLine(sentence string) string {
	const maxBytes = 500
	return strings.ToValidUTF8(strings.Join(strings.Fields(sentence[:min(len(sentence), maxBytes)]), " "), "")
}
