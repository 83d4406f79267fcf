package operators

import (
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/test/framework/host"
)

// queues has the quota for one Job. The ClusterQueue is written in an older version than the stored one, which takes Kueue's conversion webhook.
const queues = `
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: any}}
---
apiVersion: kueue.x-k8s.io/v1beta1
kind: ClusterQueue
metadata: {name: shared}
spec:
  cohort: all
  namespaceSelector: {}
  resourceGroups: [{coveredResources: [cpu], flavors: [{name: any, resources: [{name: cpu, nominalQuota: 100m}]}]}]
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: team}, spec: {clusterQueue: shared}}
`

// queuedJob does not ask to be suspended. Kueue's mutating webhook does that.
func (c *cluster) queuedJob(name, queue string) string {
	container := c.h.Container(name)
	container.Resources.Requests = host.Resources("cpu=100m")
	spec := c.h.Pod(name, container).Spec
	spec.RestartPolicy = v1.RestartPolicyNever
	return host.JSON(c.h, batchv1.Job{
		TypeMeta:   metav1.TypeMeta{APIVersion: "batch/v1", Kind: "Job"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"kueue.x-k8s.io/queue-name": queue}},
		Spec:       batchv1.JobSpec{Template: v1.PodTemplateSpec{Spec: spec}},
	})
}

func TestKueueHoldsAJobUntilTheQuotaIsFree(t *testing.T) {
	onCluster(t, func(c *cluster) {
		h := c.h
		manifests := c.withImages(c.Kubectl("kustomize", upstream("kueue-config/default")),
			"us-central1-docker.pkg.dev/k8s-staging-images/kueue/kueue:main", c.push("kueue", "/manager", "65532:65532"))
		c.KubectlWith(manifests, "apply", "--server-side", "--filename=-")
		c.Kubectl("wait", "--namespace=kueue-system", "--for=condition=Available", "--timeout=80s", "deployment/kueue-controller-manager")
		c.KubectlWith(queues, "apply", "--filename=-")
		c.Kubectl("wait", "--for=condition=Active", "clusterqueue/shared", "localqueue/team")
		host.Equal(h, "the converted cohort", c.Kubectl("get", "clusterqueues.v1beta2.kueue.x-k8s.io/shared", "--output=jsonpath={.spec.cohortName}"), "all")

		refusal, _ := c.TryKubectl(c.queuedJob("invalid", "Not_A_Name"), "create", "--filename=-")
		h.Contains(refusal, `admission webhook "vjob.kb.io" denied the request`)

		c.KubectlWith(c.queuedJob("first", "team"), "create", "--filename=-")
		h.Evidence.Await("first start")
		c.KubectlWith(c.queuedJob("second", "team"), "create", "--filename=-")
		c.AwaitKubectl("get workloads --output=json", "insufficient unused quota for cpu")
		host.Equal(h, "the second Job's suspend", c.Kubectl("get", "job/second", "--output=jsonpath={.spec.suspend}"), "true")
		h.Evidence.Expect(0, "second start")
		// Kueue serves this itself, behind an APIService.
		c.AwaitKubectl("get --raw /apis/visibility.kueue.x-k8s.io/v1beta2/clusterqueues/shared/pendingworkloads", "job-second-")

		h.Evidence.Exit("first", 0)
		h.Evidence.Await("second start")
		h.Evidence.Exit("second", 0)
		c.Kubectl("wait", "--for=condition=Complete", "job/first", "job/second")

		// The Workloads are the Jobs' dependents.
		c.Kubectl("delete", "jobs", "--all")
		c.AwaitKubectl("get workloads", "No resources found")
		c.KubectlWith(queues, "delete", "--filename=-")
		// The namespace comes first in the manifests, and is emptied before kubectl gets to what is in it.
		c.KubectlWith(manifests, "delete", "--ignore-not-found", "--filename=-")
		c.awaitUninstalled()
	})
}
