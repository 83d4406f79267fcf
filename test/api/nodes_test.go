package api

import (
	"fmt"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"berth/internal/trust"
	"berth/test/framework/host"
)

// using makes a pod use the Secret and the ConfigMap of that name.
func using(pod *v1.Pod, name string) *v1.Pod {
	pod.Spec.Volumes = []v1.Volume{{Name: "secret", VolumeSource: v1.VolumeSource{Secret: &v1.SecretVolumeSource{SecretName: name}}}}
	pod.Spec.Containers[0].EnvFrom = []v1.EnvFromSource{{ConfigMapRef: &v1.ConfigMapEnvSource{LocalObjectReference: v1.LocalObjectReference{Name: name}}}}
	return pod
}

func TestANodeReadsOnlyWhatItsPodsUse(t *testing.T) {
	onBoth(t, func(c *cluster) {
		h, node, secrets := c.h, c.join("a", newKey(c.h)), c.Client.CoreV1().Secrets("default")
		for name, on := range map[string]string{"own": "a", "other": "b"} {
			create(c, secrets, &v1.Secret{ObjectMeta: named(name)})
			create(c, c.configMaps(), &v1.ConfigMap{ObjectMeta: named(name)})
			create(c, c.pods(), using(newPod(name, on), name))
			create(c, c.Client.CoreV1().Nodes(), &v1.Node{ObjectMeta: named(on)})
		}
		const in = "/api/v1/namespaces/default/"
		for _, path := range []string{
			"/api/v1/pods?fieldSelector=spec.nodeName=a", in + "pods/own", in + "pods/own/status", in + "secrets/own", in + "configmaps/own",
			in + "secrets?fieldSelector=metadata.name=own", "/api/v1/nodes/a", "/api/v1/nodes?fieldSelector=metadata.name=a",
		} {
			h.Must(c.getPath(node, path))
		}
		// Its routes and its rules for Services follow from these.
		for _, path := range []string{"/api/v1/nodes", "/api/v1/services", "/apis/discovery.k8s.io/v1/endpointslices", trust.RangesPath} {
			h.Must(c.getPath(node, path))
		}
		c.fails(errorOf(node.CoreV1().Services("default").Create(c.ctx, &v1.Service{ObjectMeta: named("a")}, metav1.CreateOptions{})), apierrors.IsForbidden)
		c.fails(node.DiscoveryV1().EndpointSlices("default").Delete(c.ctx, "a", metav1.DeleteOptions{}), apierrors.IsForbidden)
		c.fails(c.getPath(node, in+"pods/missing"), apierrors.IsNotFound)
		for _, path := range []string{
			"/api/v1/pods", "/api/v1/pods?fieldSelector=spec.nodeName=b", "/api/v1/pods?fieldSelector=spec.nodeName!=a", "/api/v1/pods?watch=1",
			"/api/v1/watch/pods", in + "pods?fieldSelector=metadata.name=other", in + "pods/other", in + "pods/other/status", in + "pods/own/log",
			in + "pods/own/exec", in + "secrets", in + "secrets/other", in + "secrets/missing", in + "configmaps/other",
			in + "secrets?fieldSelector=metadata.name=other&watch=1", "/api/v1/secrets?fieldSelector=metadata.name=own",
			"/api/v1/namespaces/kube-system/secrets/own", "/api/v1/nodes/b/proxy/stats", "/api/v1/nodes/a/proxy/stats", in + "events",
			"/apis/apps/v1/deployments", "/metrics", "/berth/v1/tokens", "/berth/v1/snapshot",
		} {
			c.fails(c.getPath(node, path), apierrors.IsForbidden, "system:node:a")
		}

		watcher := c.watch(node.CoreV1().Secrets("default"), metav1.ListOptions{FieldSelector: "metadata.name=own"})
		c.expect(watcher, watch.Added, "own")
		c.deletePod("own", 0)
		h.Eventually(func() error { return host.Missing(fmt.Sprint(c.getPath(node, in+"secrets/own")), "forbidden") })
		c.Kubectl("label", "secret/own", "rotated=yes")
		c.expectEnd(watcher)

		// There is no moment at which a pod exists and its Secret is refused.
		for i := range 30 {
			name := fmt.Sprint("fresh-", i)
			create(c, c.pods(), using(newPod(name, "a"), name))
			c.fails(c.getPath(node, in+"secrets/"+name), apierrors.IsNotFound)
		}
	})
}

