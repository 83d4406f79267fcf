package podspec

import (
	"reflect"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
)

// ValidateUpdate checks a change to a pod. Both have their defaults.
func ValidateUpdate(pod, old *v1.Pod) field.ErrorList {
	c := &checker{}
	at := field.NewPath("spec")
	c.pod(pod)
	c.Add(ValidateAnnotationUpdate(pod, old)...)
	spec := &pod.Spec
	was := &old.Spec
	if len(spec.Containers) != len(was.Containers) || len(spec.InitContainers) != len(was.InitContainers) {
		const detail = "a pod's containers cannot be added or removed; create a new pod"
		c.ForbidIf(len(spec.Containers) != len(was.Containers), at.Child("containers"), detail)
		c.ForbidIf(len(spec.InitContainers) != len(was.InitContainers), at.Child("initContainers"), detail)
		return c.Errors
	}
	if before := was.ActiveDeadlineSeconds; before != nil {
		c.ForbidIf(spec.ActiveDeadlineSeconds == nil || *spec.ActiveDeadlineSeconds > *before, at.Child("activeDeadlineSeconds"), "can only be lowered once it is set")
	}
	for _, before := range was.Tolerations {
		kept := slices.ContainsFunc(spec.Tolerations, func(now v1.Toleration) bool { return now.MatchToleration(&before) })
		c.ForbidIf(!kept, at.Child("tolerations"), "a toleration can be added, and its tolerationSeconds changed, but nothing else")
	}
	for i, gate := range spec.SchedulingGates {
		c.ForbidIf(!slices.Contains(was.SchedulingGates, gate), at.Child("schedulingGates").Index(i).Child("name"), "gates can only be removed")
	}

	// With all that may change put back, the rest must be as it was.
	rest := spec.DeepCopy()
	for i := range rest.Containers {
		rest.Containers[i].Image = was.Containers[i].Image
	}
	for i := range rest.InitContainers {
		rest.InitContainers[i].Image = was.InitContainers[i].Image
	}
	rest.ActiveDeadlineSeconds = was.ActiveDeadlineSeconds
	rest.Tolerations = was.Tolerations
	rest.SchedulingGates = was.SchedulingGates
	if len(was.SchedulingGates) > 0 {
		c.narrowedPlacement(at, spec, was)
		rest.NodeSelector = was.NodeSelector
		rest.Affinity = WithNodeAffinityOf(was, rest.Affinity)
	}
	for member, value := range reflect.ValueOf(*rest).Fields() {
		c.ForbidIf(!equality.Semantic.DeepEqual(value.Interface(), reflect.ValueOf(*was).FieldByIndex(member.Index).Interface()), at,
			"this change to "+jsonName(member)+" needs a new pod; an update can change only images, activeDeadlineSeconds, tolerations and schedulingGates, and --subresource=resize CPU and memory")
	}
	return c.Errors
}

// ValidateAnnotationUpdate guards the annotations that say what a pod is. A status write can change annotations too.
func ValidateAnnotationUpdate(pod, old *v1.Pod) field.ErrorList {
	c := &checker{}
	keys := []string{v1.MirrorPodAnnotationKey}
	for container := range Containers(&old.Spec) {
		keys = append(keys, v1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix+container.Name)
	}
	for _, key := range keys {
		now, has := pod.Annotations[key]
		before, had := old.Annotations[key]
		c.ForbidIf(now != before || has != had, field.NewPath("metadata", "annotations").Key(key), "cannot be added, changed or removed")
	}
	return c.Errors
}

// WithNodeAffinityOf returns affinity with the node affinity of another spec, for comparing the rest.
func WithNodeAffinityOf(other *v1.PodSpec, affinity *v1.Affinity) *v1.Affinity {
	var merged v1.Affinity
	if affinity != nil {
		merged = *affinity
	}
	merged.NodeAffinity = nil
	if other.Affinity != nil {
		merged.NodeAffinity = other.Affinity.NodeAffinity
	} else if merged == (v1.Affinity{}) {
		return nil
	}
	return &merged
}

// narrowedPlacement lets a gated pod rule out more nodes, and never fewer.
func (c *checker) narrowedPlacement(at *field.Path, spec, was *v1.PodSpec) {
	const detail = "can only be added to while the pod has schedulingGates"
	for key, before := range was.NodeSelector {
		now, kept := spec.NodeSelector[key]
		apifield.InvalidIf(c, !kept || now != before, at.Child("nodeSelector"), key, detail)
	}
	terms := requiredNodeTerms(spec)
	before := requiredNodeTerms(was)
	at = at.Child("affinity", "nodeAffinity", requiredTerms, "nodeSelectorTerms")
	if len(before) > 0 && len(terms) != len(before) {
		c.Add(field.Forbidden(at, "terms cannot be added or removed; add requirements to those there are"))
		return
	}
	extends := func(now, before []v1.NodeSelectorRequirement) bool {
		return len(now) >= len(before) && equality.Semantic.DeepEqual(now[:len(before)], before)
	}
	for i, term := range before {
		c.ForbidIf(!extends(terms[i].MatchExpressions, term.MatchExpressions) || !extends(terms[i].MatchFields, term.MatchFields), at.Index(i), detail)
	}
}

func requiredNodeTerms(spec *v1.PodSpec) []v1.NodeSelectorTerm {
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil || spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return nil
	}
	return spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
}
