package faults

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/test/faults/history"
	"berth/test/framework/host"
)

// converged compares what runs with what the traffic has asked for.
func (t *podTraffic) converged() []history.Breach {
	goal := history.Goal{Containers: map[string][]string{}, Unsettled: map[string]string{}}
	want := func(name string, pod *v1.Pod) {
		for _, container := range pod.Spec.Containers {
			goal.Containers[name] = append(goal.Containers[name], container.Name)
		}
	}
	static := t.staticPods()
	for name, m := range static {
		want(name, m.pod)
		goal.Unsettled[name] = "it has no mirror pod"
	}
	// A rollout is complete while its last old pod still stops, so only a list from after that shows the pod as deleted.
	if t.deployed {
		t.surveyRollout(goal.Unsettled)
	}
	// A list sees every acknowledged write, while the record may lag.
	list, err := t.client.CoreV1().Pods(metav1.NamespaceDefault).List(t.h.T.Context(), metav1.ListOptions{})
	if err != nil {
		goal.Unsettled["the API"] = err.Error()
	}
	for _, pod := range list.Items {
		delete(goal.Unsettled, pod.Name)
		if !isMirror(&pod) {
			want(pod.Name, &pod)
		}
		switch {
		case pod.DeletionTimestamp != nil, isMirror(&pod) && static[pod.Name].pod == nil, pod.Labels["app"] == webApp && !t.deployed:
			goal.Unsettled[pod.Name] = "it is still in the API"
		case !host.IsReady(&pod):
			goal.Unsettled[pod.Name] = "it is not ready: " + host.JSON(t.h, pod.Status)
		}
	}
	t.surveyNodes(goal.Unsettled)
	if found := history.CheckConvergence(t.record.processes(), goal); len(found) > 0 {
		return found
	}
	t.surveyNetwork(list.Items, goal.Unsettled)
	return history.CheckConvergence(t.record.processes(), goal)
}

func (t *podTraffic) surveyNodes(unsettled map[string]string) {
	for _, want := range t.nodes {
		node, err := t.client.CoreV1().Nodes().Get(t.h.T.Context(), want.Name, metav1.GetOptions{})
		if err != nil || len(node.Spec.Taints) > 0 || !slices.ContainsFunc(node.Status.Conditions, func(c v1.NodeCondition) bool {
			return c.Type == v1.NodeReady && c.Status == v1.ConditionTrue
		}) {
			unsettled["node "+want.Name] = fmt.Sprint("it is not ready: ", err, node.Spec.Taints, node.Status.Conditions)
		}
	}
}

func (t *podTraffic) surveyRollout(unsettled map[string]string) {
	d, err := t.client.AppsV1().Deployments(metav1.NamespaceDefault).Get(t.h.T.Context(), webApp, metav1.GetOptions{})
	if want, s := int32(replicas), d.Status; err != nil || s.ObservedGeneration != d.Generation || s.Replicas != want || s.UpdatedReplicas != want || s.AvailableReplicas != want {
		unsettled["the rollout"] = fmt.Sprint("it is not complete: ", err, host.JSON(t.h, s))
	}
}

// surveyNetwork has each node's resident call every pod by its address and host port, and the Service by its name.
func (t *podTraffic) surveyNetwork(pods []v1.Pod, unsettled map[string]string) {
	for _, from := range pods {
		if !strings.HasPrefix(from.Name, resident) || isMirror(&from) {
			continue
		}
		call := func(subject, address, want string) {
			if got, err := t.h.Evidence.Try(workloadName(from.Name, mainContainer), "get", "http://"+address+"/name"); err != nil || !strings.HasPrefix(got, want) {
				unsettled[subject] = fmt.Sprintf("%s gets %q from %s", from.Name, got, address)
			}
		}
		for _, to := range pods {
			// Other nodes cannot reach a static pod that started while its node knew of no range.
			if isMirror(&to) && strings.HasPrefix(to.Status.PodIP, "10.87.") && to.Spec.NodeName != from.Spec.NodeName {
				continue
			}
			call(to.Name, to.Status.PodIP+":8080", workloadName(to.Name, mainContainer))
			if port := to.Spec.Containers[0].Ports[0].HostPort; port != 0 {
				call(to.Name, fmt.Sprint(to.Status.HostIP, ":", port), workloadName(to.Name, mainContainer))
			}
		}
		if t.deployed {
			call("the Service", webApp+".default.svc.cluster.local.", webApp)
		}
	}
}
