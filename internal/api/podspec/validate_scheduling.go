package podspec

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
)

const (
	requiredTerms  = "requiredDuringSchedulingIgnoredDuringExecution"
	preferredTerms = "preferredDuringSchedulingIgnoredDuringExecution"
)

// scheduling checks the fields that say where a pod may run.
func (c *checker) scheduling(at *field.Path, spec *v1.PodSpec) {
	if spec.Affinity != nil && spec.Affinity.NodeAffinity != nil {
		c.nodeAffinity(at.Child("affinity", "nodeAffinity"), spec.Affinity.NodeAffinity)
	}
	affinities := podAffinities(spec)
	c.podAffinity(at.Child("affinity", "podAffinity"), affinities[0])
	c.podAffinity(at.Child("affinity", "podAntiAffinity"), affinities[1])
	for i, toleration := range spec.Tolerations {
		c.toleration(at.Child("tolerations").Index(i), toleration)
	}
	topologies := sets.New[string]()
	for i, constraint := range spec.TopologySpreadConstraints {
		at := at.Child("topologySpreadConstraints").Index(i)
		c.spread(at, constraint)
		c.Unique(at.Child("{topologyKey, whenUnsatisfiable}"), constraint.TopologyKey+", "+string(constraint.WhenUnsatisfiable), topologies)
	}
	gates := sets.New[string]()
	for i, gate := range spec.SchedulingGates {
		c.Named(at.Child("schedulingGates").Index(i), gate.Name, content.IsLabelKey)
		c.Unique(at.Child("schedulingGates").Index(i), gate.Name, gates)
	}
	apifield.OneOfIfSet(c, at.Child("preemptionPolicy"), spec.PreemptionPolicy, v1.PreemptLowerPriority, v1.PreemptNever)
}

func (c *checker) nodeAffinity(at *field.Path, affinity *v1.NodeAffinity) {
	if required := affinity.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
		at := at.Child(requiredTerms, "nodeSelectorTerms")
		c.RequireIf(len(required.NodeSelectorTerms) == 0, at, "must hold at least one term")
		for i, term := range required.NodeSelectorTerms {
			c.nodeTerm(at.Index(i), term)
			for j, requirement := range term.MatchExpressions {
				for k, value := range requirement.Values {
					c.Optional(at.Index(i).Child("matchExpressions").Index(j).Child("values").Index(k), value, content.IsLabelValue)
				}
			}
		}
	}
	for i, term := range affinity.PreferredDuringSchedulingIgnoredDuringExecution {
		at := at.Child(preferredTerms).Index(i)
		c.weight(at, term.Weight)
		c.nodeTerm(at.Child("preference"), term.Preference)
	}
}

func (c *checker) weight(at *field.Path, weight int32) {
	apifield.Invalid(c, at.Child("weight"), weight, validation.IsInRange(int(weight), 1, 100)...)
}

func (c *checker) nodeTerm(at *field.Path, term v1.NodeSelectorTerm) {
	for i, requirement := range term.MatchExpressions {
		at := at.Child("matchExpressions").Index(i)
		values := len(requirement.Values)
		c.Named(at.Child("key"), requirement.Key, content.IsLabelKey)
		apifield.OneOf(c, at.Child("operator"), requirement.Operator, v1.NodeSelectorOpIn, v1.NodeSelectorOpNotIn,
			v1.NodeSelectorOpExists, v1.NodeSelectorOpDoesNotExist, v1.NodeSelectorOpGt, v1.NodeSelectorOpLt)
		switch at, operator := at.Child("values"), "operator "+string(requirement.Operator); requirement.Operator {
		case v1.NodeSelectorOpIn, v1.NodeSelectorOpNotIn:
			c.RequireIf(values == 0, at, operator+" needs at least one")
		case v1.NodeSelectorOpExists, v1.NodeSelectorOpDoesNotExist:
			c.ForbidIf(values > 0, at, operator+" takes none")
		case v1.NodeSelectorOpGt, v1.NodeSelectorOpLt:
			c.RequireIf(values != 1, at, operator+" needs exactly one")
		}
	}
	for i, requirement := range term.MatchFields {
		at := at.Child("matchFields").Index(i)
		apifield.OneOf(c, at.Child("key"), requirement.Key, metav1.ObjectNameField)
		apifield.OneOf(c, at.Child("operator"), requirement.Operator, v1.NodeSelectorOpIn, v1.NodeSelectorOpNotIn)
		c.RequireIf(len(requirement.Values) != 1, at.Child("values"), "must hold exactly one node's name")
		for j, name := range requirement.Values {
			c.Named(at.Child("values").Index(j), name, validation.IsDNS1123Subdomain)
		}
	}
}

func (c *checker) podAffinity(at *field.Path, affinity v1.PodAffinity) {
	for i, term := range affinity.RequiredDuringSchedulingIgnoredDuringExecution {
		c.podTerm(at.Child(requiredTerms).Index(i), term)
	}
	for i, term := range affinity.PreferredDuringSchedulingIgnoredDuringExecution {
		at := at.Child(preferredTerms).Index(i)
		c.weight(at, term.Weight)
		c.podTerm(at.Child("podAffinityTerm"), term.PodAffinityTerm)
	}
}

