package scheduler

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"berth/internal/api/podspec"
	"berth/internal/controller/workload"
)

// request is a waiting pod's constraints, parsed once.
type request struct {
	podInfo
	required nodeaffinity.RequiredNodeAffinity
	// preferred is nil without preferred node affinity.
	preferred   *nodeaffinity.PreferredSchedulingTerms
	tolerations []v1.Toleration
	terms       []term
	images      []string
	// class is the same for pods that fit on the same nodes, and can preempt the same. It is made when first needed.
	class string
}

func requestOf(f podInfo) *request {
	spec := &f.pod.Spec
	r := &request{podInfo: f, required: nodeaffinity.GetRequiredNodeAffinity(f.pod), tolerations: spec.Tolerations, terms: termsOf(f.pod)}
	if spec.Affinity != nil && spec.Affinity.NodeAffinity != nil {
		// A preference that cannot be parsed prefers nothing.
		r.preferred, _ = nodeaffinity.NewPreferredSchedulingTerms(spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	if podspec.QOSClass(spec) != v1.PodQOSBestEffort {
		r.tolerations = append(slices.Clip(r.tolerations), v1.Toleration{
			Key:      v1.TaintNodeMemoryPressure,
			Operator: v1.TolerationOpExists,
			Effect:   v1.TaintEffectNoSchedule,
		})
	}
	for container := range podspec.Containers(spec) {
		r.images = append(r.images, fullImageName(container.Image))
	}
	return r
}

func (r *request) classKey() string {
	if spec := &r.pod.Spec; r.class == "" {
		constraints := v1.PodSpec{
			NodeSelector:              spec.NodeSelector,
			Affinity:                  spec.Affinity,
			Tolerations:               r.tolerations,
			Priority:                  new(podspec.Priority(spec)),
			PreemptionPolicy:          spec.PreemptionPolicy,
			TopologySpreadConstraints: spec.TopologySpreadConstraints,
		}
		// It cannot fail, and writes maps in the order of their keys.
		encoded, _ := constraints.Marshal()
		r.class = fmt.Sprintf("%s %v %v %v %s", r.groupKey, r.requests, r.ports, r.claims, encoded)
		if slices.ContainsFunc(spec.Volumes, func(volume v1.Volume) bool { return volume.Ephemeral != nil }) {
			// Another pod can name the same claim without owning it.
			r.class += string(r.pod.UID)
		}
	}
	return r.class
}

// needsOthers reports whether the arrival of another pod on a node can make this one fit.
func (r *request) needsOthers() bool {
	return slices.ContainsFunc(r.terms, term.isRequiredAffinity) || len(r.pod.Spec.TopologySpreadConstraints) > 0
}

func (r *request) selects(s *nodeInfo) bool {
	matches, err := r.required.Match(s.node)
	return matches && err == nil
}

func (r *request) tolerates(taint *v1.Taint) bool {
	return workload.Tolerates(r.tolerations, taint)
}

// untoleratedTaint returns the first taint that keeps the pod off a node, or nil.
func (r *request) untoleratedTaint(s *nodeInfo) *v1.Taint {
	for i := range s.taints {
		if taint := &s.taints[i]; taint.Effect != v1.TaintEffectPreferNoSchedule && !r.tolerates(taint) {
			return taint
		}
	}
	return nil
}
