// Package loadbalancer publishes the nodes' own addresses as those of each LoadBalancer Service. An agent serves a Service once it has them.
package loadbalancer

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/api/heldports"
	"berth/internal/api/networking"
	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

const conditionServed = "io.berth/ServedOnNodes"

// The agents' UDP ports, which no Node reports. The last two are the defaults of --drain-port and --wireguard-port.
const (
	vxlanPort     = 4789
	drainPort     = 10251
	wireGuardPort = 51890
)

type controller struct {
	state *cache.State
	// apiPort is the control plane's, which may share its machine with a node.
	apiPort int32
}

// New returns the controller. Its one key stands for all Services, as they compete for the same ports.
func New(state *cache.State, apiPort int32) reconcile.Controller { return controller{state, apiPort} }

func needsLoadBalancer(service *v1.Service) bool {
	return service != nil && service.Spec.Type == v1.ServiceTypeLoadBalancer && service.Spec.LoadBalancerClass == nil
}

func (c controller) Watch(enqueue func(cache.Key)) {
	c.state.Services.Subscribe(func(old, now *v1.Service) {
		hasNodePorts := func(s *v1.Service) bool {
			return s != nil && (s.Spec.Type == v1.ServiceTypeNodePort || s.Spec.Type == v1.ServiceTypeLoadBalancer)
		}
		if hasNodePorts(old) || hasNodePorts(now) {
			enqueue(cache.Key{})
		}
	})
	c.state.Ingresses.Subscribe(func(old, now *networkingv1.Ingress) {
		if isServed(old) != isServed(now) {
			enqueue(cache.Key{})
		}
	})
	c.state.Nodes.Subscribe(func(old, now *v1.Node) {
		if old == nil || now == nil || addressOf(old) != addressOf(now) || ready(old) != ready(now) || old.Status.DaemonEndpoints != now.Status.DaemonEndpoints ||
			old.Annotations[heldports.Annotation] != now.Annotations[heldports.Annotation] {
			enqueue(cache.Key{})
		}
	})
}

func isServed(ingress *networkingv1.Ingress) bool {
	return ingress != nil && len(networking.StateOf(ingress).Hosts) > 0
}

func addressOf(node *v1.Node) string {
	_, excluded := node.Labels[v1.LabelNodeExcludeBalancers]
	for _, address := range node.Status.Addresses {
		if ip, err := netip.ParseAddr(address.Address); err == nil && ip.Is4() && ip.IsGlobalUnicast() && address.Type == v1.NodeInternalIP && !excluded {
			return ip.String()
		}
	}
	return ""
}

func ready(node *v1.Node) bool {
	return workload.NodeCondition(node, v1.NodeReady).Status == v1.ConditionTrue
}

// ingressOf lists the ready nodes. If none is, the fault may be the control plane's, and it lists all.
func ingressOf(nodes []*v1.Node) (ingress []v1.LoadBalancerIngress) {
	anyReady := slices.ContainsFunc(nodes, ready)
	for _, node := range nodes {
		if address := addressOf(node); address != "" && (ready(node) || !anyReady) {
			ingress = append(ingress, v1.LoadBalancerIngress{IP: address, IPMode: new(v1.LoadBalancerIPModeVIP)})
		}
	}
	return ingress
}

type port struct {
	protocol v1.Protocol
	number   int32
}

