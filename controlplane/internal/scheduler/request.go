package scheduler

import (
	"fmt"
	"slices"

	"github.com/go-logr/logr"
	v1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"berth/internal/api/podspec"
)

// request is a waiting pod's wishes, parsed once.
type request struct {
	footprint
	required nodeaffinity.RequiredNodeAffinity
	// preferred is nil without preferred node affinity.
	preferred   *nodeaffinity.PreferredSchedulingTerms
	tolerations []v1.Toleration
	terms       []term
	images      []string
	// class is the same for pods that fit on the same nodes. It is made when first needed.
	class string
}

func requestOf(f footprint) *request {
	spec := &f.pod.Spec
	r := &request{footprint: f, required: nodeaffinity.GetRequiredNodeAffinity(f.pod), tolerations: spec.Tolerations, terms: termsOf(f.pod)}
	if spec.Affinity != nil && spec.Affinity.NodeAffinity != nil {
		// A preference that cannot be parsed prefers nothing.
		r.preferred, _ = nodeaffinity.NewPreferredSchedulingTerms(spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	if podspec.QOSClass(spec) != v1.PodQOSBestEffort {
		r.tolerations = append(slices.Clip(r.tolerations), v1.Toleration{Key: v1.TaintNodeMemoryPressure, Operator: v1.TolerationOpExists, Effect: v1.TaintEffectNoSchedule})
	}
	for container := range podspec.Containers(spec) {
		r.images = append(r.images, fullImageName(container.Image))
	}
	return r
}

func (r *request) classKey() string {
	if spec := &r.pod.Spec; r.class == "" {
		wishes := v1.PodSpec{NodeSelector: spec.NodeSelector, Affinity: spec.Affinity, Tolerations: r.tolerations, TopologySpreadConstraints: spec.TopologySpreadConstraints}
		// It cannot fail, and writes maps in the order of their keys.
		encoded, _ := wishes.Marshal()
		r.class = fmt.Sprintf("%s %v %v %s", r.crowdKey, r.requests, r.ports, encoded)
	}
	return r.class
}

// needsOthers reports whether the arrival of another pod on a node can make this one fit.
func (r *request) needsOthers() bool {
	return slices.ContainsFunc(r.terms, term.attracts) || len(r.pod.Spec.TopologySpreadConstraints) > 0
}

func (r *request) selects(s *site) bool {
	matches, err := r.required.Match(s.node)
	return matches && err == nil
}

func (r *request) tolerates(taint *v1.Taint) bool {
	return slices.ContainsFunc(r.tolerations, func(t v1.Toleration) bool { return t.ToleratesTaint(logr.Discard(), taint, false) })
}

// barredBy returns the first taint that keeps the pod off a node, or nil.
func (r *request) barredBy(s *site) *v1.Taint {
	for i := range s.taints {
		if taint := &s.taints[i]; taint.Effect != v1.TaintEffectPreferNoSchedule && !r.tolerates(taint) {
			return taint
		}
	}
	return nil
}