func (c *checker) podTerm(at *field.Path, term v1.PodAffinityTerm) {
	c.Named(at.Child("topologyKey"), term.TopologyKey, content.IsLabelKey)
	c.selector(at.Child("labelSelector"), term.LabelSelector)
	c.selector(at.Child("namespaceSelector"), term.NamespaceSelector)
	for i, name := range term.Namespaces {
		c.Named(at.Child("namespaces").Index(i), name, validation.IsDNS1123Label)
	}
	c.labelKeys(at.Child("matchLabelKeys"), term.MatchLabelKeys, term.LabelSelector)
	c.labelKeys(at.Child("mismatchLabelKeys"), term.MismatchLabelKeys, term.LabelSelector)
	for i, key := range term.MatchLabelKeys {
		apifield.InvalidIf(c, slices.Contains(term.MismatchLabelKeys, key), at.Child("matchLabelKeys").Index(i), key, "is also in mismatchLabelKeys; remove one")
	}
}

func (c *checker) selector(at *field.Path, selector *metav1.LabelSelector) {
	c.Add(metavalidation.ValidateLabelSelector(selector, metavalidation.LabelSelectorValidationOptions{}, at)...)
}

// labelKeys checks the keys whose values a pod adds to a selector when it is created.
func (c *checker) labelKeys(at *field.Path, keys []string, selector *metav1.LabelSelector) {
	c.ForbidIf(len(keys) > 0 && selector == nil, at, "needs a labelSelector")
	for i, key := range keys {
		c.Named(at.Index(i), key, content.IsLabelKey)
		apifield.InvalidIf(c, selector != nil && mentions(selector, key) > 1, at.Index(i), key, "is also in labelSelector; remove one")
	}
}

// mentions counts a key's requirements. In a pod, one of them is that which was added for it.
func mentions(selector *metav1.LabelSelector, key string) (count int) {
	if _, matched := selector.MatchLabels[key]; matched {
		count++
	}
	for _, requirement := range selector.MatchExpressions {
		if requirement.Key == key {
			count++
		}
	}
	return count
}

// ValidateTolerations checks those that are not a pod's.
func ValidateTolerations(at *field.Path, tolerations []v1.Toleration) field.ErrorList {
	c := &checker{}
	for i, toleration := range tolerations {
		c.toleration(at.Index(i), toleration)
	}
	return c.Errors
}

func (c *checker) toleration(at *field.Path, toleration v1.Toleration) {
	c.Optional(at.Child("key"), toleration.Key, content.IsLabelKey)
	switch toleration.Operator {
	case v1.TolerationOpExists:
		apifield.InvalidIf(c, toleration.Value != "", at.Child("operator"), toleration.Operator, "takes no value; remove it, or use Equal")
	case v1.TolerationOpEqual, "":
		apifield.InvalidIf(c, toleration.Key == "", at.Child("operator"), toleration.Operator, "must be Exists when there is no key")
		c.Optional(at.Child("value"), toleration.Value, content.IsLabelValue)
	default:
		apifield.OneOf(c, at.Child("operator"), toleration.Operator, v1.TolerationOpEqual, v1.TolerationOpExists)
	}
	if toleration.TolerationSeconds != nil {
		apifield.InvalidIf(c, toleration.Effect != v1.TaintEffectNoExecute, at.Child("effect"), toleration.Effect, "must be NoExecute when tolerationSeconds is set")
	} else if toleration.Effect != "" {
		apifield.OneOf(c, at.Child("effect"), toleration.Effect, v1.TaintEffectNoSchedule, v1.TaintEffectPreferNoSchedule, v1.TaintEffectNoExecute)
	}
}

func (c *checker) spread(at *field.Path, constraint v1.TopologySpreadConstraint) {
	apifield.InvalidIf(c, constraint.MaxSkew <= 0, at.Child("maxSkew"), constraint.MaxSkew, "must be greater than 0")
	c.Require(at.Child("topologyKey"), constraint.TopologyKey)
	apifield.OneOf(c, at.Child("whenUnsatisfiable"), constraint.WhenUnsatisfiable, v1.DoNotSchedule, v1.ScheduleAnyway)
	if domains := constraint.MinDomains; domains != nil {
		apifield.InvalidIf(c, *domains <= 0, at.Child("minDomains"), *domains, "must be greater than 0")
		c.ForbidIf(constraint.WhenUnsatisfiable != v1.DoNotSchedule, at.Child("minDomains"), "needs whenUnsatisfiable: DoNotSchedule")
	}
	apifield.OneOfIfSet(c, at.Child("nodeAffinityPolicy"), constraint.NodeAffinityPolicy, v1.NodeInclusionPolicyHonor, v1.NodeInclusionPolicyIgnore)
	apifield.OneOfIfSet(c, at.Child("nodeTaintsPolicy"), constraint.NodeTaintsPolicy, v1.NodeInclusionPolicyHonor, v1.NodeInclusionPolicyIgnore)
	c.selector(at.Child("labelSelector"), constraint.LabelSelector)
	c.labelKeys(at.Child("matchLabelKeys"), constraint.MatchLabelKeys, constraint.LabelSelector)
}
