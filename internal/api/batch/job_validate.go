package batch

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"berth/internal/api/apifield"
	"berth/internal/api/podspec"
	"berth/internal/api/workloadspec"
)

const (
	maxIndexes     = 100_000
	maxPolicyRules = 20
	maxExitCodes   = 255
	onlyIndexed    = "needs completionMode Indexed"
)

func indexed(job *batchv1.Job) bool { return *job.Spec.CompletionMode == batchv1.IndexedCompletion }

func validateJob(c *apifield.Checker, job *batchv1.Job) {
	spec := &job.Spec
	workloadspec.ValidateSelectedTemplate(c, spec.Selector, &spec.Template)
	validateJobSpec(c, field.NewPath("spec"), spec)
	if completions := ptr.Deref(spec.Completions, 0); indexed(job) && completions > 0 {
		hostname := fmt.Sprintf("%s-%d", job.Name, completions-1)
		apifield.InvalidIf(c, len(validation.IsDNS1123Label(hostname)) > 0, field.NewPath("metadata", "name"), job.Name,
			"gives a pod the host name "+hostname+", which must have at most 63 characters and no dot")
	}
}

// validateJobSpec checks all but the selector and the pod template.
func validateJobSpec(c *apifield.Checker, at *field.Path, spec *batchv1.JobSpec) {
	apifield.NonNegativeIfSet(c, at.Child("parallelism"), spec.Parallelism)
	apifield.NonNegativeIfSet(c, at.Child("completions"), spec.Completions)
	apifield.NonNegativeIfSet(c, at.Child("activeDeadlineSeconds"), spec.ActiveDeadlineSeconds)
	apifield.NonNegativeIfSet(c, at.Child("backoffLimit"), spec.BackoffLimit)
	apifield.NonNegativeIfSet(c, at.Child("ttlSecondsAfterFinished"), spec.TTLSecondsAfterFinished)
	c.ForbidIf(spec.Scheduling != nil, at.Child("scheduling"), "Berth schedules pods one by one; remove this field")
	if spec.ManagedBy != nil {
		c.Add(validation.IsDomainPrefixedPath(at.Child("managedBy"), *spec.ManagedBy)...)
		c.MaxBytes(at.Child("managedBy"), len(*spec.ManagedBy), 63)
	}
	restartPolicies := []v1.RestartPolicy{v1.RestartPolicyNever, v1.RestartPolicyOnFailure}
	replacementPolicies := []batchv1.PodReplacementPolicy{batchv1.Failed, batchv1.TerminatingOrFailed}
	if spec.PodFailurePolicy != nil {
		// The policy judges pods that have failed for good.
		restartPolicies = restartPolicies[:1]
		replacementPolicies = replacementPolicies[:1]
		validatePodFailurePolicy(c, at.Child("podFailurePolicy", "rules"), spec)
	}
	apifield.OneOf(c, at.Child("template", "spec", "restartPolicy"), spec.Template.Spec.RestartPolicy, restartPolicies...)
	apifield.OneOfIfSet(c, at.Child("podReplacementPolicy"), spec.PodReplacementPolicy, replacementPolicies...)
	apifield.OneOfIfSet(c, at.Child("completionMode"), spec.CompletionMode, batchv1.NonIndexedCompletion, batchv1.IndexedCompletion)
	if *spec.CompletionMode == batchv1.IndexedCompletion {
		validateIndexedJob(c, at, spec)
	} else {
		c.ForbidIf(spec.BackoffLimitPerIndex != nil, at.Child("backoffLimitPerIndex"), onlyIndexed)
		c.ForbidIf(spec.MaxFailedIndexes != nil, at.Child("maxFailedIndexes"), onlyIndexed)
		c.ForbidIf(spec.SuccessPolicy != nil, at.Child("successPolicy"), onlyIndexed)
	}
	c.RequireIf(spec.MaxFailedIndexes != nil && spec.BackoffLimitPerIndex == nil, at.Child("backoffLimitPerIndex"), "maxFailedIndexes needs it")
}

