package ingresses

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/api/ingressspec"
	"berth/internal/api/networking"
	"berth/internal/controller/cache"
	"berth/internal/controller/controllertest"
	"berth/internal/helper/routing"
	"berth/internal/helper/routing/routingtest"
)

// world has a node that serves, and the Service web with a ready endpoint.
type world struct {
	*controllertest.World
	t          *testing.T
	controller *Controller
}

func newWorld(t *testing.T) *world {
	w := &world{World: controllertest.New(t), t: t}
	w.controller = &Controller{state: w.State, issuer: newIssuer(Config{}, w.State, slog.New(slog.DiscardHandler))}
	w.putNode(networking.NodeState{Serves: true})
	w.Services.Put(controllertest.With(w.World, &v1.Service{}, "metadata: {namespace: default, name: web}, spec: {ports: [{port: 80}]}"))
	w.EndpointSlices.Put(controllertest.With(w.World, &discoveryv1.EndpointSlice{},
		"metadata: {namespace: default, name: web, labels: {kubernetes.io/service-name: web}}, endpoints: [{addresses: [10.0.0.1]}]"))
	return w
}

func (w *world) putNode(state networking.NodeState) {
	node := controllertest.With(w.World, &v1.Node{}, "metadata: {name: a}, status: {addresses: [{type: InternalIP, address: 192.0.2.1}]}")
	node.Annotations = map[string]string{networking.NodeAnnotation: state.String()}
	w.Nodes.Put(node)
}

func (w *world) putCertificate(expires time.Time, labels map[string]string, names ...string) {
	certificate, key := routingtest.Certificate(w.t, expires, names...)
	w.Secrets.Put(&v1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web-tls", ResourceVersion: "7", Labels: labels},
		Data:       map[string][]byte{v1.TLSCertKey: certificate, v1.TLSPrivateKeyKey: key},
	})
}

func rule(host, service string) string {
	return fmt.Sprintf("{host: %q, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: %s, port: {number: 80}}}}]}}", host, service)
}

// apply keeps the state and the age of an Ingress that exists, and returns it once the controller has come to rest.
func (w *world) apply(namespace, name, annotations, spec string) *networkingv1.Ingress {
	ingress := controllertest.With(w.World, &networkingv1.Ingress{}, fmt.Sprintf("metadata: {namespace: %s, name: %s, annotations: {%s}}, spec: {%s}", namespace, name, annotations, spec))
	w.Now = w.Now.Add(time.Second)
	ingress.CreationTimestamp = metav1.NewTime(w.Now)
	if old := w.Ingresses.Get(cache.KeyOf(ingress)); old != nil {
		ingress.CreationTimestamp, ingress.Status = old.CreationTimestamp, old.Status
		networking.StateOf(old).WriteTo(ingress)
	}
	w.Ingresses.Put(ingress)
	for range 5 {
		writes := slices.Concat(w.controller.Plan(cache.Key{}, w.Now, nil).Stages...)
		if len(writes) == 0 {
			return w.Ingresses.Get(cache.KeyOf(ingress))
		}
		for _, write := range writes {
			w.Ingresses.Put(write.Object)
		}
	}
	w.t.Fatal("the controller does not come to rest")
	return nil
}

