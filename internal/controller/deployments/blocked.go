package deployments

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/api/podspec"
	"berth/internal/controller/cache"
	"berth/internal/controller/workload"
)

// conditionBlocked is not Kubernetes': there the rollout waits in silence for its deadline.
const conditionBlocked appsv1.DeploymentConditionType = "Blocked"

const reasonHostPort = "HostPortInUse"

// watchHostPorts covers the binding of a pod, which changes nothing in its ReplicaSet's status.
func (c controller) watchHostPorts(enqueue func(cache.Key)) {
	c.state.Pods.Subscribe(func(old, now *v1.Pod) {
		if old == nil || now == nil || old.Spec.NodeName == now.Spec.NodeName || len(podspec.HostPorts(&now.Spec)) == 0 {
			return
		}
		if key, controlled := workload.ControllerKey(now, c.state.ReplicaSets.Resource()); controlled {
			if set := c.state.ReplicaSets.Get(key); set != nil {
				if key, controlled := workload.ControllerKey(set, c.state.Deployments.Resource()); controlled {
					enqueue(key)
				}
			}
		}
	})
}

// blockedCondition finds a rollout that waits for a new pod, which waits for the host port of an old pod, which the bounds keep.
func (c controller) blockedCondition(r rollout) appsv1.DeploymentCondition {
	condition := appsv1.DeploymentCondition{Type: conditionBlocked}
	b := boundsOf(r.Deployment)
	ports := podspec.HostPorts(&r.Spec.Template.Spec)
	if len(ports) == 0 || r.current == nil || b.recreate || b.paused {
		return condition
	}
	placed := slices.DeleteFunc(c.state.Pods.OwnedBy(r.current.UID), func(pod *v1.Pod) bool { return !workload.Active(pod) || pod.Spec.NodeName == "" })
	// A placed pod that becomes available may yet let an old one go.
	if m := stateOf(r.current); len(placed) >= m.size || len(placed) != m.available {
		return condition
	}
	cause := ""
	for _, node := range c.state.Nodes.All() {
		if !workload.MayRunOn(&r.Spec.Template.Spec, node) || node.Spec.Unschedulable && r.Spec.Template.Spec.NodeName == "" {
			continue
		}
		holder, port := holderOf(ports, c.state.Pods.OnNode(node.Name))
		if holder == nil {
			return condition
		}
		if cause == "" && slices.ContainsFunc(r.old(), func(set *appsv1.ReplicaSet) bool { return metav1.IsControlledBy(holder, set) }) {
			cause = fmt.Sprintf("host port %d/%s, which the old pod %s holds on node %s", port.HostPort, port.Protocol, holder.Name, node.Name)
		}
	}
	if cause != "" {
		condition.Status = v1.ConditionTrue
		condition.Reason = reasonHostPort
		condition.Message = fmt.Sprintf("the rollout is blocked: a new pod needs %s, and maxUnavailable lets no old pod go; "+
			"set spec.strategy.rollingUpdate.maxUnavailable to %d, or add a node", cause, max(b.replicas-b.minAvailable, b.replicas-int(r.counts().AvailableReplicas))+1)
	}
	return condition
}

// holderOf leaves out the terminating pods, whose ports are about to be free.
func holderOf(ports []v1.ContainerPort, pods []*v1.Pod) (*v1.Pod, v1.ContainerPort) {
	for _, pod := range pods {
		for _, held := range podspec.HostPorts(&pod.Spec) {
			if workload.Active(pod) && slices.ContainsFunc(ports, func(port v1.ContainerPort) bool { return podspec.PortsOverlap(port, held) }) {
				return pod, held
			}
		}
	}
	return nil, v1.ContainerPort{}
}