func (c controller) Plan(_ cache.Key, now time.Time, _ *reconcile.Failure) reconcile.Plan {
	nodes := c.state.Nodes.All()
	services := c.state.Services.All()
	// A Service on one of these ports would cut off the API or the agents, so that nobody could undo it.
	holders := map[port]string{{v1.ProtocolTCP, c.apiPort}: "the control plane"}
	for _, number := range []int32{vxlanPort, drainPort, wireGuardPort} {
		holders[port{v1.ProtocolUDP, number}] = "the agents"
	}
	for _, node := range nodes {
		holders[port{v1.ProtocolTCP, node.Status.DaemonEndpoints.KubeletEndpoint.Port}] = "the agents"
	}
	for _, service := range services {
		for _, p := range service.Spec.Ports {
			if p.NodePort != p.Port || !needsLoadBalancer(service) {
				holders[port{p.Protocol, p.NodePort}] = nameOf(service) + ", as a node port"
			}
		}
	}
	services = slices.DeleteFunc(services, func(s *v1.Service) bool {
		return !needsLoadBalancer(s) && meta.FindStatusCondition(s.Status.Conditions, conditionServed) == nil
	})
	slices.SortStableFunc(services, func(a, b *v1.Service) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	// A port that is being served stays with its Service, even if an older one is changed to ask for it.
	for _, service := range services {
		for _, p := range portsOf(service) {
			if ingress := service.Status.LoadBalancer.Ingress; needsLoadBalancer(service) && len(ingress) > 0 && slices.Contains(ingress[0].Ports, p) {
				holders[port{p.Protocol, p.Port}] = cmp.Or(holders[port{p.Protocol, p.Port}], nameOf(service))
			}
		}
	}
	// A Service that came later would take every host of the Ingresses.
	if slices.ContainsFunc(c.state.Ingresses.All(), isServed) {
		for _, p := range []port{{v1.ProtocolTCP, 80}, {v1.ProtocolTCP, 443}} {
			holders[p] = cmp.Or(holders[p], "the Ingresses")
		}
	}
	ingress := ingressOf(nodes)
	heldPorts := heldPortsOf(nodes)
	var writes []reconcile.Write
	for _, service := range services {
		if write := serve(service, ingress, holders, heldPorts, now); !equality.Semantic.DeepEqual(write.Object.(*v1.Service).Status, service.Status) {
			writes = append(writes, write)
		}
	}
	return reconcile.Do(writes...)
}

func nameOf(service *v1.Service) string { return "Service " + cache.KeyOf(service).String() }

func portsOf(service *v1.Service) (ports []v1.PortStatus) {
	for _, p := range service.Spec.Ports {
		ports = append(ports, v1.PortStatus{Port: p.Port, Protocol: p.Protocol})
	}
	return ports
}

// serve gives a Service all its ports or none, as far as other Services and the cluster itself go.
func serve(service *v1.Service, ingress []v1.LoadBalancerIngress, holders map[port]string, heldPorts []nodeWithHeldPorts, now time.Time) reconcile.Write {
	updated := service.DeepCopy()
	write := reconcile.Write{Verb: reconcile.UpdateStatus, Object: updated}
	if !needsLoadBalancer(service) {
		meta.RemoveStatusCondition(&updated.Status.Conditions, conditionServed)
		return write
	}
	condition := metav1.Condition{Type: conditionServed, Status: metav1.ConditionTrue, Reason: "PortsFree", LastTransitionTime: metav1.NewTime(now)}
	for _, p := range service.Spec.Ports {
		if holder := holders[port{p.Protocol, p.Port}]; holder != "" && holder != nameOf(service) {
			condition.Status = metav1.ConditionFalse
			condition.Reason = "PortInUse"
			ingress = nil
			condition.Message = fmt.Sprintf("port %d/%s of the nodes is held by %s; choose another port", p.Port, p.Protocol, holder)
			write.Event = &reconcile.Event{About: service, Warning: true, Reason: condition.Reason, Message: condition.Message}
		}
	}
	for _, p := range service.Spec.Ports {
		if write.Event == nil {
			holders[port{p.Protocol, p.Port}] = nameOf(service)
		}
	}
	ingress, conflict := withoutConflictingNodes(service, ingress, heldPorts)
	if conflict != "" && write.Event == nil {
		condition.Status = metav1.ConditionFalse
		condition.Reason = "PortInUse"
		condition.Message = conflict
		write.Event = &reconcile.Event{About: service, Warning: true, Reason: condition.Reason, Message: conflict}
	}
	updated.Status.LoadBalancer.Ingress = ingress
	for i := range ingress {
		updated.Status.LoadBalancer.Ingress[i].Ports = portsOf(service)
	}
	meta.SetStatusCondition(&updated.Status.Conditions, condition)
	return write
}
