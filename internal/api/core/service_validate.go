package core

import (
	"fmt"
	"net/netip"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
)

const (
	maxAffinitySeconds = 86400
	onlyLoadBalancer   = "may be set only when type is LoadBalancer"
)

func validateService(c *apifield.Checker, service *v1.Service) {
	spec := &service.Spec
	at := field.NewPath("spec")
	apifield.OneOf(c, at.Child("type"), spec.Type, v1.ServiceTypeClusterIP, v1.ServiceTypeNodePort, v1.ServiceTypeLoadBalancer, v1.ServiceTypeExternalName)
	c.Add(metavalidation.ValidateLabels(spec.Selector, at.Child("selector"))...)
	validateServicePorts(c, at.Child("ports"), spec)
	if hasClusterIP(spec) {
		validateClusterIPs(c, at, spec)
	} else {
		const detail = "may not be set when type is ExternalName"
		c.Named(at.Child("externalName"), strings.TrimSuffix(spec.ExternalName, "."), validation.IsDNS1123Subdomain)
		c.ForbidIf(len(spec.ClusterIPs) > 0, at.Child("clusterIPs"), detail)
		c.ForbidIf(len(spec.IPFamilies) > 0, at.Child("ipFamilies"), detail)
		c.ForbidIf(spec.IPFamilyPolicy != nil, at.Child("ipFamilyPolicy"), detail)
	}
	for i, address := range spec.ExternalIPs {
		c.RoutableIP(at.Child("externalIPs").Index(i), address)
	}
	validateTraffic(c, at, spec)
	validateLoadBalancer(c, at, service)
}

func validateServicePorts(c *apifield.Checker, at *field.Path, spec *v1.ServiceSpec) {
	c.RequireIf(len(spec.Ports) == 0 && hasClusterIP(spec) && spec.ClusterIP != v1.ClusterIPNone, at, "only a headless or ExternalName Service can do without")
	names := sets.New[string]()
	ports := sets.New[string]()
	nodePorts := sets.New[string]()
	for i, port := range spec.Ports {
		at := at.Index(i)
		c.RequireIf(port.Name == "" && len(spec.Ports) > 1, at.Child("name"), "each of several ports needs a name")
		if port.Name != "" {
			c.Named(at.Child("name"), port.Name, validation.IsDNS1123Label)
			c.Unique(at.Child("name"), port.Name, names)
		}
		c.PortNumber(at.Child("port"), port.Port)
		c.PortNumberOrName(at.Child("targetPort"), port.TargetPort)
		c.PortProtocols(at, port.Protocol, port.AppProtocol)
		c.Unique(at, fmt.Sprintf("%d/%s", port.Port, port.Protocol), ports)
		if port.NodePort != 0 {
			c.ForbidIf(spec.Type == v1.ServiceTypeClusterIP, at.Child("nodePort"), "may not be set when type is ClusterIP; use NodePort")
			c.PortNumber(at.Child("nodePort"), port.NodePort)
			c.Unique(at.Child("nodePort"), fmt.Sprintf("%d/%s", port.NodePort, port.Protocol), nodePorts)
		}
	}
}

func validateClusterIPs(c *apifield.Checker, at *field.Path, spec *v1.ServiceSpec) {
	apifield.OneOfIfSet(c, at.Child("ipFamilyPolicy"), spec.IPFamilyPolicy,
		v1.IPFamilyPolicySingleStack, v1.IPFamilyPolicyPreferDualStack, v1.IPFamilyPolicyRequireDualStack)
	families := sets.New[string]()
	for i, family := range spec.IPFamilies {
		apifield.OneOf(c, at.Child("ipFamilies").Index(i), family, v1.IPv4Protocol, v1.IPv6Protocol)
		c.Unique(at.Child("ipFamilies").Index(i), string(family), families)
	}
	if len(spec.ClusterIPs) == 0 {
		return
	}
	at = at.Child("clusterIPs")
	apifield.InvalidIf(c, spec.ClusterIPs[0] != spec.ClusterIP, at, spec.ClusterIPs[0], "must start with the value of clusterIP")
	if spec.ClusterIPs[0] == v1.ClusterIPNone {
		c.MaxItems(at, len(spec.ClusterIPs), 1)
		apifield.InvalidIf(c, hasNodePorts(spec), at.Index(0), v1.ClusterIPNone, "a headless Service must have type ClusterIP")
		return
	}
	c.OnePerFamily(at, spec.ClusterIPs, c.IP)
	for i, address := range spec.ClusterIPs[:min(len(spec.ClusterIPs), len(spec.IPFamilies))] {
		apifield.InvalidIf(c, apifield.IPFamily(address) != spec.IPFamilies[i], at.Index(i), address, fmt.Sprintf("must be of the family in ipFamilies[%d]", i))
	}
}