func TestANodeWritesOnlyItsOwnNodeLeaseAndEvents(t *testing.T) {
	onEmbedded(t, func(c *cluster) {
		h, key := c.h, newKey(c.h)
		certificate := c.certificate(c.withToken(c.newToken()), "a", trust.Client, key)
		node := c.withCertificate(certificate, key)
		nodes, forbidden := node.CoreV1().Nodes(), apierrors.IsForbidden
		register := func(object v1.Node) error { return errorOf(nodes.Create(c.ctx, &object, metav1.CreateOptions{})) }
		patch := func(name, body string, subresource ...string) error {
			return errorOf(nodes.Patch(c.ctx, name, types.MergePatchType, []byte(body), metav1.PatchOptions{}, subresource...))
		}
		restricted := v1.LabelNamespaceNodeRestriction + "/trusted"
		c.fails(register(v1.Node{ObjectMeta: named("b")}), forbidden, "its own Node")
		c.fails(register(v1.Node{ObjectMeta: named("a"), Spec: v1.NodeSpec{PodCIDR: "10.0.0.0/8"}}), forbidden, "podCIDR")
		c.fails(register(v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a", Labels: map[string]string{restricted: "yes"}}}), forbidden, "labels")
		c.fails(errorOf(nodes.Patch(c.ctx, "a", types.ApplyPatchType, []byte(`{apiVersion: v1, kind: Node, metadata: {name: a}, spec: {podCIDR: 10.0.0.0/8}}`),
			metav1.PatchOptions{FieldManager: "test"})), forbidden, "podCIDR")
		h.Must(register(v1.Node{ObjectMeta: named("a"), Spec: v1.NodeSpec{Taints: []v1.Taint{{Key: "gpu", Effect: v1.TaintEffectNoSchedule}}}}))
		create(c, c.Client.CoreV1().Nodes(), &v1.Node{ObjectMeta: named("b")})
		c.Kubectl("cordon", "a")
		h.Must(patch("a", `{"metadata":{"labels":{"zone":"west"}}}`))
		h.Must(patch("a", `{"spec":{"taints":null},"status":{"capacity":{"pods":"9"}}}`, "status"))
		host.Equal(h, "the Node", c.field("node/a", ".spec.taints[*].key} {.spec.podCIDR} {.status.capacity.pods"), "gpu 10.58.0.0/24 9")
		c.fails(patch("a", `{"spec":{"taints":null}}`), forbidden, "taints")
		c.fails(patch("a", `{"spec":{"unschedulable":false}}`), forbidden, "uncordon")
		c.fails(patch("a", `{"metadata":{"labels":{"`+restricted+`":"yes"}}}`), forbidden, "labels")
		c.fails(patch("a", `{"metadata":{"labels":{"`+restricted+`":"yes"}}}`, "status"), forbidden, "labels")
		c.fails(patch("b", `{}`), forbidden)
		c.fails(patch("b", `{}`, "status"), forbidden)
		c.fails(nodes.Delete(c.ctx, "a", metav1.DeleteOptions{}), forbidden)

		leases := node.CoordinationV1().Leases
		lease := func(name string) *coordinationv1.Lease { return &coordinationv1.Lease{ObjectMeta: named(name)} }
		h.Must(errorOf(leases(v1.NamespaceNodeLease).Update(c.ctx, create(c, leases(v1.NamespaceNodeLease), lease("a")), metav1.UpdateOptions{})))
		c.fails(errorOf(leases(v1.NamespaceNodeLease).Create(c.ctx, lease("b"), metav1.CreateOptions{})), forbidden, "its own Lease")
		c.fails(errorOf(leases(v1.NamespaceNodeLease).Update(c.ctx, lease("b"), metav1.UpdateOptions{})), forbidden, "its own Lease")
		c.fails(errorOf(leases("kube-system").Create(c.ctx, lease("a"), metav1.CreateOptions{})), forbidden, "its own Lease")

		events := node.CoreV1().Events("default")
		create(c, events, &v1.Event{ObjectMeta: named("own"), Source: v1.EventSource{Host: "a"}})
		create(c, c.Client.CoreV1().Events("default"), &v1.Event{ObjectMeta: named("other"), Source: v1.EventSource{Host: "b"}})
		h.Must(errorOf(events.Patch(c.ctx, "own", types.MergePatchType, []byte(`{"count":2}`), metav1.PatchOptions{})))
		c.fails(errorOf(events.Patch(c.ctx, "other", types.MergePatchType, []byte(`{}`), metav1.PatchOptions{})), forbidden)
		c.fails(errorOf(node.CoreV1().Secrets("default").Create(c.ctx, &v1.Secret{ObjectMeta: named("a")}, metav1.CreateOptions{})), forbidden)

		impostor := c.client(func(config *rest.Config) {
			config.CertData, config.KeyData = certificate, keyPEM(h, key)
			config.Impersonate = rest.ImpersonationConfig{UserName: "admin", Groups: []string{"system:masters"}}
		})
		c.fails(c.getPath(impostor, "/api/v1/secrets"), forbidden, "impersonate")
	})
}

func TestANodeWritesOnlyItsPodsStatusAndMirrorPods(t *testing.T) {
	onEmbedded(t, func(c *cluster) {
		h, pods, forbidden := c.h, c.join("a", newKey(c.h)).CoreV1().Pods("default"), apierrors.IsForbidden
		patch := func(name, body string, subresource ...string) error {
			return errorOf(pods.Patch(c.ctx, name, types.MergePatchType, []byte(body), metav1.PatchOptions{}, subresource...))
		}
		for name, on := range map[string]string{"own": "a", "other": "b", "unbound": ""} {
			create(c, c.pods(), newPod(name, on))
		}
		const running = `{"status":{"phase":"Running"}}`
		h.Must(patch("own", running, "status"))
		h.Must(patch("own", `{"spec":{"imagePullSecrets":[{"name":"db"}]}}`, "status"))
		host.Equal(h, "Secrets gained by a status write", len(c.pod("own").Spec.ImagePullSecrets), 0)
		c.fails(patch("missing", running, "status"), apierrors.IsNotFound)
		c.fails(patch("other", running, "status"), forbidden)
		c.fails(patch("own", `{"metadata":{"labels":{"app":"db"}}}`, "status"), forbidden, "labels")
		c.fails(patch("own", `{"spec":{"activeDeadlineSeconds":5}}`), forbidden)
		c.fails(pods.Bind(c.ctx, &v1.Binding{ObjectMeta: named("unbound"), Target: v1.ObjectReference{Name: "a"}}, metav1.CreateOptions{}), forbidden)
		c.deletePod("other", 60)
		c.fails(pods.Delete(c.ctx, "other", metav1.DeleteOptions{}), forbidden)
		c.fails(pods.DeleteCollection(c.ctx, metav1.DeleteOptions{}, metav1.ListOptions{FieldSelector: "spec.nodeName=a"}), forbidden)
		h.Must(pods.Delete(c.ctx, "own", *metav1.NewDeleteOptions(0)))
		c.expectGone("own")

		mirror := func(edit func(*v1.Pod)) error {
			pod := newPod("static-a", "a")
			pod.Annotations = map[string]string{v1.MirrorPodAnnotationKey: "hash"}
			edit(pod)
			return errorOf(pods.Create(c.ctx, pod, metav1.CreateOptions{}))
		}
		c.fails(mirror(func(pod *v1.Pod) { pod.Annotations = nil }), forbidden, "only create mirror pods")
		c.fails(mirror(func(pod *v1.Pod) { pod.Spec.NodeName = "b" }), forbidden, "not bound to")
		c.fails(mirror(func(pod *v1.Pod) { using(pod, "db") }), forbidden, "cannot refer to")
		c.fails(mirror(func(pod *v1.Pod) { pod.Spec.ServiceAccountName = "default" }), forbidden, "service account")
		h.Must(mirror(func(*v1.Pod) {}))
	})
}

func TestANodesReportLeavesTheOwnersOfFieldsAlone(t *testing.T) {
	onEmbedded(t, func(c *cluster) {
		h, pods := c.h, c.join("a", newKey(c.h)).CoreV1().Pods("default")
		pod := create(c, c.pods(), newPod("own", "a"))
		owners := host.JSON(h, pod.ManagedFields)
		h.Contains(owners, "f:containers")
		pod.ManagedFields, pod.Status.Message = nil, "reported"
		h.Must(errorOf(pods.UpdateStatus(c.ctx, pod, metav1.UpdateOptions{})))
		host.Equal(h, "the message", c.pod("own").Status.Message, "reported")
		host.Equal(h, "the owners", host.JSON(h, c.pod("own").ManagedFields), owners)

		h.Must(errorOf(pods.Patch(c.ctx, "own", types.ApplyPatchType, []byte(`{apiVersion: v1, kind: Pod, metadata: {name: own}, status: {reason: Applied}}`),
			metav1.PatchOptions{FieldManager: "applier"}, "status")))
		owners = host.JSON(h, c.pod("own").ManagedFields)
		h.Contains(owners, "f:containers", "applier")
		h.Lacks(owners, "before-first-apply")
	})
}
