package warnings

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

const (
	requiredTerms  = "requiredDuringSchedulingIgnoredDuringExecution"
	preferredTerms = "preferredDuringSchedulingIgnoredDuringExecution"
)

func (l *list) placement(at *field.Path, spec *v1.PodSpec) {
	for _, key := range slices.Sorted(maps.Keys(spec.NodeSelector)) {
		l.nodeLabel(at.Child("nodeSelector").Key(key), key)
	}
	for i, constraint := range spec.TopologySpreadConstraints {
		at := at.Child("topologySpreadConstraints").Index(i)
		l.nodeLabel(at.Child("topologyKey"), constraint.TopologyKey)
		l.addIf(constraint.LabelSelector == nil, at.Child("labelSelector"), "is missing, so no pod is counted")
	}
	if spec.Affinity == nil {
		return
	}
	at = at.Child("affinity")
	if affinity := spec.Affinity.NodeAffinity; affinity != nil {
		l.nodeSelector(at.Child("nodeAffinity", requiredTerms), affinity.RequiredDuringSchedulingIgnoredDuringExecution)
		for i, preferred := range affinity.PreferredDuringSchedulingIgnoredDuringExecution {
			l.nodeTerm(at.Child("nodeAffinity", preferredTerms).Index(i).Child("preference"), preferred.Preference)
		}
	}
	l.podAffinity(at.Child("podAffinity"), spec.Affinity.PodAffinity)
	l.podAffinity(at.Child("podAntiAffinity"), (*v1.PodAffinity)(spec.Affinity.PodAntiAffinity))
}

func (l *list) podAffinity(at *field.Path, affinity *v1.PodAffinity) {
	if affinity == nil {
		return
	}
	const missing = "is missing, so no pod matches"
	for i, term := range affinity.RequiredDuringSchedulingIgnoredDuringExecution {
		l.addIf(term.LabelSelector == nil, at.Child(requiredTerms).Index(i).Child("labelSelector"), missing)
	}
	for i, weighted := range affinity.PreferredDuringSchedulingIgnoredDuringExecution {
		l.addIf(weighted.PodAffinityTerm.LabelSelector == nil, at.Child(preferredTerms).Index(i).Child("podAffinityTerm", "labelSelector"), missing)
	}
}

func (l *list) nodeSelector(at *field.Path, selector *v1.NodeSelector) {
	if selector == nil {
		return
	}
	for i, term := range selector.NodeSelectorTerms {
		l.nodeTerm(at.Child("nodeSelectorTerms").Index(i), term)
	}
}

func (l *list) nodeTerm(at *field.Path, term v1.NodeSelectorTerm) {
	for i, expression := range term.MatchExpressions {
		l.nodeLabel(at.Child("matchExpressions").Index(i).Child("key"), expression.Key)
	}
}

func (l *list) nodeLabel(at *field.Path, key string) {
	successor := map[string]string{
		"beta.kubernetes.io/arch":                  v1.LabelArchStable,
		"beta.kubernetes.io/os":                    v1.LabelOSStable,
		"beta.kubernetes.io/instance-type":         v1.LabelInstanceTypeStable,
		"failure-domain.beta.kubernetes.io/region": v1.LabelTopologyRegion,
		"failure-domain.beta.kubernetes.io/zone":   v1.LabelTopologyZone,
		"node-role.kubernetes.io/master":           "node-role.kubernetes.io/control-plane",
	}[key]
	l.addIf(successor != "", at, "the label is deprecated; use "+successor)
}
