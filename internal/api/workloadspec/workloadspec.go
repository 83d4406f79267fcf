// Package workloadspec validates what the kinds that make pods have in common: the selector, the template and the counts of the status.
package workloadspec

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

// ValidateSelectedTemplate checks a selector, and a template whose pods it must select.
func ValidateSelectedTemplate(c *apifield.Checker, selector *metav1.LabelSelector, template *v1.PodTemplateSpec) {
	at := field.NewPath("spec")
	c.RequireIf(selector == nil, at.Child("selector"), "must select the template's labels")
	c.Add(metavalidation.ValidateLabelSelector(selector, metavalidation.LabelSelectorValidationOptions{}, at.Child("selector"))...)
	if parsed, err := metav1.LabelSelectorAsSelector(selector); err == nil && !parsed.Matches(labels.Set(template.Labels)) {
		apifield.Invalid(c, at.Child("template", "metadata", "labels"), labels.FormatLabels(template.Labels), "must match spec.selector, or the pods would not belong to this object")
	}
	c.Add(podspec.ValidateTemplate(at.Child("template"), template)...)
}

// ValidateLongRunning checks what the kinds that keep pods running have in common.
func ValidateLongRunning(c *apifield.Checker, selector *metav1.LabelSelector, template *v1.PodTemplateSpec, minReadySeconds int32) {
	at := field.NewPath("spec")
	ValidateSelectedTemplate(c, selector, template)
	c.ForbidIf(selector != nil && len(selector.MatchLabels)+len(selector.MatchExpressions) == 0, at.Child("selector"), "may not be empty, which would select every pod")
	apifield.NonNegative(c, at.Child("minReadySeconds"), minReadySeconds)
	at = at.Child("template", "spec")
	apifield.OneOf(c, at.Child("restartPolicy"), template.Spec.RestartPolicy, v1.RestartPolicyAlways)
	c.ForbidIf(template.Spec.ActiveDeadlineSeconds != nil, at.Child("activeDeadlineSeconds"), "is for pods that end; use a Job")
}

// ValidateIntOrPercent checks a bound of a rolling update, and returns its number.
func ValidateIntOrPercent(c *apifield.Checker, at *field.Path, bound *intstr.IntOrString, upTo100 bool) int {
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

// StatusCount is a field of a status.
type StatusCount struct {
	Name  string
	Value int32
}

// Count pairs the name of a field with its value.
func Count(name string, value int32) StatusCount { return StatusCount{Name: name, Value: value} }

// ValidateCounts refuses negative counts.
func ValidateCounts(c *apifield.Checker, counts ...StatusCount) {
	for _, count := range counts {
		apifield.NonNegative(c, field.NewPath("status", count.Name), count.Value)
	}
}

// ValidatePartOf refuses a count that is greater than the whole.
func ValidatePartOf(c *apifield.Checker, whole StatusCount, parts ...StatusCount) {
	for _, part := range parts {
		apifield.InvalidIf(c, part.Value > whole.Value, field.NewPath("status", part.Name), part.Value, "cannot be more than status."+whole.Name)
	}
}

// ValidateReplicaCounts checks a status. matching counts the pods that are up to date, or fully labelled.
func ValidateReplicaCounts(c *apifield.Checker, observedGeneration int64, replicas, ready, available int32, matching StatusCount) {
	apifield.NonNegative(c, field.NewPath("status", "observedGeneration"), observedGeneration)
	all := Count("replicas", replicas)
	readyOnes := Count("readyReplicas", ready)
	availableOnes := Count("availableReplicas", available)
	ValidateCounts(c, all, readyOnes, availableOnes, matching)
	ValidatePartOf(c, all, readyOnes, availableOnes, matching)
	ValidatePartOf(c, readyOnes, availableOnes)
}

// ValidateNeverLower checks a count of a status that only grows.
func ValidateNeverLower(c *apifield.Checker, name string, value, old *int32) {
	now := Count(name, ptr.Deref(value, 0))
	ValidateCounts(c, now)
	apifield.InvalidIf(c, now.Value < ptr.Deref(old, 0), field.NewPath("status", name), now.Value, "cannot be lowered")
}
