package kinds

import (
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"berth/internal/api/apifield"
	"berth/internal/api/podspec"
)

// selectedTemplate checks a selector, and a template whose pods it must select.
func (c *checker) selectedTemplate(selector *metav1.LabelSelector, template *v1.PodTemplateSpec) {
	at := field.NewPath("spec")
	c.RequireIf(selector == nil, at.Child("selector"), "must select the template's labels")
	c.Add(metavalidation.ValidateLabelSelector(selector, metavalidation.LabelSelectorValidationOptions{}, at.Child("selector"))...)
	if parsed, err := metav1.LabelSelectorAsSelector(selector); err == nil && !parsed.Matches(labels.Set(template.Labels)) {
		apifield.Invalid(c, at.Child("template", "metadata", "labels"), labels.FormatLabels(template.Labels), "must match spec.selector, or the pods would not belong to this object")
	}
	c.Add(podspec.ValidateTemplate(at.Child("template"), template)...)
}

// lastingPods checks what the kinds that keep pods running have in common.
func (c *checker) lastingPods(selector *metav1.LabelSelector, template *v1.PodTemplateSpec, minReadySeconds int32) {
	at := field.NewPath("spec")
	c.selectedTemplate(selector, template)
	c.ForbidIf(selector != nil && len(selector.MatchLabels)+len(selector.MatchExpressions) == 0, at.Child("selector"), "may not be empty, which would select every pod")
	apifield.NonNegative(c, at.Child("minReadySeconds"), minReadySeconds)
	at = at.Child("template", "spec")
	apifield.OneOf(c, at.Child("restartPolicy"), template.Spec.RestartPolicy, v1.RestartPolicyAlways)
	c.ForbidIf(template.Spec.ActiveDeadlineSeconds != nil, at.Child("activeDeadlineSeconds"), "is for pods that end; use a Job")
}

// countOrPercent checks a bound of a rolling update, and returns its number.
func (c *checker) countOrPercent(at *field.Path, bound *intstr.IntOrString, upTo100 bool) int {
	if bound.Type == intstr.Int {
		apifield.NonNegative(c, at, bound.IntVal)
		return int(bound.IntVal)
	}
	apifield.Invalid(c, at, bound.StrVal, validation.IsValidPercent(bound.StrVal)...)
	// What is not a number has been reported, and counts as 0.
	percent, _ := strconv.Atoi(strings.TrimSuffix(bound.StrVal, "%"))
	apifield.InvalidIf(c, upTo100 && percent > 100, at, bound.StrVal, "must not be more than 100%")
	return percent
}

// count is a field of a status.
type count struct {
	name  string
	value int32
}

func (c *checker) counts(counts ...count) {
	for _, count := range counts {
		apifield.NonNegative(c, field.NewPath("status", count.name), count.value)
	}
}

func (c *checker) partOf(whole count, parts ...count) {
	for _, part := range parts {
		apifield.InvalidIf(c, part.value > whole.value, field.NewPath("status", part.name), part.value, "cannot be more than status."+whole.name)
	}
}

// replicaCounts checks a status. matching counts the pods that are up to date, or fully labelled.
func (c *checker) replicaCounts(observedGeneration int64, replicas, ready, available int32, matching count) {
	apifield.NonNegative(c, field.NewPath("status", "observedGeneration"), observedGeneration)
	all, readyOnes, availableOnes := count{"replicas", replicas}, count{"readyReplicas", ready}, count{"availableReplicas", available}
	c.counts(all, readyOnes, availableOnes, matching)
	c.partOf(all, readyOnes, availableOnes, matching)
	c.partOf(readyOnes, availableOnes)
}

// neverLower checks a count of a status that only grows.
func (c *checker) neverLower(name string, value, old *int32) {
	now := count{name, ptr.Deref(value, 0)}
	c.counts(now)
	apifield.InvalidIf(c, now.value < ptr.Deref(old, 0), field.NewPath("status", name), now.value, "cannot be lowered")
}