func validateTraffic(c *apifield.Checker, at *field.Path, spec *v1.ServiceSpec) {
	apifield.OneOf(c, at.Child("sessionAffinity"), spec.SessionAffinity, v1.ServiceAffinityNone, v1.ServiceAffinityClientIP)
	if spec.SessionAffinity == v1.ServiceAffinityClientIP {
		seconds := *spec.SessionAffinityConfig.ClientIP.TimeoutSeconds
		apifield.Invalid(c, at.Child("sessionAffinityConfig", "clientIP", "timeoutSeconds"), seconds, validation.IsInRange(int(seconds), 1, maxAffinitySeconds)...)
	}
	if at := at.Child("externalTrafficPolicy"); reachableFromOutside(spec) {
		apifield.OneOf(c, at, spec.ExternalTrafficPolicy, v1.ServiceExternalTrafficPolicyCluster, v1.ServiceExternalTrafficPolicyLocal)
	} else {
		c.ForbidIf(spec.ExternalTrafficPolicy != "", at, "needs type NodePort or LoadBalancer, or externalIPs")
	}
	apifield.OneOfIfSet(c, at.Child("internalTrafficPolicy"), spec.InternalTrafficPolicy, v1.ServiceInternalTrafficPolicyCluster, v1.ServiceInternalTrafficPolicyLocal)
	apifield.OneOfIfSet(c, at.Child("trafficDistribution"), spec.TrafficDistribution,
		"PreferClose", v1.ServiceTrafficDistributionPreferSameZone, v1.ServiceTrafficDistributionPreferSameNode)
}

func validateLoadBalancer(c *apifield.Checker, at *field.Path, service *v1.Service) {
	spec := &service.Spec
	if spec.HealthCheckNodePort != 0 {
		c.ForbidIf(!hasHealthCheck(spec), at.Child("healthCheckNodePort"), onlyLoadBalancer+" and externalTrafficPolicy is Local")
		c.PortNumber(at.Child("healthCheckNodePort"), spec.HealthCheckNodePort)
	}
	c.ForbidIf(spec.AllocateLoadBalancerNodePorts != nil && !isLoadBalancer(spec), at.Child("allocateLoadBalancerNodePorts"), onlyLoadBalancer)
	if spec.LoadBalancerClass != nil {
		c.ForbidIf(!isLoadBalancer(spec), at.Child("loadBalancerClass"), onlyLoadBalancer)
		c.Named(at.Child("loadBalancerClass"), *spec.LoadBalancerClass, content.IsLabelKey)
	}
	c.ForbidIf(len(spec.LoadBalancerSourceRanges) > 0 && !isLoadBalancer(spec), at.Child("loadBalancerSourceRanges"), onlyLoadBalancer)
	for i, source := range spec.LoadBalancerSourceRanges {
		c.CIDR(at.Child("loadBalancerSourceRanges").Index(i), strings.TrimSpace(source))
	}
	if sources, annotated := service.Annotations[v1.AnnotationLoadBalancerSourceRangesKey]; annotated && len(spec.LoadBalancerSourceRanges) == 0 {
		at := field.NewPath("metadata", "annotations").Key(v1.AnnotationLoadBalancerSourceRangesKey)
		c.ForbidIf(!isLoadBalancer(spec), at, onlyLoadBalancer)
		for source := range strings.FieldsFuncSeq(strings.TrimSpace(sources), func(r rune) bool { return r == ',' }) {
			c.CIDR(at, strings.TrimSpace(source))
		}
	}
}

func validateServiceUpdate(c *apifield.Checker, service, old *v1.Service) {
	spec := &service.Spec
	was := &old.Spec
	at := field.NewPath("spec")
	if hasClusterIP(spec) && len(spec.ClusterIPs) > 0 && len(was.ClusterIPs) > 0 {
		apifield.Immutable(c, at.Child("clusterIPs").Index(0), spec.ClusterIPs[0], was.ClusterIPs[0])
	}
	if isLoadBalancer(spec) && isLoadBalancer(was) {
		apifield.Immutable(c, at.Child("loadBalancerClass"), spec.LoadBalancerClass, was.LoadBalancerClass)
	}
	if hasHealthCheck(spec) && hasHealthCheck(was) {
		apifield.Immutable(c, at.Child("healthCheckNodePort"), spec.HealthCheckNodePort, was.HealthCheckNodePort)
	}
}

func validateServiceStatus(c *apifield.Checker, service, _ *v1.Service) {
	points := service.Status.LoadBalancer.Ingress
	at := field.NewPath("status", "loadBalancer", "ingress")
	if !isLoadBalancer(&service.Spec) {
		c.ForbidIf(len(points) > 0, at, onlyLoadBalancer)
		return
	}
	for i, point := range points {
		at := at.Index(i)
		if point.IP != "" {
			c.IP(at.Child("ip"), point.IP)
		}
		c.ForbidIf(point.IP == "" && point.IPMode != nil, at.Child("ipMode"), "may be set only together with ip")
		apifield.OneOfIfSet(c, at.Child("ipMode"), point.IPMode, v1.LoadBalancerIPModeVIP, v1.LoadBalancerIPModeProxy)
		c.Optional(at.Child("hostname"), point.Hostname, validation.IsDNS1123Subdomain)
		_, err := netip.ParseAddr(point.Hostname)
		apifield.InvalidIf(c, err == nil, at.Child("hostname"), point.Hostname, "must be a DNS name; an address goes in ip")
	}
}
