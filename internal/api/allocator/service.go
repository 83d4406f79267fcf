// Package allocator chooses and checks cluster IPs, node ports and pod ranges. It is pure: the caller
// says what is in use, and must not let another write in between that reading and its own write.
package allocator

import (
	"fmt"
	"net/netip"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

// ServiceRanges are what Services draw from.
type ServiceRanges struct {
	ClusterIPs                  netip.Prefix
	FirstNodePort, LastNodePort int32
	// Salt keeps the Services of one name in two stores from getting the same node port.
	Salt string
}

// Service fills in the IP family, cluster IP and node ports that a valid Service lacks, and checks those it names.
// stored holds every stored Service. On an update that includes the old version, whose values stay allowed
// even if the ranges have changed since. An exhausted range gives an error of type field.ErrorTypeInternal.
func Service(service *v1.Service, ranges ServiceRanges, stored []*v1.Service) field.ErrorList {
	if service.Spec.Type == v1.ServiceTypeExternalName {
		return nil
	}
	addresses := newPool[netip.Addr](ranges.Salt)
	ports := newPool[int32](ranges.Salt)
	for _, other := range stored {
		name := other.Namespace + "/" + other.Name
		own := other.Namespace == service.Namespace && other.Name == service.Name
		if address, err := netip.ParseAddr(other.Spec.ClusterIP); err == nil {
			addresses.hold(address, name, own)
		}
		ports.hold(other.Spec.HealthCheckNodePort, name, own)
		for _, port := range other.Spec.Ports {
			ports.hold(port.NodePort, name, own)
		}
	}
	if errs := ipFamilies(&service.Spec, ranges.ClusterIPs); len(errs) > 0 {
		return errs
	}
	return append(clusterIP(service, ranges.ClusterIPs, addresses), nodePorts(service, ranges, ports)...)
}

func ipFamilies(spec *v1.ServiceSpec, prefix netip.Prefix) (errs field.ErrorList) {
	family := v1.IPv4Protocol
	other := v1.IPv6Protocol
	if prefix.Addr().Is6() {
		family, other = other, family
	}
	// Such a Service only names endpoints that the user keeps, which may be of either family.
	anyFamily := spec.ClusterIP == v1.ClusterIPNone && len(spec.Selector) == 0
	policy := v1.IPFamilyPolicySingleStack
	if anyFamily {
		policy = v1.IPFamilyPolicyRequireDualStack
	}
	policy = ptr.Deref(spec.IPFamilyPolicy, policy)
	spec.IPFamilyPolicy = &policy
	at := field.NewPath("spec")
	if policy == v1.IPFamilyPolicySingleStack && (len(spec.IPFamilies) > 1 || len(spec.ClusterIPs) > 1) {
		return field.ErrorList{field.Invalid(at.Child("ipFamilyPolicy"), policy, "allows one IP family and one cluster IP; remove the second")}
	}
	if len(spec.IPFamilies) == 0 {
		spec.IPFamilies = []v1.IPFamily{family}
	}
	if anyFamily {
		for _, missing := range []v1.IPFamily{family, other} {
			if policy != v1.IPFamilyPolicySingleStack && !slices.Contains(spec.IPFamilies, missing) {
				spec.IPFamilies = append(spec.IPFamilies, missing)
			}
		}
		return nil
	}
	only := fmt.Sprintf("this cluster's Services are %s only", family)
	if policy == v1.IPFamilyPolicyRequireDualStack {
		errs = append(errs, field.Invalid(at.Child("ipFamilyPolicy"), policy, only+"; use SingleStack or PreferDualStack"))
	}
	for i, asked := range spec.IPFamilies {
		if asked != family {
			errs = append(errs, field.Invalid(at.Child("ipFamilies").Index(i), asked, only))
		}
	}
	for i, text := range spec.ClusterIPs {
		if address, err := netip.ParseAddr(text); err == nil && address.Is6() != prefix.Addr().Is6() {
			errs = append(errs, field.Invalid(at.Child("clusterIPs").Index(i), text, only))
		}
	}
	return errs
}

func clusterIP(service *v1.Service, prefix netip.Prefix, addresses *pool[netip.Addr]) field.ErrorList {
	spec := &service.Spec
	at := field.NewPath("spec", "clusterIPs")
	// The network's own address and the broadcast address are left out.
	size := min(1<<min(prefix.Addr().BitLen()-prefix.Bits(), 30)-2, 1<<20)
	switch spec.ClusterIP {
	case v1.ClusterIPNone:
	case "":
		reserved := 0
		if size >= 16 {
			reserved = min(max(16, (size+2)/16), 256)
		}
		address, found := addresses.choose(service, size, reserved, func(i int) netip.Addr { return offset(prefix.Masked().Addr(), i+1, 0) })
		if !found {
			return field.ErrorList{field.InternalError(at, fmt.Errorf("no address of %s is free; delete a Service or widen the range", prefix))}
		}
		spec.ClusterIP = address.String()
	default:
		address, err := netip.ParseAddr(spec.ClusterIP)
		inRange := err == nil && prefix.Contains(address.Prev()) && prefix.Contains(address) && (address.Is6() || prefix.Contains(address.Next()))
		if complaint := addresses.reserve(address, inRange, prefix.String()); complaint != "" {
			return field.ErrorList{field.Invalid(at, spec.ClusterIP, complaint)}
		}
	}
	spec.ClusterIPs = []string{spec.ClusterIP}
	return nil
}

func nodePorts(service *v1.Service, ranges ServiceRanges, ports *pool[int32]) (errs field.ErrorList) {
	spec := &service.Spec
	balanced := spec.Type == v1.ServiceTypeLoadBalancer
	if !balanced && spec.Type != v1.ServiceTypeNodePort {
		return nil
	}
	span := fmt.Sprintf("%d-%d", ranges.FirstNodePort, ranges.LastNodePort)
	reserve := func(at *field.Path, port int32) {
		if complaint := ports.reserve(port, port >= ranges.FirstNodePort && port <= ranges.LastNodePort, span); complaint != "" {
			errs = append(errs, field.Invalid(at, port, complaint))
		}
	}
	choose := func(at *field.Path) int32 {
		size := int(ranges.LastNodePort-ranges.FirstNodePort) + 1
		reserved := 0
		if size > 16 {
			reserved = min(max(16, size/32), 128)
		}
		port, found := ports.choose(service, size, reserved, func(i int) int32 { return ranges.FirstNodePort + int32(i) })
		if !found {
			errs = append(errs, field.InternalError(at, fmt.Errorf("no node port in %s is free; delete a Service or widen the range", span)))
		}
		return port
	}
	portAt := func(i int) *field.Path { return field.NewPath("spec", "ports").Index(i).Child("nodePort") }
	healthAt := field.NewPath("spec", "healthCheckNodePort")

	// Named ports come first, so that none of them is chosen for another use.
	for i, port := range spec.Ports {
		if port.NodePort != 0 {
			reserve(portAt(i), port.NodePort)
		}
	}
	if health := spec.HealthCheckNodePort; health != 0 {
		if slices.ContainsFunc(spec.Ports, func(port v1.ServicePort) bool { return port.NodePort == health }) {
			errs = append(errs, field.Invalid(healthAt, health, "is also the nodePort of one of this Service's ports; choose another"))
		}
		reserve(healthAt, health)
	}
	for i := range spec.Ports {
		port := &spec.Ports[i]
		if port.NodePort != 0 || balanced && !ptr.Deref(spec.AllocateLoadBalancerNodePorts, true) {
			continue
		}
		// One port under two protocols, as for DNS, gets one node port.
		port.NodePort = sharedNodePort(spec.Ports, *port)
		if port.NodePort == 0 {
			port.NodePort = choose(portAt(i))
		}
	}
	if balanced && spec.ExternalTrafficPolicy == v1.ServiceExternalTrafficPolicyLocal && spec.HealthCheckNodePort == 0 {
		spec.HealthCheckNodePort = choose(healthAt)
	}
	return errs
}

func sharedNodePort(ports []v1.ServicePort, wanting v1.ServicePort) int32 {
	for _, twin := range ports {
		conflicts := func(port v1.ServicePort) bool {
			return port.NodePort == twin.NodePort && port.Protocol == wanting.Protocol
		}
		if twin.Port == wanting.Port && twin.NodePort != 0 && !slices.ContainsFunc(ports, conflicts) {
			return twin.NodePort
		}
	}
	return 0
}
