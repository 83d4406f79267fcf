package registry

import (
	"context"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/warning"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"berth/internal/controller/workload"
)

// maxExplainedPods keeps the answer about a large budget short.
const maxExplainedPods = 3

// explainUnhealthy says what each of the pods that a budget waits for is waiting for itself.
func (r *Registry) explainUnhealthy(ctx context.Context, pods []*v1.Pod) (sentences []string) {
	for _, pod := range pods[:min(len(pods), maxExplainedPods)] {
		sentences = append(sentences, "pod "+pod.Name+" "+r.stateOf(ctx, pod))
	}
	if more := len(pods) - maxExplainedPods; more > 0 {
		sentences = append(sentences, fmt.Sprint(more, " more are not healthy"))
	}
	return sentences
}

func (r *Registry) stateOf(ctx context.Context, pod *v1.Pod) string {
	switch {
	case pod.DeletionTimestamp != nil, workload.Ready(pod):
		return "is stopping"
	case pod.Spec.NodeName != "":
		return "is not ready on node " + pod.Spec.NodeName
	}
	for _, p := range r.pinsOf(ctx, pod) {
		if p.node.Spec.Unschedulable {
			return fmt.Sprintf("is Pending, as %s, which is cordoned; uncordon that node, or move the volume", p)
		}
	}
	return strings.TrimSuffix("is Pending: "+workload.Condition(pod, v1.PodScheduled).Message, ": ")
}

// warnIfPinned tells whoever drains a node that a pod will not come back on another.
func (r *Registry) warnIfPinned(ctx context.Context, pod *v1.Pod) {
	if pins := r.pinsOf(ctx, pod); len(pins) > 0 && workload.Active(pod) {
		warning.AddWarning(ctx, "", fmt.Sprintf("pod %s/%s cannot run on another node, as %s; it stays down until that node is uncordoned or the volume is moved",
			pod.Namespace, pod.Name, pins[0]))
	}
}

// pin is a claim whose volume only one node can mount.
type pin struct {
	claim, volume string
	node          *v1.Node
}

func (p pin) String() string {
	return fmt.Sprintf("its claim %s has the local volume %s on node %s", p.claim, p.volume, p.node.Name)
}

// pinsOf only explains, so it leaves out what it cannot read. An ephemeral volume is no pin, as the next pod gets a new one.
func (r *Registry) pinsOf(ctx context.Context, pod *v1.Pod) (pins []pin) {
	var nodes []*v1.Node
	for _, mounted := range pod.Spec.Volumes {
		if mounted.PersistentVolumeClaim == nil {
			continue
		}
		claim, err := cached[*v1.PersistentVolumeClaim](ctx, r.builtin(v1.Resource("persistentvolumeclaims")), pod.Namespace, mounted.PersistentVolumeClaim.ClaimName)
		if err != nil || claim.Spec.VolumeName == "" {
			continue
		}
		bound, err := cached[*v1.PersistentVolume](ctx, r.builtin(v1.Resource("persistentvolumes")), "", claim.Spec.VolumeName)
		if err != nil || bound.Spec.NodeAffinity == nil {
			continue
		}
		if nodes == nil {
			nodes, _ = listIn[*v1.Node](ctx, r.builtin(v1.Resource("nodes")), "")
		}
		selector := nodeaffinity.NewLazyErrorNodeSelector(bound.Spec.NodeAffinity.Required)
		able := slices.DeleteFunc(slices.Clone(nodes), func(node *v1.Node) bool {
			matches, _ := selector.Match(node)
			return !matches
		})
		if len(able) == 1 {
			pins = append(pins, pin{claim.Name, bound.Name, able[0]})
		}
	}
	return pins
}
