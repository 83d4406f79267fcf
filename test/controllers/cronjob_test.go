package controllers

import (
	"fmt"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/test/framework/host"
)

func (c *cluster) cronJob(app, schedule string) *batchv1.CronJob {
	return &batchv1.CronJob{
		TypeMeta: metav1.TypeMeta{APIVersion: "batch/v1", Kind: "CronJob"}, ObjectMeta: metav1.ObjectMeta{Name: app},
		Spec: batchv1.CronJobSpec{Schedule: schedule, JobTemplate: batchv1.JobTemplateSpec{Spec: c.job(app).Spec}},
	}
}

// The test waits for no minute to come: it dates the last run back, as if the control plane had been off for years.
func TestACronJobMakesUpOneRunAndDoesNotRepeatItAfterARestart(t *testing.T) {
	onCluster(t, func(c *cluster) {
		h := c.h
		zone, err := time.LoadLocation("Etc/GMT-9")
		h.Must(err)
		due := time.Now().Add(-time.Hour).Truncate(time.Minute).In(zone)
		cron := c.cronJob("backup", fmt.Sprintf("%d %d * * *", due.Minute(), due.Hour()))
		cron.Spec.TimeZone = new(zone.String())
		cron.Spec.Suspend = new(true)
		cron.Spec.SuccessfulJobsHistoryLimit = new(int32(1))
		apply(c, cron)
		c.Kubectl("patch", "cronjob/backup", "--subresource=status", "-p", `{"status":{"lastScheduleTime":"2001-01-01T00:00:00Z"}}`)
		c.Kubectl("patch", "cronjob/backup", "-p", `{"spec":{"suspend":false}}`)
		name := fmt.Sprint("backup-", due.Unix()/60)
		const status = "jsonpath={.status.lastScheduleTime} [{.status.active[*].name}]"
		c.awaitOutput(due.UTC().Format(time.RFC3339)+" ["+name+"]", "get", "cronjob/backup", "-o", status)
		h.Evidence.Exit(c.awaitWorkers("backup", 1)[0], 0)
		c.awaitOutput(due.UTC().Format(time.RFC3339)+" []", "get", "cronjob/backup", "-o", status)
		c.AwaitKubectl("describe cronjob backup", "runs missed since 2001-01-0", "SawCompletedJob")
		h.Contains(c.Kubectl("get", "cronjob/backup", "-o", "jsonpath={.status.lastSuccessfulTime}"), "T")

		c.Kubectl("delete", "job", name)
		c.Restart(func() {})
		// A run by hand counts for the history, which shows that the new leader has been through the CronJob.
		for _, manual := range []string{"backup-first", "backup-second"} {
			c.Kubectl("create", "job", manual, "--from=cronjob/backup")
			worker := c.awaitWorkers("backup", 1)[0]
			host.Equal(h, "whether "+worker+" is of "+manual, strings.HasPrefix(worker, manual), true)
			h.Evidence.Exit(worker, 0)
			c.Kubectl("wait", "--for=condition=Complete", "job/"+manual)
		}
		c.awaitOutput("job.batch/backup-second", "get", "jobs", "-o", "name")
		host.Equal(h, "the runs", c.startsOf("backup"), 3)
	})
}
