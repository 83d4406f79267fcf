package api

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/kubernetes/scheme"

	"berth/test/framework/host"
)

const owners = `
{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: daemon}, spec: {selector: {matchLabels: {app: daemon}},
 template: {metadata: {labels: {app: daemon}}, spec: {terminationGracePeriodSeconds: 0, containers: [{name: main, image: "app:1"}]}}}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}},
 template: {metadata: {labels: {app: web}}, spec: {containers: [{name: main, image: "app:1"}]}}}}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: batch}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: "app:1"}]}}}}
`

// forgetADefault leaves the store as a release would have that did not know the default of terminationMessagePolicy.
func (c *cluster) forgetADefault() {
	store, codec := c.store(), protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)
	forget := func(spec *v1.PodSpec) { spec.Containers[0].TerminationMessagePolicy = "" }
	daemonHash := fnv.New64a()
	for _, resource := range words("daemonsets deployments replicasets jobs pods") {
		response, err := store.Get(c.ctx, "/registry/"+resource+"/", clientv3.WithPrefix())
		c.h.Must(err)
		for _, stored := range response.Kvs {
			object, _, err := codec.Decode(stored.Value, nil, nil)
			c.h.Must(err)
			switch object := object.(type) {
			case *appsv1.DaemonSet:
				forget(&object.Spec.Template.Spec)
				c.h.Must(json.NewEncoder(daemonHash).Encode(object.Spec.Template))
			case *appsv1.Deployment:
				forget(&object.Spec.Template.Spec)
			case *appsv1.ReplicaSet:
				forget(&object.Spec.Template.Spec)
			case *batchv1.Job:
				forget(&object.Spec.Template.Spec)
			case *v1.Pod:
				forget(&object.Spec)
				if object.Labels["app"] == "daemon" {
					object.Labels[appsv1.DefaultDaemonSetUniqueLabelKey] = rand.SafeEncodeString(fmt.Sprintf("%016x", daemonHash.Sum64()))
				}
			}
			var encoded bytes.Buffer
			c.h.Must(codec.Encode(object, &encoded))
			c.h.Must(errorOf(store.Put(c.ctx, string(stored.Key), encoded.String())))
		}
	}
}

func TestANewDefaultReplacesNoPod(t *testing.T) {
	onEmbedded(t, func(c *cluster) {
		h, leading := c.h, c.Flags
		create(c, c.Client.CoreV1().Nodes(), &v1.Node{ObjectMeta: named("a"), Status: v1.NodeStatus{Conditions: []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}}}})
		c.KubectlWith(owners, "apply", "-f", "-")
		for _, name := range words("daemon web batch") {
			c.AwaitKubectl("get pods -o name", "pod/"+name+"-")
		}
		dependents := words("get pods,replicasets -o name")
		before := c.Kubectl(dependents...)
		c.Restart(func() { c.Flags = []string{apiAlone} })
		c.forgetADefault()

		// The second round reads what the first has written back, with the default.
		for round, write := range []string{"apply", "replace"} {
			c.Restart(func() { c.Flags = leading })
			c.Kubectl("label", "--overwrite", "pods,jobs", "--all", fmt.Sprint("round=", round))
			c.KubectlWith(owners, "apply", "-f", "-")
			c.KubectlWith(owners[:strings.LastIndex(owners, "---")], write, "-f", "-")
			for _, owner := range words("daemonset/daemon deployment/web") {
				generation := c.Kubectl("patch", owner, "-p", fmt.Sprintf(`{"spec":{"revisionHistoryLimit":%d}}`, round+1), "-o", "jsonpath={.metadata.generation}")
				c.AwaitKubectl("get "+owner+" -o jsonpath=<{.status.observedGeneration}>", "<"+generation+">")
			}
			host.Equal(h, "the pods and ReplicaSets after "+write, c.Kubectl(dependents...), before)
		}

		c.Kubectl(words("set image daemonset/daemon deployment/web main=app:2")...)
		for _, app := range words("daemon web") {
			c.AwaitKubectl("get pods -l app="+app+" -o jsonpath={..image}", "app:2")
		}
		h.Lacks(c.field("daemonset/daemon", ".metadata.annotations"), "io.berth")
	}, "--controllers", "--node-monitor-grace-period=1h")
}
