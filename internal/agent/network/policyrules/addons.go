package policyrules

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/api/policyfeed"
)

// The helper does the work of pods that a cluster of Kubernetes has. Policies are written for those, so it counts as them.

const (
	nameLabel = "app.kubernetes.io/name"
	dnsPort   = 53
)

func nameServerPods() []policyfeed.Identity {
	return []policyfeed.Identity{{
		Namespace: metav1.NamespaceSystem,
		Labels:    map[string]string{"k8s-app": "kube-dns"},
		Ports:     []policyfeed.Port{{Name: "dns", Protocol: v1.ProtocolUDP, Number: dnsPort}, {Name: "dns-tcp", Protocol: v1.ProtocolTCP, Number: dnsPort}},
	}}
}

func proxyPods() []policyfeed.Identity {
	const instanceLabel = "app.kubernetes.io/instance"
	return []policyfeed.Identity{
		{Namespace: metav1.NamespaceSystem, Labels: map[string]string{nameLabel: "berth-ingress"}},
		{Namespace: metav1.NamespaceSystem, Labels: map[string]string{nameLabel: "traefik", instanceLabel: "traefik-kube-system"}},
		{Namespace: "traefik", Labels: map[string]string{nameLabel: "traefik", instanceLabel: "traefik-traefik"}},
		{Namespace: "ingress-nginx", Labels: map[string]string{nameLabel: "ingress-nginx", instanceLabel: "ingress-nginx", "app.kubernetes.io/component": "controller"}},
	}
}

func isAddOnNamespace(name string) bool {
	return slices.ContainsFunc(slices.Concat(nameServerPods(), proxyPods()), func(pod policyfeed.Identity) bool { return pod.Namespace == name })
}

// selectsAny adds to each namespace the labels that Helm and the controllers' manifests would have given it.
func (s selection) selectsAny(addOns []policyfeed.Identity, state *policyfeed.State) bool {
	return slices.ContainsFunc(addOns, func(pod policyfeed.Identity) bool {
		namespaceLabels := map[string]string{"name": pod.Namespace, nameLabel: pod.Namespace}
		maps.Copy(namespaceLabels, state.NamespaceLabels(pod.Namespace))
		_, selected := s.portOf(pod)
		return selected && s.hasNamespace(pod.Namespace, namespaceLabels)
	})
}
