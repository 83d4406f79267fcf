package core

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	"berth/internal/api/columns"
)

// Services returns the catalogue entry. Its rules accept a Service without a cluster IP or node ports, which the server allocates afterwards.
func Services() catalog.Resource {
	return catalog.Define(catalog.Resource{
		GroupVersionResource: v1.SchemeGroupVersion.WithResource("services"),
		Kind:                 "Service",
		ShortNames:           []string{"svc"},
		Categories:           []string{"all"},
		Namespaced:           true,
		CreateOnUpdate:       true,
		UnconditionalUpdate:  true,
		ReturnDeletedObject:  true,
	}, &v1.Service{}, &v1.ServiceList{}, catalog.Rules[*v1.Service]{
		ValidateName: apivalidation.NameIsDNS1035Label,
		Default:      defaultService,
		PrepareCreate: func(service *v1.Service) {
			service.Status = v1.ServiceStatus{}
			if spec := &service.Spec; spec.ClusterIP != "" && len(spec.ClusterIPs) == 0 {
				spec.ClusterIPs = []string{spec.ClusterIP}
			}
		},
		PrepareUpdate: func(service, old *v1.Service) {
			service.Status = old.Status
			if !isLoadBalancer(&service.Spec) {
				service.Status = v1.ServiceStatus{Conditions: old.Status.Conditions}
			}
			keepAllocated(&service.Spec, &old.Spec)
			dropWithOldType(&service.Spec, &old.Spec)
		},
		Validate:       validateService,
		ValidateUpdate: validateServiceUpdate,
		PrepareStatus:  func(service, old *v1.Service) { service.Spec = old.Spec },
		ValidateStatus: validateServiceStatus,
		Fields: func(service *v1.Service) fields.Set {
			return fields.Set{"spec.clusterIP": service.Spec.ClusterIP, "spec.type": string(service.Spec.Type)}
		},
		Columns: serviceColumns(),
	})
}

func isLoadBalancer(spec *v1.ServiceSpec) bool { return spec.Type == v1.ServiceTypeLoadBalancer }
func hasClusterIP(spec *v1.ServiceSpec) bool   { return spec.Type != v1.ServiceTypeExternalName }
func hasNodePorts(spec *v1.ServiceSpec) bool {
	return isLoadBalancer(spec) || spec.Type == v1.ServiceTypeNodePort
}

func hasHealthCheck(spec *v1.ServiceSpec) bool {
	return isLoadBalancer(spec) && spec.ExternalTrafficPolicy == v1.ServiceExternalTrafficPolicyLocal
}

func reachableFromOutside(spec *v1.ServiceSpec) bool {
	return hasNodePorts(spec) || spec.Type == v1.ServiceTypeClusterIP && len(spec.ExternalIPs) > 0
}

func defaultService(service *v1.Service) {
	spec := &service.Spec
	apifield.Fill(&spec.Type, v1.ServiceTypeClusterIP)
	apifield.Fill(&spec.SessionAffinity, v1.ServiceAffinityNone)
	switch spec.SessionAffinity {
	case v1.ServiceAffinityNone:
		spec.SessionAffinityConfig = nil
	case v1.ServiceAffinityClientIP:
		apifield.Fill(&spec.SessionAffinityConfig, &v1.SessionAffinityConfig{})
		apifield.Fill(&spec.SessionAffinityConfig.ClientIP, &v1.ClientIPConfig{})
		apifield.Fill(&spec.SessionAffinityConfig.ClientIP.TimeoutSeconds, new(v1.DefaultClientIPServiceAffinitySeconds))
	}
	for i := range spec.Ports {
		port := &spec.Ports[i]
		apifield.Fill(&port.Protocol, v1.ProtocolTCP)
		if port.TargetPort == intstr.FromInt32(0) || port.TargetPort == intstr.FromString("") {
			port.TargetPort = intstr.FromInt32(port.Port)
		}
	}
	if reachableFromOutside(spec) {
		apifield.Fill(&spec.ExternalTrafficPolicy, v1.ServiceExternalTrafficPolicyCluster)
	}
	if hasClusterIP(spec) {
		apifield.Fill(&spec.InternalTrafficPolicy, new(v1.ServiceInternalTrafficPolicyCluster))
	} else {
		spec.InternalTrafficPolicy = nil
	}
	if isLoadBalancer(spec) {
		apifield.Fill(&spec.AllocateLoadBalancerNodePorts, new(true))
		for i := range service.Status.LoadBalancer.Ingress {
			if ingress := &service.Status.LoadBalancer.Ingress[i]; ingress.IP != "" {
				apifield.Fill(&ingress.IPMode, new(v1.LoadBalancerIPModeVIP))
			}
		}
	}
}