func TestAnIngressSaysWhyItFails(t *testing.T) {
	const acme = "kubernetes.io/tls-acme: 'true'"
	plain := "rules: [" + rule("a.test", "web") + "]"
	secure := plain + ", tls: [{hosts: [a.test], secretName: web-tls}]"
	month := 30 * 24 * time.Hour
	for want, c := range map[string]struct {
		annotations, spec string
		prepare           func(*world)
	}{
		"{[a.test] [] [] [] [] []} [192.0.2.1]":                       {spec: plain},
		"{[] [] [] [] [] []} []":                                      {spec: plain + ", ingressClassName: traefik"},
		"[web-tls@7] [] [web-tls expires at 2030-01-31T00:00:00Z and": {spec: secure, prepare: func(w *world) { w.putCertificate(w.Now.Add(month), nil, "*.test") }},
		"the Service wbe does not exist":                              {spec: "rules: [" + rule("a.test", "wbe") + "]"},
		"the Service web has no TCP port 8080":                        {spec: strings.Replace(plain, "80", "8080", 1)},
		"[] [the Service web has no ready endpoint]":                  {spec: plain, prepare: func(w *world) { w.EndpointSlices.Remove(w.EndpointSlices.All()[0]) }},
		"the Secret web-tls does not exist":                           {spec: secure},
		"expired at 2030-01-01":                                       {spec: secure, prepare: func(w *world) { w.putCertificate(w.Now, nil, "a.test") }},
		"is not for a.test":                                           {spec: secure, prepare: func(w *world) { w.putCertificate(w.Now.Add(month), nil, "b.test") }},
		"a certificate for a.test is being ordered":                   {annotations: acme, spec: plain},
		"is not from ACME":                                            {annotations: acme, spec: plain, prepare: func(w *world) { w.putCertificate(w.Now.Add(month), nil, "a.test") }},
		"gives no certificate for *.test":                             {annotations: acme, spec: "rules: [" + rule("*.test", "web") + "]"},
		"the Secret users with its users does not exist":              {annotations: "ingress.kubernetes.io/auth-type: basic, ingress.kubernetes.io/auth-secret: users", spec: plain},
		"[no node serves Ingresses yet]} []":                          {spec: plain, prepare: func(w *world) { w.putNode(networking.NodeState{}) }},
		"[on node a, port 80 is held]":                                {spec: plain, prepare: func(w *world) { w.putNode(networking.NodeState{Problem: "port 80\nis held"}) }},
		"a.test/ is served by the older Ingress z":                    {spec: plain, prepare: func(w *world) { w.apply("default", "z", "", plain) }},
	} {
		w := newWorld(t)
		if c.prepare != nil {
			c.prepare(w)
		}
		ingress := w.apply("default", "web", c.annotations, c.spec)
		var addresses []string
		for _, address := range ingress.Status.LoadBalancer.Ingress {
			addresses = append(addresses, address.IP)
		}
		if got := fmt.Sprint(networking.StateOf(ingress), addresses); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestACertificateIsOrderedAtTwoThirdsOfItsLifeOrWhenItDoesNotFit(t *testing.T) {
	w := newWorld(t)
	expires := w.Now.Add(80 * 24 * time.Hour)
	for _, c := range []struct {
		issuer, name string
		due          time.Time
	}{
		{w.controller.issuer.id, "a.test", expires.Add(-30 * 24 * time.Hour)},
		{w.controller.issuer.id, "b.test", time.Time{}},
		{"staging", "a.test", time.Time{}},
	} {
		w.putCertificate(expires, map[string]string{issuerLabel: c.issuer}, c.name)
		w.apply("default", "web", "kubernetes.io/tls-acme: 'true'", "rules: ["+rule("a.test", "web")+"]")
		if _, order, at := w.controller.issuer.next(); order == nil || !at.Equal(c.due) {
			t.Errorf("%+v: the order %+v is due at %s", c, order, at)
		}
	}
	w.apply("thief", "web", "kubernetes.io/tls-acme: 'true'", "rules: ["+rule("a.test", "web")+"]")
	if orders := w.controller.issuer.orders; len(orders) != 1 {
		t.Errorf("another namespace orders a certificate for the host: %v", orders)
	}
}

// servedBy is the namespace that gets the requests for a name, but for a catch-all.
func (w *world) servedBy(name string) (namespaces []string) {
	for _, host := range []string{name, routing.WildcardOf(name)} {
		for _, ingress := range w.Ingresses.All() {
			if slices.Contains(networking.StateOf(ingress).Hosts, host) {
				namespaces = append(namespaces, ingress.Namespace)
			}
		}
		if len(namespaces) > 0 {
			break
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(namespaces)))
}

func TestNoNamespaceTakesANameThatAnotherServes(t *testing.T) {
	hosts := []string{"a.one.test", "b.one.test", "*.one.test", "a.two.test", "*.two.test", "one.test"}
	for seed := range uint64(100) {
		random, w := rand.New(rand.NewPCG(seed, 0)), newWorld(t)
		for range 15 {
			before := map[string][]string{}
			for _, name := range hosts {
				before[name] = w.servedBy(name)
			}
			namespace := fmt.Sprint("ns", random.IntN(3))
			asked := w.apply(namespace, fmt.Sprint("i", random.IntN(2)), "", "rules: ["+rule(hosts[random.IntN(6)], "web")+", "+rule(hosts[random.IntN(6)], "web")+"]")
			for _, name := range hosts {
				now := w.servedBy(name)
				switch {
				case len(now) > 1:
					t.Fatalf("seed %d: %v serve %s", seed, now, name)
				case len(before[name]) == 1 && before[name][0] != namespace && slices.Equal(now, []string{namespace}):
					t.Fatalf("seed %d: %s has taken %s from %s", seed, namespace, name, before[name])
				case len(now) == 0 && slices.Contains(ingressspec.Of(asked).Hosts(), name):
					t.Fatalf("seed %d: nobody serves %s", seed, name)
				}
			}
		}
	}
}
