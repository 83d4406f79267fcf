package api

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"

	clusterapi "berth/internal/api/cluster"
	"berth/test/framework/host"
)

const deployment = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: {tier: front}}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
      - {name: main, image: "example.test/web:1"}
      - {name: helper, image: "example.test/helper:1"}
`

func words(line string) []string { return strings.Fields(line) }

// columns squeezes kubectl's padding.
func columns(table string) string { return strings.Join(strings.Fields(table), " ") }

func (c *cluster) field(object, path string) string {
	c.h.T.Helper()
	return c.Kubectl("get", object, "-o", "jsonpath={"+path+"}")
}

func TestEveryKindIsStoredAndShown(t *testing.T) {
	onBoth(t, func(c *cluster) {
		manifest := "testdata/kinds.yaml"
		kinds := len(clusterapi.NewCatalog().Snapshot().Resources())
		host.Equal(c.h, "objects created", strings.Count(c.Kubectl("apply", "-f", manifest), " created"), kinds)
		c.Restart(func() {})
		host.Equal(c.h, "objects unchanged", strings.Count(c.Kubectl("apply", "-f", manifest), " unchanged"), kinds)
		c.h.Contains(columns(c.Kubectl("get", "-f", manifest, "-o", "wide")),
			"NAME READY STATUS RESTARTS AGE IP NODE", "pod/one 0/1 Pending 0", "NAME STATUS ROLES AGE VERSION INTERNAL-IP", "namespace/one Active",
			"NAME TYPE CLUSTER-IP EXTERNAL-IP PORT(S) AGE SELECTOR", "NAME READY UP-TO-DATE AVAILABLE AGE CONTAINERS IMAGES SELECTOR",
			"secret/one Opaque 1", "configmap/one 1", "NAME HOLDER AGE", "NAME ADDRESSTYPE PORTS ENDPOINTS", "NAME STATUS COMPLETIONS")
		c.h.Contains(c.Kubectl("get", "all"), "pod/one", "service/one", "replicationcontroller/one", "daemonset.apps/one", "job.batch/one", "statefulset.apps/one", "cronjob.batch/one")
		c.h.Contains(columns(c.Kubectl("describe", "-f", manifest)), "Image: example.test/app:1", "Greeted", "PodCIDR: 10.58.0.0/24", "StrategyType: RollingUpdate")
		host.Equal(c.h, "objects applied", strings.Count(c.Kubectl("apply", "--server-side", "-f", manifest), "serverside-applied"), kinds)

		for _, resource := range words("deployment replicaset replicationcontroller statefulset") {
			c.Kubectl("scale", resource, "one", "--replicas=4", "--current-replicas=1")
			c.Kubectl("patch", resource, "one", "--subresource=status", "--type=merge", "-p", `{"spec":{"replicas":9},"status":{"replicas":3}}`)
			host.Equal(c.h, "scale of a "+resource, c.Kubectl("get", resource, "one", "--subresource=scale", "-o", "jsonpath={.spec.replicas} {.status}"),
				`4 {"replicas":3,"selector":"app=one"}`)
		}
		// No controller runs that would take their protection off.
		c.Kubectl("patch", "pv/one", "pvc/one", "-p", `{"metadata":{"finalizers":null}}`)
		host.Equal(c.h, "objects deleted", strings.Count(c.Kubectl("delete", "-f", manifest), " deleted"), kinds)
		c.h.Lacks(c.storeContents(), "/one=")
	})
}

func TestKubectlChangesObjects(t *testing.T) {
	onBoth(t, func(c *cluster) {
		h, apply := c.h, words("apply -f -")
		h.Contains(c.KubectlWith(deployment, words("apply -f - --dry-run=server -o yaml")...), "progressDeadlineSeconds: 600")
		c.kubectlFails("", words("get deployment web"), "NotFound")
		c.KubectlWith(deployment, apply...)

		changed := strings.Replace(deployment, "web:1", "web:2", 1)
		c.kubectlFails(changed, words("diff -f -"), "-      - image: example.test/web:1", "+      - image: example.test/web:2")
		h.Contains(c.KubectlWith(changed, apply...), "configured")
		host.Equal(h, "diff", c.KubectlWith(changed, words("diff -f -")...), "")
		host.Equal(h, "generation", c.field("deployment/web", ".metadata.generation"), "2")

		c.Kubectl("patch", "deployment/web", "-p", `{"spec":{"template":{"spec":{"containers":[{"name":"helper","image":"h:2"}]}}}}`)
		host.Equal(h, "images", c.field("deployment/web", ".spec.template.spec.containers[*].image"), "example.test/web:2 h:2")
		c.Kubectl("patch", "deployment/web", "--type=json", "-p", `[{"op":"remove","path":"/spec/template/spec/containers/1"}]`)
		c.Kubectl("patch", "deployment/web", "--type=merge", "-p", `{"spec":{"paused":true},"status":{"replicas":7}}`)
		editor := filepath.Join(h.Dir, "editor")
		h.Must(os.WriteFile(editor, []byte("#!/bin/sh\nsed -i 's/tier: front/tier: back/' \"$1\"\n"), 0o700))
		h.Must(os.Setenv("KUBE_EDITOR", editor))
		c.Kubectl("edit", "deployment/web")
		host.Equal(h, "the result", c.field("deployment/web", "..containers[*].name} {.spec.paused} {.metadata.labels.tier} {.status"), "main true back {}")
		c.Kubectl("delete", "deployment/web", "--dry-run=server")

		c.kubectlFails(strings.Replace(deployment, "replicas", "replicaz", 1), apply, `unknown field "spec.replicaz"`)
		c.kubectlFails(strings.ReplaceAll(deployment, "app: web", "app: other"), apply, "spec.selector", "immutable")
		c.kubectlFails("", []string{"patch", "deployment/web", "--subresource=scale", "--type=merge", "-p", `{"spec":{"replicas":-1}}`}, "spec.replicas")
		host.Equal(h, "replicas", c.field("deployment/web", ".spec.replicas"), "2")
	})
}

func TestServerSideApplyTracksOwners(t *testing.T) {
	onEmbedded(t, func(c *cluster) {
		h, apply := c.h, words("apply --server-side -f -")
		c.KubectlWith(deployment, apply...)
		version := c.field("deployment/web", ".metadata.resourceVersion")
		created, err := c.Client.AppsV1().Deployments("default").Get(c.ctx, "web", metav1.GetOptions{})
		h.Must(err)
		// An apply stamps its entry with the second, which must not count as a change.
		h.Eventually(func() error { return laterThan(created.ManagedFields[0].Time.Add(time.Second)) })
		c.KubectlWith(deployment, apply...)
		host.Equal(h, "version after an apply that changes nothing", c.field("deployment/web", ".metadata.resourceVersion"), version)

		c.Kubectl("scale", "deployment/web", "--replicas=5")
		c.kubectlFails(deployment, apply, "conflict", `subresource "scale"`, ".spec.replicas")
		lessOne := strings.Replace(deployment, `      - {name: helper, image: "example.test/helper:1"}`, "", 1)
		c.KubectlWith(lessOne, append(apply, "--force-conflicts")...)
		host.Equal(h, "the result", c.field("deployment/web", ".spec.replicas} {..containers[*].name"), "2 main")
	})
}

func TestKubectlSelectsWatchesAndWaits(t *testing.T) {
	onBoth(t, func(c *cluster) {
		h := c.h
		red := newPod("red", "a")
		red.Labels = map[string]string{"colour": "red"}
		red = create(c, c.pods(), red)
		create(c, c.pods(), newPod("plain", "b"))
		host.Equal(h, "by label", c.Kubectl(words("get pods -l colour=red -o name")...), "pod/red")
		host.Equal(h, "by node", c.Kubectl(words("get pods -A --field-selector spec.nodeName=b,status.phase=Pending -o name")...), "pod/plain")
		h.Contains(c.Kubectl(words("get pods --chunk-size=1")...), "plain", "red")
		c.kubectlFails("", words("get pods --field-selector spec.colour=red"), "field label not supported: spec.colour")

		watching, waiting := c.StartKubectl(words("get pods -w")...), c.StartKubectl(words("wait pod/red --for=condition=Ready --timeout=45s")...)
		h.Eventually(func() error { return host.Missing(columns(watching.Output()), "red 0/1 Pending") })
		red.Status = v1.PodStatus{Phase: v1.PodRunning, QOSClass: red.Status.QOSClass, Conditions: []v1.PodCondition{{Type: v1.PodReady, Status: v1.ConditionTrue}}}
		h.Must(errorOf(c.pods().UpdateStatus(c.ctx, red, metav1.UpdateOptions{})))
		h.Eventually(func() error { return host.Missing(columns(watching.Output()), "red 0/1 Running") })
		host.Equal(h, "exit code of wait", waiting.Wait(), 0)
		c.fails(errorOf(c.pods().UpdateStatus(c.ctx, red, metav1.UpdateOptions{})), apierrors.IsConflict)
	})
}

func TestTheAPIDescribesItself(t *testing.T) {
	onEmbedded(t, func(c *cluster) {
		for _, format := range words("plaintext plaintext-openapiv2") {
			c.h.Contains(c.Kubectl("explain", "deployment.spec.template.spec.containers.image", "-o", format), "Container image name")
		}
		c.h.Lacks(c.Kubectl("get", "--raw", "/openapi/v2"), runtime.APIVersionInternal)
		c.h.Contains(columns(c.Kubectl("api-resources")), "pods po v1 true Pod", "nodes no v1 false Node", "deployments deploy apps/v1 true Deployment")
		c.h.Contains(c.Kubectl("get", "--raw", "/version"), `"major": "1"`, `"gitVersion": "v1.`, `+berth"`)

		create(c, c.pods(), newPod("one", ""))
		client := kubernetes.NewForConfigOrDie(c.Config).CoreV1().RESTClient()
		for _, format := range []string{runtime.ContentTypeJSON, runtime.ContentTypeProtobuf} {
			var got string
			var pod v1.Pod
			c.h.Must(client.Get().Namespace("default").Resource("pods").Name("one").SetHeader("Accept", format).Do(c.ctx).ContentType(&got).Into(&pod))
			host.Equal(c.h, "the answer", got+" "+pod.Name, format+" one")
		}
	})
}

func TestAPodIsBoundOnce(t *testing.T) {
	onEmbedded(t, func(c *cluster) {
		pod := create(c, c.pods(), newPod("one", ""))
		watcher := c.watch(c.pods(), metav1.ListOptions{FieldSelector: "spec.nodeName=a"})
		bind := func(meta metav1.ObjectMeta, node string, dryRun ...string) error {
			return c.pods().Bind(c.ctx, &v1.Binding{ObjectMeta: meta, Target: v1.ObjectReference{Kind: "Node", Name: node}}, metav1.CreateOptions{DryRun: dryRun})
		}
		c.fails(bind(metav1.ObjectMeta{Name: "one", UID: "another"}, "b"), apierrors.IsConflict, "UID")
		c.fails(bind(named("one"), ""), apierrors.IsInvalid, "target.name")
		c.fails(bind(named("missing"), "b"), apierrors.IsNotFound)
		c.h.Must(bind(named("one"), "b", metav1.DryRunAll))
		c.h.Must(bind(metav1.ObjectMeta{Name: "one", UID: pod.UID}, "a"))
		c.expect(watcher, "ADDED", "one")
		host.Equal(c.h, "scheduled", c.field("pod/one", `.status.conditions[?(@.type=="PodScheduled")].status`), "True")
		c.fails(bind(named("one"), "b"), apierrors.IsConflict, `already assigned to node "a"`)
	})
}