// keepAllocated lets a manifest that never named an address or a node port be written again.
func keepAllocated(spec, old *v1.ServiceSpec) {
	if hasClusterIP(spec) && hasClusterIP(old) {
		apifield.Fill(&spec.ClusterIP, old.ClusterIP)
		apifield.Fill(&spec.IPFamilyPolicy, old.IPFamilyPolicy)
		if len(spec.IPFamilies) == 0 {
			spec.IPFamilies = old.IPFamilies
		}
		if ptr.Deref(spec.IPFamilyPolicy, "") == v1.IPFamilyPolicySingleStack && len(old.IPFamilies) > 1 && slices.Equal(spec.IPFamilies, old.IPFamilies) {
			spec.IPFamilies = old.IPFamilies[:1]
		}
	}
	// A client that knows only clusterIP changes only that, so it wins.
	if len(spec.ClusterIPs) == 0 || spec.ClusterIP != old.ClusterIP && slices.Equal(spec.ClusterIPs, old.ClusterIPs) {
		spec.ClusterIPs = nil
		if spec.ClusterIP != "" {
			spec.ClusterIPs = []string{spec.ClusterIP}
		}
	}
	if hasNodePorts(spec) && hasNodePorts(old) && ptr.Deref(spec.AllocateLoadBalancerNodePorts, true) {
		named := nodePorts(spec)
		for _, before := range old.Ports {
			i := slices.IndexFunc(spec.Ports, func(port v1.ServicePort) bool { return port.Name == before.Name })
			if i >= 0 && !named.Has(before.NodePort) {
				apifield.Fill(&spec.Ports[i].NodePort, before.NodePort)
			}
		}
	}
	if hasHealthCheck(spec) && hasHealthCheck(old) {
		apifield.Fill(&spec.HealthCheckNodePort, old.HealthCheckNodePort)
	}
}

func nodePorts(spec *v1.ServiceSpec) sets.Set[int32] {
	ports := sets.New[int32]()
	for _, port := range spec.Ports {
		ports.Insert(port.NodePort)
	}
	return ports.Delete(0)
}

// dropWithOldType clears what only the old type allowed, so that a patch of the type alone works.
// A value that the same write changes stays, for validation to refuse.
func dropWithOldType(spec, old *v1.ServiceSpec) {
	lost := func(has func(*v1.ServiceSpec) bool) bool { return has(old) && !has(spec) }
	if lost(hasClusterIP) {
		dropUnchanged(&spec.ClusterIP, old.ClusterIP)
		dropUnchanged(&spec.ClusterIPs, old.ClusterIPs)
		dropUnchanged(&spec.IPFamilies, old.IPFamilies)
		dropUnchanged(&spec.IPFamilyPolicy, old.IPFamilyPolicy)
	}
	if lost(hasNodePorts) && nodePorts(old).IsSuperset(nodePorts(spec)) {
		for i := range spec.Ports {
			spec.Ports[i].NodePort = 0
		}
	}
	if lost(hasHealthCheck) {
		dropUnchanged(&spec.HealthCheckNodePort, old.HealthCheckNodePort)
	}
	if lost(isLoadBalancer) {
		dropUnchanged(&spec.AllocateLoadBalancerNodePorts, old.AllocateLoadBalancerNodePorts)
		dropUnchanged(&spec.LoadBalancerClass, old.LoadBalancerClass)
	}
	if lost(reachableFromOutside) {
		dropUnchanged(&spec.ExternalTrafficPolicy, old.ExternalTrafficPolicy)
	}
}

func dropUnchanged[T any](value *T, old T) {
	if apifield.Equal(*value, old) {
		*value = *new(T)
	}
}

func serviceColumns() []columns.Column[*v1.Service] {
	return []columns.Column[*v1.Service]{
		columns.Name[*v1.Service](),
		columns.Text("Type", "How the Service is reached.", func(service *v1.Service) string { return string(service.Spec.Type) }),
		columns.Text("Cluster-IP", "The address inside the cluster.", func(service *v1.Service) string { return cmp.Or(service.Spec.ClusterIP, columns.None) }),
		columns.Text("External-IP", "The addresses outside the cluster.", externalAddresses),
		columns.Text("Port(s)", "The ports, each with its node port.", func(service *v1.Service) string {
			return cmp.Or(strings.Join(apifield.Strings(service.Spec.Ports, func(port v1.ServicePort) string {
				if port.NodePort != 0 {
					return fmt.Sprintf("%d:%d/%s", port.Port, port.NodePort, port.Protocol)
				}
				return fmt.Sprintf("%d/%s", port.Port, port.Protocol)
			}), ","), columns.None)
		}),
		columns.Age[*v1.Service](),
		columns.Text("Selector", "The labels of the pods behind the Service.", func(service *v1.Service) string {
			return labels.FormatLabels(service.Spec.Selector)
		}).Wide(),
	}
}

func externalAddresses(service *v1.Service) string {
	if !hasClusterIP(&service.Spec) {
		return service.Spec.ExternalName
	}
	if !isLoadBalancer(&service.Spec) {
		return cmp.Or(strings.Join(service.Spec.ExternalIPs, ","), columns.None)
	}
	ingress := apifield.Strings(service.Status.LoadBalancer.Ingress, func(point v1.LoadBalancerIngress) string { return cmp.Or(point.IP, point.Hostname) })
	return cmp.Or(strings.Join(append(sets.List(sets.New(ingress...).Delete("")), service.Spec.ExternalIPs...), ","), "<pending>")
}
