package batch

import (
	"time"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	"berth/internal/api/columns"
	"berth/internal/api/podspec"
	"berth/internal/api/schedule"
)

// maxCronJobName leaves space for the time in a Job's name, which is the value of a label.
const maxCronJobName = 52

// CronJobs returns the catalogue entry.
func CronJobs() catalog.Resource {
	type cronJob = *batchv1.CronJob
	suspend := columns.Text("Suspend", "Whether new runs are held back.", func(cron cronJob) string {
		if *cron.Spec.Suspend {
			return "True"
		}
		return "False"
	})
	suspend.Type = "boolean"
	return catalog.Define(catalog.Resource{
		GroupVersionResource: batchv1.SchemeGroupVersion.WithResource("cronjobs"),
		Kind:                 "CronJob",
		ShortNames:           []string{"cj"},
		Categories:           []string{"all"},
		Namespaced:           true,
		UnconditionalUpdate:  true,
	}, &batchv1.CronJob{}, &batchv1.CronJobList{}, catalog.Rules[cronJob]{
		ValidateName: apivalidation.NameIsDNSSubdomain,
		Default:      defaultCronJob,
		PrepareCreate: func(cron cronJob) {
			cron.Status = batchv1.CronJobStatus{}
			cron.Generation = 1
		},
		PrepareUpdate: func(cron, old cronJob) {
			cron.Status = old.Status
			catalog.NextGeneration(cron, old, apifield.Equal(cron.Spec, old.Spec))
		},
		Validate:      validateCronJob,
		PrepareStatus: func(cron, old cronJob) { cron.Spec = old.Spec },
		Columns: append([]columns.Column[cronJob]{
			columns.Name[cronJob](),
			columns.Text("Schedule", "When the Jobs run.", func(cron cronJob) string { return cron.Spec.Schedule }),
			columns.Text("Timezone", "The schedule's time zone.", func(cron cronJob) string { return ptr.Deref(cron.Spec.TimeZone, columns.None) }),
			suspend,
			columns.Count("Active", "How many Jobs have not finished.", func(cron cronJob) int32 { return int32(len(cron.Status.Active)) }),
			columns.Timed("Last Schedule", "The time since the last run was due.", func(cron cronJob, now time.Time) string {
				if cron.Status.LastScheduleTime == nil {
					return columns.None
				}
				return columns.Since(cron.Status.LastScheduleTime.Time, now)
			}),
			columns.Age[cronJob](),
		}, columns.Template(
			func(cron cronJob) []v1.Container { return cron.Spec.JobTemplate.Spec.Template.Spec.Containers },
			func(cron cronJob) string { return metav1.FormatLabelSelector(cron.Spec.JobTemplate.Spec.Selector) })...),
	})
}

func defaultCronJob(cron *batchv1.CronJob) {
	spec := &cron.Spec
	apifield.Fill(&spec.ConcurrencyPolicy, batchv1.AllowConcurrent)
	apifield.Fill(&spec.Suspend, new(false))
	apifield.Fill(&spec.SuccessfulJobsHistoryLimit, new(int32(3)))
	apifield.Fill(&spec.FailedJobsHistoryLimit, new(int32(1)))
	defaultJobTemplate(&spec.JobTemplate.Spec)
}

func validateCronJob(c *apifield.Checker, cron *batchv1.CronJob) {
	spec := &cron.Spec
	at := field.NewPath("spec")
	apifield.InvalidIf(c, len(cron.Name) > maxCronJobName, field.NewPath("metadata", "name"), cron.Name, "must have at most 52 characters, as its Jobs' names have 11 more")
	if _, err := schedule.Parse(spec.Schedule); c.Require(at.Child("schedule"), spec.Schedule) && err != nil {
		c.Add(field.Invalid(at.Child("schedule"), field.OmitValueType{}, err.Error()))
	}
	if spec.TimeZone != nil {
		if _, err := schedule.Zone(*spec.TimeZone); err != nil {
			apifield.Invalid(c, at.Child("timeZone"), *spec.TimeZone, err.Error())
		}
	}
	apifield.OneOf(c, at.Child("concurrencyPolicy"), spec.ConcurrencyPolicy, batchv1.AllowConcurrent, batchv1.ForbidConcurrent, batchv1.ReplaceConcurrent)
	apifield.NonNegativeIfSet(c, at.Child("startingDeadlineSeconds"), spec.StartingDeadlineSeconds)
	apifield.NonNegativeIfSet(c, at.Child("successfulJobsHistoryLimit"), spec.SuccessfulJobsHistoryLimit)
	apifield.NonNegativeIfSet(c, at.Child("failedJobsHistoryLimit"), spec.FailedJobsHistoryLimit)

	at = at.Child("jobTemplate", "spec")
	job := &batchv1.Job{Spec: *spec.JobTemplate.Spec.DeepCopy()}
	const generated = "may not be set, as each Job gets a selector of its own"
	c.ForbidIf(job.Spec.Selector != nil, at.Child("selector"), generated)
	c.ForbidIf(ptr.Deref(job.Spec.ManualSelector, false), at.Child("manualSelector"), generated)
	defaultJob(job)
	c.Add(podspec.ValidateTemplate(at.Child("template"), &job.Spec.Template)...)
	validateJobSpec(c, at, &job.Spec)
}
