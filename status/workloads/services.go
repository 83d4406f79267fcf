package workloads

import (
	"fmt"
	"net"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/agent/network/clustercache"
	"berth/internal/agent/timeline"
	"berth/internal/api/workloadspec"
	"berth/internal/controller/cache"
	"berth/internal/controller/endpoints"
	"berth/internal/controller/workload"
	"berth/status/localsync"
)

// Service is one of the manifests'.
type Service struct {
	Item
	Type v1.ServiceType `json:"type"`
	// DNSName is what pods resolve. ClusterIP is None for a headless Service, and "" for one of the type ExternalName.
	DNSName   string `json:"dnsName"`
	ClusterIP string `json:"clusterIP,omitempty"`
	Ports     []Port `json:"ports"`
	// Pods are those that it selects.
	Pods []Pod `json:"pods"`
}

// Port is one of a Service's.
type Port struct {
	Name     string      `json:"name,omitempty"`
	Protocol v1.Protocol `json:"protocol"`
	Port     int32       `json:"port"`
	// Target is the pods' port, by number or name.
	Target string `json:"target"`
	// Published are ADDRESS:PORT at which other machines reach it.
	Published []string `json:"published,omitempty"`
}

func (p pass) service(item Item, stored *v1.Service) Service {
	spec := &stored.Spec
	s := Service{Item: item, Type: spec.Type, DNSName: item.Name + "." + item.Namespace + ".svc." + p.Domain, ClusterIP: spec.ClusterIP, Ports: []Port{}, Pods: []Pod{}}
	for _, port := range spec.Ports {
		s.Ports = append(s.Ports, Port{Name: port.Name, Protocol: port.Protocol, Port: port.Port, Target: port.TargetPort.String(), Published: p.published(stored, port)})
	}
	ready := 0
	for _, pod := range p.state.PodsOf(stored) {
		if workload.Active(pod) {
			s.Pods = append(s.Pods, p.pod(pod))
			ready += int(workload.OneIf(p.pod(pod).Ready))
		}
	}
	unserved := slices.IndexFunc(stored.Status.Conditions, func(c metav1.Condition) bool { return c.Status == metav1.ConditionFalse })
	deaf := p.deafPort(stored, s.Pods)
	switch conflict := p.Conflict(cache.KeyOf(stored)); {
	case conflict != "":
		s.say(InProgress, timeline.Stuck, conflict, "")
	case unserved >= 0:
		s.say(InProgress, timeline.Stuck, stored.Status.Conditions[unserved].Message, "")
	case spec.LoadBalancerClass != nil:
		s.say(Current, timeline.Stuck, "nothing here serves its loadBalancerClass", "remove that field to have it on the machine's addresses")
	case spec.Type == v1.ServiceTypeLoadBalancer && len(stored.Status.LoadBalancer.Ingress) == 0, p.endpointsLag(stored):
		s.say(InProgress, timeline.Progressing, "its controller is taking up a change", "")
	case spec.Type == v1.ServiceTypeExternalName:
		s.say(Current, timeline.Settled, "it is another name for "+spec.ExternalName, "")
	case len(spec.Selector) == 0:
		s.say(Current, timeline.Settled, "it has no selector, and leads to the endpoints that the manifests list", "")
	case len(s.Pods) == 0 && !p.anyTemplateMatches(stored):
		s.say(Current, timeline.Stuck, fmt.Sprintf("no pod has the labels %s, so it refuses connections", labels.Set(spec.Selector)),
			"copy them from the workload's spec.template.metadata.labels")
	case ready == 0:
		s.say(Current, timeline.Progressing, "it has no ready pod, so it refuses connections", "")
	case deaf != "":
		s.say(InProgress, timeline.Stuck, deaf+", so it refuses connections", "set targetPort to the port on which the program listens, and not only on localhost")
	default:
		s.say(Current, timeline.Settled, "it leads to "+counted(ready, "ready pod"), "")
	}
	return s
}

// deafPort says why no ready pod takes a Service's connections on any of its ports, or is "".
func (p pass) deafPort(service *v1.Service, pods []Pod) (problem string) {
	for _, pod := range pods {
		if !pod.Ready || service.Spec.ClusterIP == v1.ClusterIPNone {
			continue
		}
		named := slices.ContainsFunc(service.Spec.Ports, func(port v1.ServicePort) bool { return endpoints.TargetOf(port, pod.stored) != 0 })
		switch ports := localsync.TargetPorts(service, pod.stored); {
		case !named:
			problem = fmt.Sprintf("no pod has a containerPort named %q", service.Spec.Ports[0].TargetPort.String())
		// Of a Service that has UDP too, that may be all that the program serves.
		case len(ports) < len(service.Spec.Ports) || localsync.MayListen(p.Status.Entry(pod.UID), ports):
			return ""
		default:
			problem = fmt.Sprintf("no ready pod listens on port %d", ports[0])
		}
	}
	return problem
}

func (p pass) published(service *v1.Service, port v1.ServicePort) (addresses []string) {
	add := func(address string, port int32) {
		addresses = append(addresses, net.JoinHostPort(address, fmt.Sprint(port)))
	}
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		add(ingress.IP, port.Port)
	}
	for _, address := range service.Spec.ExternalIPs {
		add(address, port.Port)
	}
	if port.NodePort != 0 {
		add(p.Address().String(), port.NodePort)
	}
	return addresses
}

// endpointsLag reports whether the Service's slices differ from its ready pods.
func (p pass) endpointsLag(service *v1.Service) bool {
	if len(service.Spec.Selector) == 0 || service.Spec.Type == v1.ServiceTypeExternalName {
		return false
	}
	wanted, listed := sets.New[types.UID](), sets.New[types.UID]()
	for _, pod := range p.state.PodsOf(service) {
		if pod.Status.PodIP != "" && !workload.Finished(pod) && (service.Spec.PublishNotReadyAddresses || workload.Active(pod) && workload.Ready(pod)) {
			wanted.Insert(pod.UID)
		}
	}
	for _, slice := range p.state.EndpointSlices.OwnedBy(service.UID) {
		for _, endpoint := range slice.Endpoints {
			if clustercache.Ready(endpoint) && endpoint.TargetRef != nil {
				listed.Insert(endpoint.TargetRef.UID)
			}
		}
	}
	return !wanted.Equal(listed)
}

func (p pass) anyTemplateMatches(service *v1.Service) bool {
	selector := labels.SelectorFromValidatedSet(service.Spec.Selector)
	for ref, resource := range p.Written {
		if template, _ := workloadspec.TemplateOf(resource.Object); template != nil && ref.Namespace == service.Namespace && selector.Matches(labels.Set(template.Labels)) {
			return true
		}
	}
	return false
}
