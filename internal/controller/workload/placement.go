package workload

import (
	"slices"

	"github.com/go-logr/logr"
	v1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// Selects reports whether a spec's node name, node selector and required node affinity allow a node.
func Selects(spec *v1.PodSpec, node *v1.Node) bool {
	matches, err := nodeaffinity.NewRequiredNodeAffinity(spec.NodeSelector, spec.Affinity).Match(node)
	return err == nil && matches && (spec.NodeName == "" || spec.NodeName == node.Name)
}

// Tolerates reports whether a pod may be placed on a node with the taint. One that would be evicted at once may not, or its
// owner would replace it without end. A node that is not ready has a NoSchedule taint for that, which spares DaemonSets.
func Tolerates(tolerations []v1.Toleration, taint *v1.Taint) bool {
	toleration := firstMatch(tolerations, taint)
	return toleration != nil && (!givesNoTime(toleration) || taint.Effect != v1.TaintEffectNoExecute || followsReadiness(taint))
}

// evictingTaint returns a taint that would evict a new pod of the spec at once, or nil.
func evictingTaint(spec *v1.PodSpec, node *v1.Node) *v1.Taint {
	for i := range node.Spec.Taints {
		taint := &node.Spec.Taints[i]
		toleration := firstMatch(spec.Tolerations, taint)
		// Without a toleration, a pod on a node that is not ready has the eviction timeout.
		if taint.Effect == v1.TaintEffectNoExecute && (toleration == nil && !followsReadiness(taint) || toleration != nil && givesNoTime(toleration)) {
			return taint
		}
	}
	return nil
}

func firstMatch(tolerations []v1.Toleration, taint *v1.Taint) *v1.Toleration {
	for i := range tolerations {
		if tolerations[i].ToleratesTaint(logr.Discard(), taint, false) {
			return &tolerations[i]
		}
	}
	return nil
}

func givesNoTime(toleration *v1.Toleration) bool {
	return toleration.TolerationSeconds != nil && *toleration.TolerationSeconds <= 0
}

func followsReadiness(taint *v1.Taint) bool {
	return taint.Key == v1.TaintNodeNotReady || taint.Key == v1.TaintNodeUnreachable
}

// Untolerated returns the first taint of the given effects that a spec does not tolerate, or nil.
func Untolerated(spec *v1.PodSpec, node *v1.Node, effects ...v1.TaintEffect) *v1.Taint {
	for i := range node.Spec.Taints {
		taint := &node.Spec.Taints[i]
		if slices.Contains(effects, taint.Effect) && !Tolerates(spec.Tolerations, taint) {
			return taint
		}
	}
	return nil
}

// MayRunOn reports whether a node could take a new pod of the spec, if it had the capacity.
func MayRunOn(spec *v1.PodSpec, node *v1.Node) bool {
	return Selects(spec, node) && Untolerated(spec, node, v1.TaintEffectNoSchedule, v1.TaintEffectNoExecute) == nil
}
