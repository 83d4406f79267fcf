package status

import (
	"errors"
	"slices"

	v1 "k8s.io/api/core/v1"
)

// Impairment is a failure that leaves the node ready, since evicting its pods would not help.
// It fails /readyz, and while it lasts the Node has a condition for it.
type Impairment struct {
	part      string
	Condition v1.NodeConditionType
	reason    string
}

// NoPathToPeers concerns both ends, and one bad node would otherwise take all others down.
func NoPathToPeers() Impairment {
	return Impairment{part: "peers", Condition: "PeersUnreachable", reason: "NoWorkingPath"}
}

// NoCNIConfiguration has Kubernetes taint the node, so that it gets only the pods on the host's network.
func NoCNIConfiguration() Impairment {
	return Impairment{part: "cni", Condition: v1.NodeNetworkUnavailable, reason: "NoCNIConfiguration"}
}

// NoWireGuard has the node tainted too, as its pods would reach no other node.
func NoWireGuard() Impairment {
	return Impairment{part: "wireguard", Condition: v1.NodeNetworkUnavailable, reason: "NoWireGuard"}
}

// FirewalldRejects lasts until the administrator has had it load Berth's policies.
func FirewalldRejects() Impairment {
	return Impairment{part: "firewalld", Condition: "PodTrafficRejected", reason: "FirewalldRejects"}
}

// LocalServicesFail concerns only the pods of the node's own manifests.
func LocalServicesFail() Impairment {
	return Impairment{part: "local services", Condition: "LocalServicesUnavailable", reason: "LocalRulesFail"}
}

// WorkloadsUnsaved means that a reboot would lose changes to the workloads of those manifests.
func WorkloadsUnsaved() Impairment {
	return Impairment{part: "local store", Condition: "WorkloadStateUnsaved", reason: "LocalStoreFails"}
}

// PoliciesFail means that the rules for NetworkPolicies may be outdated or missing. New pods wait meanwhile.
func PoliciesFail() Impairment {
	return Impairment{part: "network policies", Condition: "NetworkPoliciesOutdated", reason: "PolicyRulesFail"}
}

// BadDeviceFiles means that pods cannot have the devices of some CDI files.
func BadDeviceFiles() Impairment {
	return Impairment{part: "devices", Condition: "DevicesUnavailable", reason: "BadCDIFile"}
}

// IsImpairment reports whether a condition is Berth's own for one. A CNI plugin writes one of the same type.
func IsImpairment(condition v1.NodeCondition) bool {
	all := []Impairment{NoPathToPeers(), NoCNIConfiguration(), NoWireGuard(), FirewalldRejects(), LocalServicesFail(), WorkloadsUnsaved(), PoliciesFail(), BadDeviceFiles()}
	return slices.ContainsFunc(all, func(impairment Impairment) bool { return impairment.reason == condition.Reason })
}

// In returns its cause, if a Node's conditions have it.
func (i Impairment) In(conditions []v1.NodeCondition) error {
	for _, condition := range conditions {
		if condition.Type == i.Condition && condition.Reason == i.reason && condition.Status == v1.ConditionTrue {
			return errors.New(condition.Message)
		}
	}
	return nil
}

// SetImpairment records its cause, or with nil that it is over. It reports whether that is a change.
func (s *Store) SetImpairment(impairment Impairment, problem error) (changed bool) {
	return s.setCheck(Check{Name: impairment.part, impairment: impairment}, problem)
}

func (s *Store) impairmentConditions() (conditions []v1.NodeCondition) {
	for _, check := range s.reportedChecks() {
		if i := check.impairment; !check.Healthy && i != (Impairment{}) {
			conditions = append(conditions, v1.NodeCondition{Type: i.Condition, Status: v1.ConditionTrue, Reason: i.reason, Message: check.Problem})
		}
	}
	return conditions
}