func validateIndexedJob(c *apifield.Checker, at *field.Path, spec *batchv1.JobSpec) {
	completions := ptr.Deref(spec.Completions, 0)
	c.RequireIf(spec.Completions == nil, at.Child("completions"), "completionMode Indexed needs it")
	apifield.InvalidIf(c, *spec.Parallelism > maxIndexes, at.Child("parallelism"), *spec.Parallelism, content.MaxError(maxIndexes))
	apifield.NonNegativeIfSet(c, at.Child("backoffLimitPerIndex"), spec.BackoffLimitPerIndex)
	if limit := spec.MaxFailedIndexes; limit != nil {
		apifield.Invalid(c, at.Child("maxFailedIndexes"), *limit, validation.IsInRange(int(*limit), 0, int(min(completions, maxIndexes)))...)
	}
	c.RequireIf(completions > maxIndexes && spec.BackoffLimitPerIndex != nil && spec.MaxFailedIndexes == nil,
		at.Child("maxFailedIndexes"), "backoffLimitPerIndex needs it with so many completions")
	if spec.SuccessPolicy == nil {
		return
	}
	at = at.Child("successPolicy", "rules")
	c.RequireIf(len(spec.SuccessPolicy.Rules) == 0, at, "must hold at least one rule")
	c.MaxItems(at, len(spec.SuccessPolicy.Rules), maxPolicyRules)
	for i, rule := range spec.SuccessPolicy.Rules {
		at := at.Index(i)
		most := completions
		c.RequireIf(rule.SucceededIndexes == nil && rule.SucceededCount == nil, at, "must have succeededIndexes or succeededCount")
		if rule.SucceededIndexes != nil {
			most = validateIndexes(c, at.Child("succeededIndexes"), *rule.SucceededIndexes, completions)
		}
		if wanted := rule.SucceededCount; wanted != nil {
			apifield.Invalid(c, at.Child("succeededCount"), *wanted, validation.IsInRange(int(*wanted), 0, int(most))...)
		}
	}
}

// validateIndexes checks a list such as 1,3-5, and returns how many indexes it names.
func validateIndexes(c *apifield.Checker, at *field.Path, list string, completions int32) (total int32) {
	if list == "" {
		return 0
	}
	previous := -1
	for interval := range strings.SplitSeq(list, ",") {
		first := previous
		for i, text := range strings.SplitN(interval, "-", 2) {
			index, err := strconv.Atoi(text)
			if err != nil || index <= previous || index >= int(completions) {
				apifield.Invalid(c, at, list, "must list rising indexes below completions, as in 1,3-5")
				return total
			}
			previous = index
			if i == 0 {
				first = index
			}
		}
		total += int32(previous-first) + 1
	}
	return total
}

func validatePodFailurePolicy(c *apifield.Checker, at *field.Path, spec *batchv1.JobSpec) {
	c.MaxItems(at, len(spec.PodFailurePolicy.Rules), maxPolicyRules)
	for i, rule := range spec.PodFailurePolicy.Rules {
		at := at.Index(i)
		apifield.OneOf(c, at.Child("action"), rule.Action, batchv1.PodFailurePolicyActionFailJob, batchv1.PodFailurePolicyActionFailIndex,
			batchv1.PodFailurePolicyActionIgnore, batchv1.PodFailurePolicyActionCount)
		apifield.InvalidIf(c, rule.Action == batchv1.PodFailurePolicyActionFailIndex && spec.BackoffLimitPerIndex == nil,
			at.Child("action"), rule.Action, "needs backoffLimitPerIndex")
		c.ForbidIf((rule.OnExitCodes == nil) == (len(rule.OnPodConditions) == 0), at, "must have exactly one of onExitCodes and onPodConditions")
		if rule.OnExitCodes != nil {
			validateExitCodes(c, at.Child("onExitCodes"), rule.OnExitCodes, &spec.Template.Spec)
		}
		c.MaxItems(at.Child("onPodConditions"), len(rule.OnPodConditions), maxPolicyRules)
		for j, pattern := range rule.OnPodConditions {
			at := at.Child("onPodConditions").Index(j)
			c.Named(at.Child("type"), string(pattern.Type), content.IsLabelKey)
			apifield.OneOf(c, at.Child("status"), pattern.Status, v1.ConditionTrue, v1.ConditionFalse, v1.ConditionUnknown)
		}
	}
}

