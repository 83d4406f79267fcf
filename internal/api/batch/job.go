package batch

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	"berth/internal/api/columns"
	"berth/internal/api/podspec"
)

// Jobs returns the catalogue entry.
func Jobs() catalog.Resource {
	return catalog.Define(catalog.Resource{
		GroupVersionResource: batchv1.SchemeGroupVersion.WithResource("jobs"),
		Kind:                 "Job",
		Categories:           []string{"all"},
		Namespaced:           true,
		UnconditionalUpdate:  true,
		OrphanByDefault:      true,
	}, &batchv1.Job{}, &batchv1.JobList{}, catalog.Rules[*batchv1.Job]{
		ValidateName:  apivalidation.NameIsDNSSubdomain,
		Default:       defaultJob,
		PrepareCreate: prepareJob,
		PrepareUpdate: func(job, old *batchv1.Job) {
			job.Status = old.Status
			catalog.NextGeneration(job, old, apifield.Equal(job.Spec, old.Spec))
		},
		Validate:       validateJob,
		ValidateCreate: validateGeneratedSelector,
		ValidateUpdate: validateJobUpdate,
		PrepareStatus:  func(job, old *batchv1.Job) { job.Spec = old.Spec },
		ValidateStatus: validateJobStatus,
		Fields: func(job *batchv1.Job) fields.Set {
			return fields.Set{"status.successful": fmt.Sprint(job.Status.Succeeded)}
		},
		Columns: append([]columns.Column[*batchv1.Job]{
			columns.Name[*batchv1.Job](),
			columns.Text("Status", "Whether the Job runs, or how it ended.", jobSummary),
			columns.Text("Completions", "How many of the wanted pods have succeeded.", jobCompletions),
			columns.Timed("Duration", "How long the Job has run.", jobDuration),
			columns.Age[*batchv1.Job](),
		}, columns.Template(
			func(job *batchv1.Job) []v1.Container { return job.Spec.Template.Spec.Containers },
			func(job *batchv1.Job) string { return metav1.FormatLabelSelector(job.Spec.Selector) })...),
	})
}

func defaultJob(job *batchv1.Job) {
	spec := &job.Spec
	if spec.Parallelism == nil {
		apifield.Fill(&spec.Completions, new(int32(1)))
		spec.Parallelism = new(int32(1))
	}
	if spec.BackoffLimitPerIndex != nil {
		apifield.Fill(&spec.BackoffLimit, new(int32(math.MaxInt32)))
	}
	apifield.Fill(&spec.BackoffLimit, new(int32(6)))
	apifield.Fill(&spec.CompletionMode, new(batchv1.NonIndexedCompletion))
	apifield.Fill(&spec.Suspend, new(false))
	apifield.Fill(&spec.ManualSelector, new(false))
	if spec.PodFailurePolicy != nil {
		apifield.Fill(&spec.PodReplacementPolicy, new(batchv1.Failed))
	}
	apifield.Fill(&spec.PodReplacementPolicy, new(batchv1.TerminatingOrFailed))
	defaultJobTemplate(spec)
	// A new Job takes the template's labels when it is read back, with the generated ones among them.
	if len(job.Labels) == 0 && spec.Selector != nil {
		job.Labels = maps.Clone(spec.Template.Labels)
	}
}

// defaultJobTemplate has the defaults that a Job's spec also gets inside a CronJob.
func defaultJobTemplate(spec *batchv1.JobSpec) {
	podspec.SetTemplateDefaults(&spec.Template.Spec)
	if spec.PodFailurePolicy != nil {
		for _, rule := range spec.PodFailurePolicy.Rules {
			for i := range rule.OnPodConditions {
				apifield.Fill(&rule.OnPodConditions[i].Status, v1.ConditionTrue)
			}
		}
	}
}

// generatedLabels tie pods to one Job, under the current and the older keys.
func generatedLabels(job *batchv1.Job) labels.Set {
	return labels.Set{
		batchv1.JobNameLabel: job.Name, "job-name": job.Name,
		batchv1.ControllerUidLabel: string(job.UID), "controller-uid": string(job.UID),
	}
}

// prepareJob needs the Job's name and UID.
func prepareJob(job *batchv1.Job) {
	job.Status = batchv1.JobStatus{}
	job.Generation = 1
	if spec := &job.Spec; !*spec.ManualSelector {
		spec.Template.Labels = labels.Merge(generatedLabels(job), spec.Template.Labels)
		apifield.Fill(&spec.Selector, &metav1.LabelSelector{})
		spec.Selector.MatchLabels = labels.Merge(labels.Set{batchv1.ControllerUidLabel: string(job.UID)}, spec.Selector.MatchLabels)
	}
}

func hasCondition(job *batchv1.Job, kind batchv1.JobConditionType) bool {
	return slices.ContainsFunc(job.Status.Conditions, func(condition batchv1.JobCondition) bool {
		return condition.Type == kind && condition.Status == v1.ConditionTrue
	})
}

func jobSummary(job *batchv1.Job) string {
	for _, kind := range []batchv1.JobConditionType{batchv1.JobComplete, batchv1.JobFailed} {
		if hasCondition(job, kind) {
			return string(kind)
		}
	}
	if job.DeletionTimestamp != nil {
		return "Terminating"
	}
	for _, kind := range []batchv1.JobConditionType{batchv1.JobSuspended, batchv1.JobFailureTarget, batchv1.JobSuccessCriteriaMet} {
		if hasCondition(job, kind) {
			return string(kind)
		}
	}
	return "Running"
}

func jobCompletions(job *batchv1.Job) string {
	switch spec := job.Spec; {
	case spec.Completions != nil:
		return fmt.Sprintf("%d/%d", job.Status.Succeeded, *spec.Completions)
	case *spec.Parallelism > 1:
		return fmt.Sprintf("%d/1 of %d", job.Status.Succeeded, *spec.Parallelism)
	}
	return fmt.Sprintf("%d/1", job.Status.Succeeded)
}

func jobDuration(job *batchv1.Job, now time.Time) string {
	if job.Status.StartTime == nil {
		return ""
	}
	if job.Status.CompletionTime != nil {
		now = job.Status.CompletionTime.Time
	}
	return columns.Since(job.Status.StartTime.Time, now)
}
