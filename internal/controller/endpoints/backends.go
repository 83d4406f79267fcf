// Package endpoints publishes the addresses behind each Service, as EndpointSlices and as Endpoints.
package endpoints

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"berth/internal/api/podspec"
	"berth/internal/controller/cache"
	"berth/internal/controller/workload"
)

// group holds the endpoints that can share a slice.
type group struct {
	family    discoveryv1.AddressType
	ports     []discoveryv1.EndpointPort
	endpoints []discoveryv1.Endpoint
}

// groups are by groupKey.
type groups map[string]*group

func groupKey(family discoveryv1.AddressType, ports []discoveryv1.EndpointPort) string {
	var key strings.Builder
	key.WriteString(string(family))
	for _, port := range ports {
		fmt.Fprintf(&key, " %s:%d:%s:%s", ptr.Deref(port.Name, ""), ptr.Deref(port.Port, 0), ptr.Deref(port.Protocol, ""), ptr.Deref(port.AppProtocol, ""))
	}
	return key.String()
}

func (g groups) add(family discoveryv1.AddressType, ports []discoveryv1.EndpointPort, endpoint discoveryv1.Endpoint) {
	key := groupKey(family, ports)
	if g[key] == nil {
		g[key] = &group{family: family, ports: ports}
	}
	g[key].endpoints = append(g[key].endpoints, endpoint)
}

func (g groups) keys() []string { return slices.Sorted(maps.Keys(g)) }

// selectsPods reports whether a Service's endpoints come from pods.
func selectsPods(service *v1.Service) bool {
	return service != nil && len(service.Spec.Selector) > 0 && service.Spec.Type != v1.ServiceTypeExternalName
}

// backendsOf lists each selected pod that has an address and has not finished.
func backendsOf(state *cache.State, service *v1.Service) groups {
	backends := groups{}
	for _, pod := range state.PodsOf(service) {
		address := addressOf(pod)
		ports := portsOf(service, pod)
		if address == "" || workload.Finished(pod) {
			continue
		}
		serving := workload.Ready(pod)
		terminating := pod.DeletionTimestamp != nil
		endpoint := discoveryv1.Endpoint{
			Addresses: []string{address},
			Conditions: discoveryv1.EndpointConditions{
				Ready:       new(service.Spec.PublishNotReadyAddresses || serving && !terminating),
				Serving:     &serving,
				Terminating: &terminating,
			},
			TargetRef: &v1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
			NodeName:  unlessEmpty(pod.Spec.NodeName),
			Zone:      unlessEmpty(zoneOf(state.Nodes.Get(cache.Key{Name: pod.Spec.NodeName}))),
		}
		if pod.Spec.Subdomain == service.Name {
			endpoint.Hostname = unlessEmpty(pod.Spec.Hostname)
		}
		endpoint.Hints = hintsFor(service, endpoint)
		backends.add(discoveryv1.AddressTypeIPv4, ports, endpoint)
	}
	return backends
}

// addressOf passes over an address that the API would refuse, as one pod must not hold up a whole slice.
func addressOf(pod *v1.Pod) string {
	for _, ip := range append([]v1.PodIP{{IP: pod.Status.PodIP}}, pod.Status.PodIPs...) {
		if address, err := netip.ParseAddr(ip.IP); err == nil && address.Is4() && address.IsGlobalUnicast() {
			return ip.IP
		}
	}
	return ""
}

// portsOf leaves out a port whose target the pod does not name.
func portsOf(service *v1.Service, pod *v1.Pod) (ports []discoveryv1.EndpointPort) {
	for _, port := range service.Spec.Ports {
		if number := TargetOf(port, pod); number != 0 {
			ports = append(ports, discoveryv1.EndpointPort{Name: &port.Name, Port: &number, Protocol: &port.Protocol, AppProtocol: port.AppProtocol})
		}
	}
	return ports
}

// TargetOf is 0 for a port whose target the pod does not name.
func TargetOf(port v1.ServicePort, pod *v1.Pod) int32 {
	if port.TargetPort.Type == intstr.Int {
		return port.TargetPort.IntVal
	}
	sidecars := slices.DeleteFunc(slices.Clone(pod.Spec.InitContainers), func(c v1.Container) bool { return !podspec.IsSidecar(&c) })
	for _, container := range slices.Concat(pod.Spec.Containers, sidecars) {
		for _, offered := range container.Ports {
			if offered.Name == port.TargetPort.StrVal && offered.Protocol == port.Protocol {
				return offered.ContainerPort
			}
		}
	}
	return 0
}

func hintsFor(service *v1.Service, endpoint discoveryv1.Endpoint) *discoveryv1.EndpointHints {
	if service.Spec.TrafficDistribution == nil {
		return nil
	}
	var hints discoveryv1.EndpointHints
	if endpoint.Zone != nil {
		hints.ForZones = []discoveryv1.ForZone{{Name: *endpoint.Zone}}
	}
	if endpoint.NodeName != nil && *service.Spec.TrafficDistribution == v1.ServiceTrafficDistributionPreferSameNode {
		hints.ForNodes = []discoveryv1.ForNode{{Name: *endpoint.NodeName}}
	}
	if len(hints.ForZones)+len(hints.ForNodes) == 0 {
		return nil
	}
	return &hints
}

func zoneOf(node *v1.Node) string {
	if node == nil {
		return ""
	}
	return node.Labels[v1.LabelTopologyZone]
}

func unlessEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

// labelsFor are the source's own, with the mark of a headless Service.
func labelsFor(service *v1.Service, source map[string]string) map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, source)
	delete(labels, v1.IsHeadlessService)
	if service.Spec.ClusterIP == v1.ClusterIPNone {
		labels[v1.IsHeadlessService] = ""
	}
	return labels
}

// watchBackends calls enqueue with each Service that changes, or one of whose pods changes in a way that endpoints show.
func watchBackends(state *cache.State, enqueue func(cache.Key)) {
	state.Services.Subscribe(func(old, now *v1.Service) { enqueue(cache.KeyOf(cache.Either(old, now))) })
	state.Pods.Subscribe(func(old, now *v1.Pod) {
		if old != nil && now != nil && maps.Equal(old.Labels, now.Labels) && addressOf(old) == addressOf(now) && workload.Ready(old) == workload.Ready(now) &&
			workload.Finished(old) == workload.Finished(now) && workload.Active(old) == workload.Active(now) && old.Spec.NodeName == now.Spec.NodeName {
			return
		}
		dueServicesOf(state, enqueue, old, now)
	})
}

func dueServicesOf(state *cache.State, enqueue func(cache.Key), pods ...*v1.Pod) {
	for _, pod := range pods {
		if pod != nil && addressOf(pod) != "" {
			for _, service := range state.ServicesOf(pod) {
				enqueue(cache.KeyOf(service))
			}
		}
	}
}