func validateExitCodes(c *apifield.Checker, at *field.Path, codes *batchv1.PodFailurePolicyOnExitCodesRequirement, pod *v1.PodSpec) {
	apifield.OneOf(c, at.Child("operator"), codes.Operator, batchv1.PodFailurePolicyOnExitCodesOpIn, batchv1.PodFailurePolicyOnExitCodesOpNotIn)
	if name := codes.ContainerName; name != nil {
		apifield.InvalidIf(c, podspec.Container(pod, *name) == nil, at.Child("containerName"), *name, "must name a container of the template")
	}
	at = at.Child("values")
	c.RequireIf(len(codes.Values) == 0, at, "must hold at least one exit code")
	c.MaxItems(at, len(codes.Values), maxExitCodes)
	c.ForbidIf(!slices.IsSorted(codes.Values), at, "must be in rising order")
	seen := sets.New[string]()
	for i, code := range codes.Values {
		apifield.InvalidIf(c, code == 0 && codes.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn, at.Index(i), code, "is no failure, so operator In cannot match it")
		c.Unique(at.Index(i), fmt.Sprint(code), seen)
	}
}

// validateGeneratedSelector catches a Job copied from another with its labels, which would take that one's pods.
func validateGeneratedSelector(c *apifield.Checker, job *batchv1.Job) {
	if *job.Spec.ManualSelector {
		return
	}
	const remedy = "is generated; remove it, or set manualSelector"
	generated := generatedLabels(job)
	for _, key := range slices.Sorted(maps.Keys(generated)) {
		value := job.Spec.Template.Labels[key]
		apifield.InvalidIf(c, value != generated[key], field.NewPath("spec", "template", "metadata", "labels").Key(key), value, remedy)
	}
	if selector, err := metav1.LabelSelectorAsSelector(job.Spec.Selector); err == nil {
		apifield.InvalidIf(c, !selector.Matches(generated), field.NewPath("spec", "selector"), selector.String(), remedy)
	}
}

func validateJobUpdate(c *apifield.Checker, job, old *batchv1.Job) {
	spec := &job.Spec
	was := &old.Spec
	at := field.NewPath("spec")
	// An Indexed Job can be resized, if both counts change together.
	if !indexed(job) || !apifield.Equal(spec.Completions, spec.Parallelism) {
		apifield.Immutable(c, at.Child("completions"), spec.Completions, was.Completions)
	}
	template := spec.Template
	if *was.Suspend && old.Status.StartTime == nil {
		// A queue may still decide where the pods go.
		pod := &template.Spec
		before := &was.Template.Spec
		template.Labels = was.Template.Labels
		template.Annotations = was.Template.Annotations
		pod.NodeSelector = before.NodeSelector
		pod.Tolerations = before.Tolerations
		pod.SchedulingGates = before.SchedulingGates
		pod.Affinity = podspec.WithNodeAffinityOf(before, pod.Affinity)
	}
	apifield.Immutable(c, at.Child("template"), template, was.Template)
	apifield.Immutable(c, at.Child("selector"), spec.Selector, was.Selector)
	apifield.Immutable(c, at.Child("completionMode"), spec.CompletionMode, was.CompletionMode)
	apifield.Immutable(c, at.Child("podFailurePolicy"), spec.PodFailurePolicy, was.PodFailurePolicy)
	apifield.Immutable(c, at.Child("backoffLimitPerIndex"), spec.BackoffLimitPerIndex, was.BackoffLimitPerIndex)
	apifield.Immutable(c, at.Child("managedBy"), spec.ManagedBy, was.ManagedBy)
	apifield.Immutable(c, at.Child("successPolicy"), spec.SuccessPolicy, was.SuccessPolicy)
}
