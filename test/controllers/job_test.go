package controllers

import (
	"fmt"
	"slices"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/test/framework/host"
)

// job has pods that run until the test has them exit.
func (c *cluster) job(app string, args ...string) *batchv1.Job {
	template := c.template(app, args...)
	template.Spec.RestartPolicy = v1.RestartPolicyNever
	return &batchv1.Job{TypeMeta: metav1.TypeMeta{APIVersion: "batch/v1", Kind: "Job"}, ObjectMeta: metav1.ObjectMeta{Name: app}, Spec: batchv1.JobSpec{Template: template}}
}

// awaitWorkers waits until the app has that many pods that have yet to end, all running, and returns their names in order.
func (c *cluster) awaitWorkers(app string, count int) (names []string) {
	c.h.T.Helper()
	c.h.Eventually(func() error {
		pods := slices.DeleteFunc(c.podsOf(app), func(pod v1.Pod) bool {
			return pod.DeletionTimestamp != nil || pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed || c.h.Evidence.Count(pod.Name+" gone") > 0
		})
		names = namesOf(pods)
		if len(pods) != count || slices.ContainsFunc(pods, func(pod v1.Pod) bool { return !host.IsReady(&pod) }) {
			return fmt.Errorf("%s has the pods %v, and should have %d that run", app, names, count)
		}
		return nil
	})
	return names
}

// awaitEnd waits until a Job has finished. want is the condition, its reason, and the counts of successes and failures.
func (c *cluster) awaitEnd(name, want string) (status batchv1.JobStatus) {
	c.h.T.Helper()
	var last batchv1.JobCondition
	c.h.Eventually(func() error {
		job, err := c.Client.BatchV1().Jobs("default").Get(c.h.T.Context(), name, metav1.GetOptions{})
		c.h.Must(err)
		status = job.Status
		for _, last = range status.Conditions {
			if last.Type == batchv1.JobComplete || last.Type == batchv1.JobFailed {
				return nil
			}
		}
		return fmt.Errorf("%s has not finished: %s", name, host.JSON(c.h, status))
	})
	host.Equal(c.h, "the end of "+name, fmt.Sprintf("%s %s %d %d", last.Type, last.Reason, status.Succeeded, status.Failed), want)
	return status
}

func TestJobsCountExactlyAndEndAsTheirPoliciesSay(t *testing.T) {
	onCluster(t, func(c *cluster) {
		// These run by themselves, while the test drives the others.
		retried, restarted, late, foreign := c.job("retried", "task", "--code=1"), c.job("restarted", "task", "--code=1"), c.job("late"), c.job("foreign")
		retried.Spec.BackoffLimit = new(int32(1))
		restarted.Spec.BackoffLimit, restarted.Spec.Template.Spec.RestartPolicy = new(int32(1)), v1.RestartPolicyOnFailure
		late.Spec.ActiveDeadlineSeconds = new(int64(3))
		foreign.Spec.ManagedBy = new("example.com/queue")
		for _, job := range []*batchv1.Job{retried, restarted, late, foreign} {
			apply(c, job)
		}

		countAcrossDeletionsAndARestart(c)
		followIndexPolicies(c)
		releasePods(c)

		c.awaitEnd("late", "Failed DeadlineExceeded 0 1")
		c.awaitEnd("restarted", "Failed BackoffLimitExceeded 0 1")
		c.awaitEnd("retried", "Failed BackoffLimitExceeded 0 2")
		tries := c.podsOf("retried")
		pause := tries[0].CreationTimestamp.Sub(tries[1].CreationTimestamp.Time).Abs()
		host.Equal(c.h, fmt.Sprint("a pause of ", pause, " is a back-off"), pause.Seconds() >= 10, true)
		c.AwaitKubectl("describe job/foreign", "ManagedElsewhere")
		host.Equal(c.h, "the pods of a Job that is managed elsewhere", len(c.podsOf("foreign")), 0)

		c.Kubectl("patch", "job/retried", "-p", `{"spec":{"ttlSecondsAfterFinished":1}}`)
		c.awaitNone("jobs,pods", "-l", "app=retried")
	})
}

