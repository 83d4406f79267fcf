package ingress

import (
	"maps"

	v1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/helper/names"
)

func (c *Cluster) change(apply func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	apply()
	c.changed.Notify()
}

// ingressFeed implements apiclient.Observer.
type ingressFeed struct{ *Cluster }

func (f ingressFeed) Listed(all []*networkingv1.Ingress) {
	f.change(func() {
		f.ingresses = map[names.Key]*networkingv1.Ingress{}
		for _, ingress := range all {
			f.put(ingress)
		}
	})
}

func (f ingressFeed) Changed(ingress *networkingv1.Ingress) { f.change(func() { f.put(ingress) }) }

func (f ingressFeed) Deleted(last *networkingv1.Ingress) {
	f.change(func() { delete(f.ingresses, keyOf(last)) })
}

// put keeps only what the node goes by, so that a change of the addresses is none to it.
func (f ingressFeed) put(ingress *networkingv1.Ingress) {
	delete(f.ingresses, keyOf(ingress))
	if !isForBerth(ingress) {
		return
	}
	meta := metav1.ObjectMeta{Namespace: ingress.Namespace, Name: ingress.Name, CreationTimestamp: ingress.CreationTimestamp, Annotations: maps.Clone(ingress.Annotations)}
	delete(meta.Annotations, v1.LastAppliedConfigAnnotation)
	f.ingresses[keyOf(ingress)] = &networkingv1.Ingress{ObjectMeta: meta, Spec: ingress.Spec}
}

// nodeFeed implements apiclient.Observer.
type nodeFeed struct{ *Cluster }

func (f nodeFeed) Listed(all []*v1.Node) {
	for _, node := range all {
		f.Changed(node)
	}
}

func (f nodeFeed) Changed(node *v1.Node) { f.change(func() { f.node = node }) }

// Deleted keeps the last version, as the node is about to register again.
func (nodeFeed) Deleted(*v1.Node) {}
