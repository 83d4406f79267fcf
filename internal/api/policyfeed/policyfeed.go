// Package policyfeed is what a node learns to enforce NetworkPolicies: the policies, and the labels behind each pod's address.
// It has no other part of a pod, so a node needs no right to read those of the others.
package policyfeed

import (
	"fmt"
	"net/netip"

	v1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/api/podspec"
)

const (
	// Path answers a node's GET with one Update in JSON after another. The first is a Reset.
	Path = "/berth/v1/network-policies"
	// RevisionPath, followed by a namespace, answers with the Revision that has all of its policies.
	RevisionPath = Path + "/revisions/"

	// Annotation is "true" on a Node whose agent follows the feed. That agent says itself where it cannot enforce a policy.
	Annotation = "io.berth.network-policies"
	// WhyNotFollowed completes a sentence about any other Node.
	WhyNotFollowed = "has an agent that needs an upgrade, or --cluster-network=off"
	// ReasonNotEnforced is that of the Event about a pod which a policy selects in vain.
	ReasonNotEnforced = "NetworkPolicyNotEnforced"
)

// IsFollowedBy goes by the Annotation.
func IsFollowedBy(node *v1.Node) bool { return node.Annotations[Annotation] == "true" }

// Update is a change of a State. It is a message between releases and a stored format, so it only gains fields.
type Update struct {
	// Reset drops all that came before.
	Reset bool `json:"reset,omitempty"`
	// Revision is the one of the store up to which every change of a policy has been told, or 0 if that has not moved.
	Revision   uint64      `json:"revision,omitempty"`
	Policies   []Policy    `json:"policies,omitempty"`
	Namespaces []Namespace `json:"namespaces,omitempty"`
	Groups     []Group     `json:"groups,omitempty"`
	// Freed are the addresses that no pod has any more, or that more than one claims.
	Freed []netip.Addr `json:"freed,omitempty"`
	// Own, unless it is nil, has all addresses by which the cluster knows the pods of the node that reads it.
	Own map[netip.Addr]types.NamespacedName `json:"own,omitzero"`
}

// Policy has been deleted if it has no Spec.
type Policy struct {
	Namespace string                          `json:"namespace"`
	Name      string                          `json:"name"`
	Spec      *networkingv1.NetworkPolicySpec `json:"spec,omitempty"`
}

// PolicyOf shares the object's spec, and nothing else of it.
func PolicyOf(policy *networkingv1.NetworkPolicy) Policy {
	return Policy{Namespace: policy.Namespace, Name: policy.Name, Spec: new(policy.Spec)}
}

// Namespace has been deleted if it has no Labels.
type Namespace struct {
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels,omitempty"`
}

// Group gives addresses an identity, in place of any that they had.
type Group struct {
	Identity
	Addresses []netip.Addr `json:"addresses"`
}

// Identity is all that a policy can ask about a pod. The pods of a workload share one.
type Identity struct {
	Namespace string            `json:"namespace"`
	Labels    map[string]string `json:"labels,omitempty"`
	Ports     []Port            `json:"ports,omitempty"`
}

// Port is one that has a name.
type Port struct {
	Name     string      `json:"name"`
	Protocol v1.Protocol `json:"protocol"`
	Number   uint16      `json:"number"`
}

// IdentityOf takes a pod with its defaults.
func IdentityOf(pod *v1.Pod) Identity {
	identity := Identity{Namespace: pod.Namespace, Labels: pod.Labels}
	add := func(container *v1.Container) {
		for _, port := range container.Ports {
			if port.Name != "" {
				identity.Ports = append(identity.Ports, Port{port.Name, port.Protocol, uint16(port.ContainerPort)})
			}
		}
	}
	for i := range pod.Spec.Containers {
		add(&pod.Spec.Containers[i])
	}
	for i := range pod.Spec.InitContainers {
		if podspec.IsSidecar(&pod.Spec.InitContainers[i]) {
			add(&pod.Spec.InitContainers[i])
		}
	}
	return identity
}

// Key is the same for equal identities. fmt prints a map in the order of its keys.
func (i Identity) Key() string { return fmt.Sprintf("%q%q%v", i.Namespace, i.Labels, i.Ports) }

// Port is 0 for a name that the pod does not have. Of two containers that have it, the first counts, as for a Service.
func (i Identity) Port(name string, protocol v1.Protocol) uint16 {
	for _, port := range i.Ports {
		if port.Name == name && port.Protocol == protocol {
			return port.Number
		}
	}
	return 0
}
