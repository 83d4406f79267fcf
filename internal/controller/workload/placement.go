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

// Untolerated returns the first taint of the given effects that a spec does not tolerate, or nil.
func Untolerated(spec *v1.PodSpec, node *v1.Node, effects ...v1.TaintEffect) *v1.Taint {
	for i := range node.Spec.Taints {
		taint := &node.Spec.Taints[i]
		tolerates := func(t v1.Toleration) bool { return t.ToleratesTaint(logr.Discard(), taint, false) }
		if slices.Contains(effects, taint.Effect) && !slices.ContainsFunc(spec.Tolerations, tolerates) {
			return taint
		}
	}
	return nil
}

// MayRunOn reports whether a node could take a new pod of the spec, if it had the capacity.
func MayRunOn(spec *v1.PodSpec, node *v1.Node) bool {
	return Selects(spec, node) && Untolerated(spec, node, v1.TaintEffectNoSchedule, v1.TaintEffectNoExecute) == nil
}