func countAcrossDeletionsAndARestart(c *cluster) {
	// A pod that is deleted must not end as a success.
	job := c.job("counted", "run", "--code=1")
	job.Spec.Completions, job.Spec.Parallelism = new(int32(3)), new(int32(2))
	apply(c, job)
	c.awaitWorkers("counted", 2)
	c.Kubectl("patch", "job/counted", "-p", `{"spec":{"suspend":true}}`)
	c.Kubectl("wait", "--for=condition=suspended", "job/counted")
	c.awaitNone("pods", "-l", "app=counted")
	c.Kubectl("patch", "job/counted", "-p", `{"spec":{"suspend":false}}`)

	first := c.awaitWorkers("counted", 2)
	c.h.Evidence.Exit(first[0], 0)
	c.pods.Await(first[0], host.InPhase(v1.PodSucceeded))
	c.Kubectl("delete", "pod", first[0])
	c.awaitWorkers("counted", 2)
	c.Kubectl("delete", "pod", first[1])
	last := c.awaitWorkers("counted", 2)
	c.Restart(func() { c.h.Evidence.Exit(last[0], 0) })
	c.h.Evidence.Exit(last[1], 0)
	c.Kubectl("wait", "--for=condition=complete", "job/counted", "--timeout=45s")
	c.awaitEnd("counted", "Complete CompletionsReached 3 1")
	host.Equal(c.h, "pods", fmt.Sprint(namesOf(c.podsOf("counted"))), fmt.Sprint(last))
}

func followIndexPolicies(c *cluster) {
	mixed, led := c.job("mixed"), c.job("led")
	for _, job := range []*batchv1.Job{mixed, led} {
		job.Spec.CompletionMode, job.Spec.Completions, job.Spec.Parallelism = new(batchv1.IndexedCompletion), new(int32(2)), new(int32(2))
	}
	mixed.Spec.BackoffLimitPerIndex = new(int32(3))
	mixed.Spec.PodFailurePolicy = &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
		Action: batchv1.PodFailurePolicyActionFailIndex, OnExitCodes: &batchv1.PodFailurePolicyOnExitCodesRequirement{Operator: batchv1.PodFailurePolicyOnExitCodesOpIn, Values: []int32{42}},
	}}}
	led.Spec.SuccessPolicy = &batchv1.SuccessPolicy{Rules: []batchv1.SuccessPolicyRule{{SucceededIndexes: new("0")}}}
	apply(c, mixed)
	apply(c, led)

	pods := c.awaitWorkers("mixed", 2)
	host.Equal(c.h, "index and host name", c.h.Evidence.Ask(pods[1], "env", "JOB_COMPLETION_INDEX")+" "+c.h.Evidence.Ask(pods[1], "hostname", ""), "1 mixed-1")
	c.h.Evidence.Exit(pods[0], 42)
	c.h.Evidence.Exit(pods[1], 0)
	status := c.awaitEnd("mixed", "Failed FailedIndexes 1 1")
	host.Equal(c.h, "failed and completed indexes", *status.FailedIndexes+" "+status.CompletedIndexes, "0 1")

	pods = c.awaitWorkers("led", 2)
	c.h.Evidence.Await(pods[1] + " start")
	c.h.Evidence.Exit(pods[0], 0)
	c.awaitEnd("led", "Complete SuccessPolicy 1 0")
	c.h.Evidence.Await(pods[1] + " SIGTERM")
}

func releasePods(c *cluster) {
	apply(c, c.job("deleted"))
	apply(c, c.job("orphaned"))
	c.awaitWorkers("deleted", 1)
	c.Kubectl("delete", "job/deleted")
	orphan := c.awaitWorkers("orphaned", 1)[0]
	// With no policy, a Job orphans its pods.
	c.h.Must(c.Client.BatchV1().Jobs("default").Delete(c.h.T.Context(), "orphaned", metav1.DeleteOptions{}))
	c.pods.Await(orphan, func(pod *v1.Pod) bool {
		return len(pod.Finalizers)+len(pod.OwnerReferences) == 0 && pod.DeletionTimestamp == nil
	})
	c.awaitNone("pods", "-l", "app=deleted")
}
