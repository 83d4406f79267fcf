// Package unenforced tells of each pod that a NetworkPolicy selects on a node whose agent knows nothing of policies.
// Any other agent says for itself where it cannot enforce one.
package unenforced

import (
	"fmt"
	"maps"
	"time"

	v1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"berth/internal/api/policyfeed"
	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

// remindEvery is less than an Event lasts.
const remindEvery = 50 * time.Minute

type controller struct{ state *cache.State }

// New returns the controller. Its keys are those of pods.
func New(state *cache.State) reconcile.Controller { return controller{state} }

func (c controller) Watch(enqueue func(cache.Key)) {
	c.state.Pods.Subscribe(func(old, now *v1.Pod) {
		if c.isOnSuchANode(now) && (old == nil || old.Spec.NodeName == "" || !maps.Equal(old.Labels, now.Labels)) {
			enqueue(cache.KeyOf(now))
		}
	})
	c.state.NetworkPolicies.Subscribe(func(_, now *networkingv1.NetworkPolicy) {
		if now != nil {
			c.enqueueOn(enqueue, now.Namespace, c.state.Nodes.All()...)
		}
	})
	c.state.Nodes.Subscribe(func(old, now *v1.Node) {
		if now != nil && (old == nil || policyfeed.IsFollowedBy(old)) {
			c.enqueueOn(enqueue, "", now)
		}
	})
}

// enqueueOn takes "" for all namespaces.
func (c controller) enqueueOn(enqueue func(cache.Key), namespace string, nodes ...*v1.Node) {
	for _, node := range nodes {
		if policyfeed.IsFollowedBy(node) {
			continue
		}
		for _, pod := range c.state.Pods.OnNode(node.Name) {
			if namespace == "" || pod.Namespace == namespace {
				enqueue(cache.KeyOf(pod))
			}
		}
	}
}

func (c controller) isOnSuchANode(pod *v1.Pod) bool {
	if pod == nil || !workload.Active(pod) {
		return false
	}
	node := c.state.Nodes.Get(cache.Key{Name: pod.Spec.NodeName})
	return node != nil && !policyfeed.IsFollowedBy(node)
}

func (c controller) Plan(key cache.Key, now time.Time, _ *reconcile.Failure) reconcile.Plan {
	pod := c.state.Pods.Get(key)
	if !c.isOnSuchANode(pod) {
		return reconcile.Plan{}
	}
	for _, policy := range c.state.NetworkPolicies.InNamespace(pod.Namespace) {
		if policyfeed.Selects(&policy.Spec, pod.Labels) {
			message := fmt.Sprintf("Berth does not enforce the NetworkPolicy %s on this pod, as its node %s %s", policy.Name, pod.Spec.NodeName, policyfeed.WhyNotFollowed)
			event := &reconcile.Event{About: pod, Warning: true, Reason: policyfeed.ReasonNotEnforced, Message: message}
			return reconcile.Do(reconcile.Write{Verb: reconcile.Confirm, Object: pod, Optional: true, Event: event}).WakeAt(now.Add(remindEvery))
		}
	}
	return reconcile.Plan{}
}
