package status

import (
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/desired"
	"berth/internal/mailbox"
)

// Changes returns a channel that is ready whenever a pod or the node may have changed. Call it before anything runs.
func (s *Store) Changes() <-chan struct{} {
	bell := mailbox.NewSignal()
	s.listeners = append(s.listeners, ringer{bell})
	return bell
}

type ringer struct{ bell mailbox.Signal }

func (r ringer) PodChanged(types.NamespacedName) { r.bell.Notify() }
func (r ringer) NodeChanged()                    { r.bell.Notify() }
func (r ringer) EventRecorded(Event)             {}

// Headline sums up the node and its pods in one line.
func (s *Store) Headline() string {
	counts, pods := map[string]int{}, s.Pods()
	for _, pod := range pods {
		counts[roughState(pod)]++
	}
	var parts []string
	for _, state := range []string{"ready", "not ready", "terminating", "succeeded", "failed"} {
		if counts[state] > 0 {
			parts = append(parts, fmt.Sprint(counts[state], " ", state))
		}
	}
	line := "Pods: " + strings.Join(parts, ", ")
	if len(pods) == 0 {
		line = "No pods"
	}
	for _, pressure := range s.PressureConditions() {
		if pressure.Status == v1.ConditionTrue {
			line += ". " + string(pressure.Type)
		}
	}
	if problems := s.ReadyCondition().Message; problems != "" {
		line += ". Node not ready: " + strings.Join(strings.Fields(problems), " ")
	}
	return line
}

func roughState(pod *v1.Pod) string {
	if pod.DeletionTimestamp != nil {
		return "terminating"
	}
	if desired.Terminal(pod.Status.Phase) {
		return strings.ToLower(string(pod.Status.Phase))
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == v1.PodReady && condition.Status == v1.ConditionTrue {
			return "ready"
		}
	}
	return "not ready"
}
