package status

import (
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/desired"
	"berth/internal/mailbox"
)

// Changes returns a channel that is ready whenever a pod or the node may have changed.
func (s *Store) Changes() <-chan struct{} {
	signal := mailbox.NewSignal()
	s.Subscribe(notifier{signal})
	return signal
}

type notifier struct{ signal mailbox.Signal }

func (n notifier) PodChanged(*v1.Pod)  { n.signal.Notify() }
func (n notifier) NodeChanged()        { n.signal.Notify() }
func (n notifier) EventRecorded(Event) {}

// Headline sums up the node and its pods in one line.
func (s *Store) Headline() string {
	counts, pods := map[string]int{}, s.Pods()
	for _, pod := range pods {
		counts[summaryState(pod)]++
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
	for _, condition := range append(s.PressureConditions(), s.impairmentConditions()...) {
		if condition.Status == v1.ConditionTrue {
			line += ". " + string(condition.Type)
		}
	}
	if ready := s.ReadyCondition(); ready.Status != v1.ConditionTrue {
		line += ". Node not ready: " + strings.Join(strings.Fields(ready.Message), " ")
	}
	return line
}

func summaryState(pod *v1.Pod) string {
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
