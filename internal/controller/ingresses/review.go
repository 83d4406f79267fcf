package ingresses

import (
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"berth/internal/api/ingressspec"
	"berth/internal/api/networking"
	"berth/internal/controller/cache"
	"berth/internal/helper/routing"
)

const (
	// maxAddresses keeps each node's coming and going in a large cluster from rewriting every Ingress.
	maxAddresses = 32
	maxProblems  = 10
)

// review is the making of one plan.
type review struct {
	*Controller
	now    time.Time
	owners owners
	// addresses are those of the nodes that serve. nodeProblem says why some do not.
	addresses   []networkingv1.IngressLoadBalancerIngress
	nodeProblem string
	// paths has the Ingress that each host and path leads to.
	paths map[routing.Route]string
	// ready has the Services with a ready endpoint, of the namespaces that have been looked at.
	ready map[string]sets.Set[string]
	// orders are the certificates that are to come by ACME, by their Secrets.
	orders map[cache.Key]*order
	// wake is when the first certificate expires.
	wake time.Time
}

// findings is an Ingress's state in the making.
type findings struct{ networking.IngressState }

func addLine(lines *[]string, sentence string) {
	if line := oneLine(sentence); len(*lines) < maxProblems && !slices.Contains(*lines, line) {
		*lines = append(*lines, line)
	}
}

func (f *findings) problem(sentence string) { addLine(&f.Problems, sentence) }

func (f *findings) await(sentence string) { addLine(&f.Waiting, sentence) }

func (f *findings) use(secret *v1.Secret) {
	if entry := secret.Name + "@" + secret.ResourceVersion; !slices.Contains(f.Secrets, entry) {
		f.Secrets = append(f.Secrets, entry)
	}
}

func (c *Controller) newReview(all []served, now time.Time) *review {
	r := &review{Controller: c, now: now, owners: grantHosts(all), paths: map[routing.Route]string{}, ready: map[string]sets.Set[string]{}, orders: map[cache.Key]*order{}}
	if len(all) > 0 {
		r.reviewNodes(c.state.Nodes.All())
	}
	for _, ingress := range all {
		r.addOrders(ingress)
	}
	return r
}

// reviewNodes lists the ready nodes. If none is, the fault may be the control plane's, and it lists all.
func (r *review) reviewNodes(nodes []*v1.Node) {
	anyReady := slices.ContainsFunc(nodes, func(node *v1.Node) bool { return frontOf(node).ready })
	troubled := 0
	for _, node := range nodes {
		f := frontOf(node)
		if !f.eligible || anyReady && !f.ready {
			continue
		}
		if f.Serves && f.address != "" && len(r.addresses) < maxAddresses {
			r.addresses = append(r.addresses, networkingv1.IngressLoadBalancerIngress{IP: f.address})
		}
		if f.Problem == "" {
			continue
		}
		troubled++
		if troubled == 1 {
			r.nodeProblem = fmt.Sprintf("on node %s, %.300s", node.Name, f.Problem)
		}
	}
	if troubled > 1 {
		r.nodeProblem += fmt.Sprintf(" (%d more nodes have a problem)", troubled-1)
	}
}

func (r *review) stateOf(ingress served) networking.IngressState {
	f := &findings{networking.IngressState{Hosts: r.owners.hostsOf(ingress)}}
	for _, refusal := range ingress.spec.Refusals {
		f.problem(ingressspec.RefusedPrefix + refusal)
	}
	if len(ingress.spec.Routes) == 0 {
		f.problem("it has no path and no defaultBackend, so it leads nowhere")
	}
	r.reviewAuth(f, ingress)
	for _, route := range ingress.spec.Routes {
		r.reviewRoute(f, ingress, route)
	}
	for _, entry := range ingress.spec.TLS {
		r.reviewTLS(f, ingress, entry)
	}
	switch {
	case len(f.Hosts) == 0:
	case r.nodeProblem != "":
		f.problem(r.nodeProblem)
	case len(r.addresses) == 0:
		f.await("no node serves Ingresses yet")
	}
	return f.IngressState
}

func (r *review) reviewAuth(f *findings, ingress served) {
	name := ingress.spec.AuthSecret
	if name == "" {
		return
	}
	secret := r.state.Secrets.Get(cache.Key{Namespace: ingress.Namespace, Name: name})
	if secret == nil {
		f.problem("it answers 503, as the Secret " + name + " with its users does not exist")
	} else if _, err := ingressspec.UsersIn(secret.Data); err != nil {
		f.problem("it answers 503, as the Secret " + name + " " + err.Error())
	} else {
		f.use(secret)
	}
}

func (r *review) reviewRoute(f *findings, ingress served, route routing.Route) {
	// A default backend is first of all for the Ingress's own hosts.
	incidental := route.Host == routing.AnyHost && route.Match == routing.Fallback && len(ingress.Spec.Rules) > 0
	place := routing.Route{Host: route.Host, Path: route.ComparedPath(), Match: route.Match}
	switch taken, earlier := r.owners[route.Host] != ingress.Namespace, r.paths[place]; {
	case incidental && (taken || earlier != ""):
		return
	case taken && route.Host == routing.AnyHost:
		f.problem("an Ingress of another namespace already gets the requests for all other hosts; name a host")
		return
	case taken:
		f.problem("the host " + route.Host + " is served by an Ingress of another namespace")
		return
	case earlier != "" && earlier != ingress.Name:
		f.problem(fmt.Sprintf("%s%s is served by the older Ingress %s", route.Host, route.Path, earlier))
		return
	}
	r.paths[place] = ingress.Name
	r.reviewBackend(f, ingress.Namespace, route)
}

func (r *review) reviewBackend(f *findings, namespace string, route routing.Route) {
	service := r.state.Services.Get(cache.Key{Namespace: namespace, Name: route.Service})
	if problem := ingressspec.BackendProblem(route, service); problem != "" {
		f.problem(problem)
	} else if !r.readyIn(namespace).Has(route.Service) {
		f.await("the Service " + route.Service + " has no ready endpoint")
	}
}

func (r *review) readyIn(namespace string) sets.Set[string] {
	if r.ready[namespace] == nil {
		r.ready[namespace] = sets.New[string]()
		for _, slice := range r.state.EndpointSlices.InNamespace(namespace) {
			if hasReadyEndpoint(slice) {
				r.ready[namespace].Insert(slice.Labels[discoveryv1.LabelServiceName])
			}
		}
	}
	return r.ready[namespace]
}

func hasReadyEndpoint(slice *discoveryv1.EndpointSlice) bool {
	return slices.ContainsFunc(slice.Endpoints, func(endpoint discoveryv1.Endpoint) bool { return ptr.Deref(endpoint.Conditions.Ready, true) })
}
