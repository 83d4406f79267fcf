package networking

import (
	"fmt"
	"net/netip"
	"slices"

	v1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	"berth/internal/api/columns"
)

// maxPolicyParts bounds the chains and sets that one policy takes in a node's kernel, which finds a set by a linear search.
const maxPolicyParts = 2000

// NetworkPolicies returns the catalogue entry.
func NetworkPolicies() catalog.Resource {
	type policy = *networkingv1.NetworkPolicy
	return catalog.Define(catalog.Resource{
		GroupVersionResource: networkingv1.SchemeGroupVersion.WithResource("networkpolicies"),
		Kind:                 "NetworkPolicy",
		ShortNames:           []string{"netpol"},
		Namespaced:           true,
		UnconditionalUpdate:  true,
	}, &networkingv1.NetworkPolicy{}, &networkingv1.NetworkPolicyList{}, catalog.Rules[policy]{
		Default:       defaultPolicy,
		PrepareCreate: func(p policy) { p.Generation = 1 },
		PrepareUpdate: func(p, old policy) { catalog.NextGeneration(p, old, apifield.Equal(p.Spec, old.Spec)) },
		ValidateName:  apivalidation.NameIsDNSSubdomain,
		Validate:      validatePolicy,
		Columns: []columns.Column[policy]{
			columns.Name[policy](),
			columns.Text("Pod-Selector", "The pods that it isolates.", func(p policy) string { return metav1.FormatLabelSelector(&p.Spec.PodSelector) }),
			columns.Age[policy](),
		},
	})
}

func defaultPolicy(policy *networkingv1.NetworkPolicy) {
	spec := &policy.Spec
	if len(spec.PolicyTypes) == 0 {
		spec.PolicyTypes = []networkingv1.PolicyType{networkingv1.PolicyTypeIngress}
		if len(spec.Egress) > 0 {
			spec.PolicyTypes = append(spec.PolicyTypes, networkingv1.PolicyTypeEgress)
		}
	}
	defaultPorts := func(ports []networkingv1.NetworkPolicyPort) {
		for i := range ports {
			apifield.Fill(&ports[i].Protocol, new(v1.ProtocolTCP))
		}
	}
	for _, rule := range spec.Ingress {
		defaultPorts(rule.Ports)
	}
	for _, rule := range spec.Egress {
		defaultPorts(rule.Ports)
	}
}

func validatePolicy(c *apifield.Checker, policy *networkingv1.NetworkPolicy) {
	spec, at := &policy.Spec, field.NewPath("spec")
	validatePolicySelector(c, at.Child("podSelector"), &spec.PodSelector)
	parts := 0
	validateRule := func(at *field.Path, ports []networkingv1.NetworkPolicyPort, peersField string, peers []networkingv1.NetworkPolicyPeer) {
		for i, port := range ports {
			validatePolicyPort(c, at.Child("ports").Index(i), port)
		}
		for i, peer := range peers {
			validatePeer(c, at.Child(peersField).Index(i), peer)
		}
		selectors := slices.DeleteFunc(slices.Clone(peers), func(peer networkingv1.NetworkPolicyPeer) bool { return peer.IPBlock != nil })
		parts += 1 + len(ports) + len(selectors)
	}
	for i, rule := range spec.Ingress {
		validateRule(at.Child("ingress").Index(i), rule.Ports, "from", rule.From)
	}
	for i, rule := range spec.Egress {
		validateRule(at.Child("egress").Index(i), rule.Ports, "to", rule.To)
	}
	c.ForbidIf(parts > maxPolicyParts, at, fmt.Sprintf("has %d rules, ports and selectors, and may have %d; split it into several policies", parts, maxPolicyParts))
	if len(spec.PolicyTypes) > 2 {
		c.ForbidIf(true, at.Child("policyTypes"), "may have only Ingress and Egress")
		return
	}
	for i, policyType := range spec.PolicyTypes {
		apifield.OneOf(c, at.Child("policyTypes").Index(i), policyType, networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress)
	}
}

func validatePolicySelector(c *apifield.Checker, at *field.Path, selector *metav1.LabelSelector) {
	c.Add(metavalidation.ValidateLabelSelector(selector, metavalidation.LabelSelectorValidationOptions{}, at)...)
}

func validatePolicyPort(c *apifield.Checker, at *field.Path, port networkingv1.NetworkPolicyPort) {
	apifield.OneOfIfSet(c, at.Child("protocol"), port.Protocol, v1.ProtocolTCP, v1.ProtocolUDP, v1.ProtocolSCTP)
	if port.Port != nil {
		c.PortNumberOrName(at.Child("port"), *port.Port)
	}
	switch {
	case port.EndPort == nil:
	case port.Port == nil || port.Port.Type != intstr.Int:
		apifield.Invalid(c, at.Child("endPort"), *port.EndPort, "needs a port that is a number, at which the range begins")
	default:
		apifield.InvalidIf(c, *port.EndPort < port.Port.IntVal, at.Child("endPort"), *port.EndPort, "may not be less than port")
		c.PortNumber(at.Child("endPort"), *port.EndPort)
	}
}

func validatePeer(c *apifield.Checker, at *field.Path, peer networkingv1.NetworkPolicyPeer) {
	validatePolicySelector(c, at.Child("podSelector"), peer.PodSelector)
	validatePolicySelector(c, at.Child("namespaceSelector"), peer.NamespaceSelector)
	selects := peer.PodSelector != nil || peer.NamespaceSelector != nil
	c.RequireIf(!selects && peer.IPBlock == nil, at, "give a podSelector, a namespaceSelector or an ipBlock; for every peer, leave the list out")
	c.ForbidIf(selects && peer.IPBlock != nil, at, "may not have both an ipBlock and a selector; give each an entry of its own")
	if peer.IPBlock != nil {
		validateBlock(c, at.Child("ipBlock"), peer.IPBlock)
	}
}

func validateBlock(c *apifield.Checker, at *field.Path, block *networkingv1.IPBlock) {
	if !c.Require(at.Child("cidr"), block.CIDR) {
		return
	}
	c.CIDR(at.Child("cidr"), block.CIDR)
	whole, err := netip.ParsePrefix(block.CIDR)
	if err != nil {
		return
	}
	for i, text := range block.Except {
		c.CIDR(at.Child("except").Index(i), text)
		if part, err := netip.ParsePrefix(text); err == nil {
			outside := !whole.Contains(part.Masked().Addr()) || part.Bits() <= whole.Bits()
			apifield.InvalidIf(c, outside, at.Child("except").Index(i), text, "must be a smaller range within cidr")
		}
	}
}
