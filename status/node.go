package status

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/api/podspec"
)

// SetPressure records whether a node condition holds, and the shortage behind it.
func (s *Store) SetPressure(kind v1.NodeConditionType, short bool, shortage string) {
	condition := v1.NodeCondition{Type: kind, Status: v1.ConditionFalse, Reason: "NoShortage", Message: shortage, LastTransitionTime: metav1.Now()}
	if short {
		condition.Status = v1.ConditionTrue
		condition.Reason = "Shortage"
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pressure == nil {
		s.pressure = map[v1.NodeConditionType]v1.NodeCondition{}
	}
	if old := s.pressure[kind]; old.Status == condition.Status {
		condition.LastTransitionTime = old.LastTransitionTime
	} else {
		s.announceNode()
	}
	s.pressure[kind] = condition
}

// SetDevices records how many the node has of each kind, and how many of those pods can have.
func (s *Store) SetDevices(capacity, allocatable v1.ResourceList) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.deviceCapacity, s.deviceAllocatable = capacity, allocatable
	s.announceNode()
}

// NodeChanged tells the subscribers of a change that the Store does not hold, such as a new address.
func (s *Store) NodeChanged() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.announceNode()
}

// PressureConditions are sorted by type.
func (s *Store) PressureConditions() []v1.NodeCondition {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(maps.Values(s.pressure), func(a, b v1.NodeCondition) int { return cmp.Compare(a.Type, b.Type) })
}

// ReadyCondition is true while every part of the node works.
func (s *Store) ReadyCondition() v1.NodeCondition {
	ready := v1.NodeCondition{Type: v1.NodeReady, Status: v1.ConditionTrue, Reason: "AgentReady"}
	var problems []string
	for _, check := range s.reportedChecks() {
		if !check.Healthy && check.impairment == (Impairment{}) {
			ready.Status = v1.ConditionFalse
			ready.Reason = "AgentNotReady"
			problems = append(problems, check.Name+": "+check.Problem)
		}
	}
	ready.Message = strings.Join(problems, "; ")
	return ready
}

// DescribeNode adds to a node what changes: its conditions, addresses and devices.
func (s *Store) DescribeNode(node v1.Node, ip string) v1.Node {
	node.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Node"}
	node.Status.Conditions = append(slices.Concat(s.PressureConditions(), s.impairmentConditions()), s.ReadyCondition())
	node.Status.Addresses = []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: ip}, {Type: v1.NodeHostName, Address: node.Name}}
	s.mu.Lock()
	defer s.mu.Unlock()
	node.Status.Capacity = podspec.Sum(node.Status.Capacity, s.deviceCapacity)
	node.Status.Allocatable = podspec.Sum(node.Status.Allocatable, s.deviceAllocatable)
	return node
}
