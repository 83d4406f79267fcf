package controllers

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
)

const replicaFailure = `jsonpath={.status.conditions[?(@.type=="ReplicaFailure")]}`

func TestAWorkloadWhosePodsCannotRunSaysSoAndKeepsThoseThatDo(t *testing.T) {
	onCluster(t, func(c *cluster) {
		h := c.h
		web := c.rolling("web", 1, 0, 1)
		web.Spec.Strategy = appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
		db, daemon, job, cron := c.statefulSet("db", 1), c.daemonSet("daemon"), c.job("once"), c.cronJob("nightly", "@yearly")
		applyAll := func() {
			apply(c, web)
			apply(c, db)
			apply(c, daemon)
		}
		applyAll()
		for app, count := range map[string]int{"web": 1, "db": 1, "daemon": 2} {
			c.awaitReady(app, count)
		}
		const uids = "jsonpath={range .items[*]}{.metadata.uid}{.metadata.deletionTimestamp} {end}"
		before := c.Kubectl("get", "pods", "-o", uids)

		// No node has this kind of volume.
		for _, template := range []*v1.PodTemplateSpec{&web.Spec.Template, &db.Spec.Template, &daemon.Spec.Template, &job.Spec.Template, &cron.Spec.JobTemplate.Spec.Template} {
			template.Spec.Volumes = append(template.Spec.Volumes, v1.Volume{Name: "disk", VolumeSource: v1.VolumeSource{CSI: &v1.CSIVolumeSource{Driver: "disks.example.test"}}})
		}
		applyAll()
		apply(c, job)
		apply(c, cron)
		const cause = "spec.volumes[1].csi is not supported"
		for _, workload := range []string{"deployment/web", "statefulset/db", "daemonset/daemon"} {
			c.AwaitKubectl("get "+workload+" -o "+replicaFailure, "Unsupported", cause)
		}
		c.awaitEnd("once", "Failed Unsupported 0 0")
		for _, kind := range []string{"Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob"} {
			c.AwaitKubectl("get events --field-selector=reason=Unsupported,involvedObject.kind="+kind, cause)
		}
		const progressing = `jsonpath={.status.conditions[?(@.type=="Progressing")].status} {.status.conditions[?(@.type=="Progressing")].reason}`
		c.awaitOutput("False Unsupported", "get", "deployment/web", "-o", progressing)
		for _, workload := range []string{"deployment/web", "statefulset/db", "daemonset/daemon"} {
			c.Kubectl("rollout", "undo", workload)
			c.Kubectl("rollout", "status", workload)
			c.awaitOutput("", "get", workload, "-o", replicaFailure)
		}
		host.Equal(h, "the pods", c.Kubectl("get", "pods", "-o", uids), before)

		// Only the node knows that it refuses this.
		tuned, tunedDB, tunedDaemon := c.rolling("tuned", 1, 1, 0), c.statefulSet("tuned-db", 1), c.daemonSet("tuned-daemon")
		tuned.Spec.ProgressDeadlineSeconds = new(int32(2))
		for _, template := range []*v1.PodTemplateSpec{&tuned.Spec.Template, &tunedDB.Spec.Template, &tunedDaemon.Spec.Template} {
			template.Spec.SecurityContext = &v1.PodSecurityContext{Sysctls: []v1.Sysctl{{Name: "kernel.msgmax", Value: "65536"}}}
		}
		apply(c, tuned)
		apply(c, tunedDB)
		apply(c, tunedDaemon)
		for _, workload := range []string{"deployment/tuned", "statefulset/tuned-db", "daemonset/tuned-daemon"} {
			c.AwaitKubectl("get "+workload+" -o "+replicaFailure, "Unsupported", "cannot run the template: sysctl kernel.msgmax")
		}
		before = c.Kubectl("get", "pods", "-o", uids)
		c.awaitOutput("False ProgressDeadlineExceeded", "get", "deployment/tuned", "-o", progressing)
		host.Equal(h, "the pods", c.Kubectl("get", "pods", "-o", uids), before)
		host.Equal(h, "the Deployment's failed pods", len(c.podsOf("tuned")), 2)
		for _, workload := range []string{"deployment/tuned", "statefulset/tuned-db", "daemonset/tuned-daemon"} {
			c.Kubectl("patch", workload, "-p", `{"spec":{"template":{"spec":{"securityContext":null}}}}`)
		}
		for _, workload := range []string{"statefulset/tuned-db", "daemonset/tuned-daemon"} {
			c.Kubectl("rollout", "status", workload)
			c.awaitOutput("", "get", workload, "-o", replicaFailure)
		}
		c.AwaitKubectl("get events --field-selector=reason=FailedDaemonPod", "failed on node a")
		c.awaitOutput("True NewReplicaSetAvailable", "get", "deployment/tuned", "-o", progressing)
	})
}
