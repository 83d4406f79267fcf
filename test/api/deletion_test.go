package api

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/test/framework/host"
)

func (c *cluster) deletePod(name string, seconds int64) {
	c.h.T.Helper()
	c.h.Must(c.pods().Delete(c.ctx, name, *metav1.NewDeleteOptions(seconds)))
}

func (c *cluster) expectGone(name string) {
	c.h.T.Helper()
	c.fails(errorOf(c.pods().Get(c.ctx, name, metav1.GetOptions{})), apierrors.IsNotFound)
}

func deletionOf(pod *v1.Pod) string {
	if pod.DeletionTimestamp == nil && pod.DeletionGracePeriodSeconds == nil {
		return "none"
	}
	return fmt.Sprint(pod.DeletionTimestamp.Unix(), " ", *pod.DeletionGracePeriodSeconds)
}

func TestADeleteCanOnlyShortenTheGracePeriod(t *testing.T) {
	onBoth(t, func(c *cluster) {
		h := c.h
		pod := newPod("one", "a")
		pod.Spec.TerminationGracePeriodSeconds = new(int64(600))
		pod = create(c, c.pods(), pod)
		before := time.Now().Truncate(time.Second)
		c.Kubectl("delete", "pod/one", "--wait=false")
		asked := c.pod("one").DeletionTimestamp.Add(-600 * time.Second)
		if asked.Before(before) || asked.After(time.Now()) {
			h.T.Errorf("the deadline is 600 s after %s, and the delete came at %s", asked, before)
		}
		h.Contains(columns(c.Kubectl("get", "pods")), "one 0/1 Terminating")

		for _, step := range []struct{ asked, want int64 }{{900, 600}, {300, 300}, {400, 300}} {
			c.deletePod("one", step.asked)
			host.Equal(h, fmt.Sprint("after asking for ", step.asked), deletionOf(c.pod("one")), fmt.Sprint(asked.Unix()+step.want, " ", step.want))
		}
		c.Kubectl("delete", "pod/one", "--wait=false")
		host.Equal(h, "period after a plain delete", *c.pod("one").DeletionGracePeriodSeconds, 300)

		// Nothing but the node removes it, however late it is.
		c.deletePod("one", 1)
		c.Restart(func() { h.Eventually(func() error { return laterThan(asked.Add(3 * time.Second)) }) })
		host.Equal(h, "period", *c.pod("one").DeletionGracePeriodSeconds, 1)
		final := metav1.NewDeleteOptions(0)
		final.Preconditions = metav1.NewUIDPreconditions("another")
		c.fails(c.pods().Delete(c.ctx, "one", *final), apierrors.IsConflict, "UID")
		final.Preconditions = metav1.NewUIDPreconditions(string(pod.UID))
		h.Must(c.pods().Delete(c.ctx, "one", *final))
		c.expectGone("one")
	})
}

func TestOnlyADeleteWritesTheDeletionFields(t *testing.T) {
	onEmbedded(t, func(c *cluster) {
		h, later := c.h, metav1.NewTime(time.Now().Add(time.Hour))
		pod := newPod("one", "a")
		pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = &later, new(int64(5))
		host.Equal(h, "after a create", deletionOf(create(c, c.pods(), pod)), "none")

		tamper := func(want string) {
			for _, metadata := range []string{
				`"deletionTimestamp":"2099-01-01T00:00:00Z"`, `"deletionTimestamp":null`, `"deletionGracePeriodSeconds":0`, `"deletionGracePeriodSeconds":999`,
				`"deletionTimestamp":null,"deletionGracePeriodSeconds":null`,
			} {
				for _, subresource := range [][]string{nil, {"status"}} {
					_, err := c.pods().Patch(c.ctx, "one", types.MergePatchType, []byte(`{"metadata":{`+metadata+`}}`), metav1.PatchOptions{}, subresource...)
					if err != nil {
						c.fails(err, apierrors.IsInvalid, "metadata.deletion")
					}
					host.Equal(h, fmt.Sprint("after ", metadata, subresource), deletionOf(c.pod("one")), want)
				}
			}
		}
		tamper("none")
		c.deletePod("one", 70)
		host.Equal(h, "the request's period", *c.pod("one").DeletionGracePeriodSeconds, 70)
		tamper(deletionOf(c.pod("one")))
	})
}

func TestAPodWithNothingToStopGoesAtOnce(t *testing.T) {
	onEmbedded(t, func(c *cluster) {
		hasty, mirror, held := newPod("hasty", "a"), newPod("mirror", "a"), newPod("held", "a")
		hasty.Spec.TerminationGracePeriodSeconds = new(int64(0))
		mirror.Annotations = map[string]string{v1.MirrorPodAnnotationKey: "hash"}
		held.Finalizers = []string{"example.test/hold"}
		for _, pod := range []*v1.Pod{hasty, mirror, held, newPod("unbound", ""), newPod("forced", "a"), newPod("done", "a")} {
			create(c, c.pods(), pod)
		}
		c.Kubectl("patch", "pod/done", "--subresource=status", "-p", `{"status":{"phase":"Succeeded"}}`)
		c.Kubectl(words("delete pod hasty mirror unbound done --wait=false")...)
		c.Kubectl(words("delete pod forced held --force --wait=false")...)
		host.Equal(c.h, "what is left", c.Kubectl(words("get pods -o name")...), "pod/held")
		c.Kubectl("patch", "pod/held", "-p", `{"metadata":{"finalizers":null}}`)
		c.expectGone("held")
	})
}

func TestADeleteThatACrashCutShortIsFinished(t *testing.T) {
	onExternal(t, func(c *cluster) {
		const key = "/registry/pods/default/one"
		created := create(c, c.pods(), newPod("one", ""))
		c.deletePod("one", 0)
		c.expectGone("one")
		// The last write removed the pod. To store its version before that again is as if the server had died in between.
		store := c.store()
		later := <-store.Watch(c.ctx, key, clientv3.WithRev(c.revision(created.ResourceVersion)+1))
		c.h.Must(later.Err())
		c.h.Must(errorOf(store.Put(c.ctx, key, string(later.Events[0].Kv.Value))))
		host.Equal(c.h, "period", *c.pod("one").DeletionGracePeriodSeconds, 0)

		c.Restart(func() { c.Flags = append(c.Flags, "--controllers=true") })
		c.h.PodsOf(c.Client).AwaitGone("one")
	})
}

func TestANamespaceGoesAfterItsContent(t *testing.T) {
	onBoth(t, func(c *cluster) {
		h := c.h
		host.Equal(h, "namespaces", columns(c.Kubectl("get", "namespaces", "-o", "jsonpath={..metadata.name}")), "default kube-node-lease kube-public kube-system")
		c.kubectlFails("", words("delete namespace default"), "may not be deleted")
		c.kubectlFails("", words("delete --raw /api/v1/namespaces"), "MethodNotAllowed")
		c.kubectlFails("", words("-n team create configmap early"), `namespaces "team" not found`)
		c.kubectlFails(deployment, words("-n team apply --server-side -f -"), `namespaces "team" not found`)

		c.Kubectl(words("create namespace team")...)
		c.KubectlWith(deployment, words("-n team apply -f -")...)
		create(c, c.Client.CoreV1().ConfigMaps("team"), &v1.ConfigMap{ObjectMeta: named("settings")})
		create(c, c.Client.CoreV1().Pods("team"), newPod("running", "a"))
		c.Kubectl(words("delete namespace team --dry-run=server")...)
		host.Equal(h, "phase", c.field("namespace/team", ".status.phase"), "Active")
		c.Kubectl(words("delete namespace team --wait=false")...)
		h.Eventually(func() error {
			return host.Missing(c.field("namespace/team", ".status"), "Terminating", "1 pods to go, such as running")
		})
		c.kubectlFails("", words("-n team create configmap late"), "being terminated")
		h.Contains(columns(c.Kubectl(words("-n team get pods,configmaps")...)), "running 0/1 Terminating", "configmap/settings")

		c.Restart(func() {})
		c.Kubectl(words("-n team delete pod running --force")...)
		c.Kubectl(words("wait namespace/team --for=delete --timeout=45s")...)
		h.Lacks(c.storeContents(), "/team")
	})
}

func TestNothingSlipsIntoANamespaceThatIsBeingDeleted(t *testing.T) {
	onEmbedded(t, func(c *cluster) {
		namespaces := c.Client.CoreV1().Namespaces()
		create(c, namespaces, &v1.Namespace{ObjectMeta: named("team")})
		isClosed := func(err error) bool {
			return apierrors.HasStatusCause(err, v1.NamespaceTerminatingCause) || apierrors.IsNotFound(err)
		}
		var writers, busy sync.WaitGroup
		lastCreates := make([]int64, 16)
		for i := range lastCreates {
			busy.Add(1)
			writers.Go(func() {
				wrote := sync.OnceFunc(busy.Done)
				defer wrote()
				for ; ; wrote() {
					created, err := c.Client.CoreV1().ConfigMaps("team").Create(c.ctx, &v1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "c-"}}, metav1.CreateOptions{})
					if err != nil {
						c.fails(err, isClosed)
						return
					}
					lastCreates[i] = c.revision(created.ResourceVersion)
				}
			})
		}
		busy.Wait()
		var marked v1.Namespace
		c.h.Must(c.Client.CoreV1().RESTClient().Delete().Resource("namespaces").Name("team").Do(c.ctx).Into(&marked))
		writers.Wait()
		c.Kubectl(words("wait namespace/team --for=delete --timeout=45s")...)
		closed := c.revision(marked.ResourceVersion)
		host.Equal(c.h, "whether the last create came before the delete", slices.Max(lastCreates) < closed, true)
		host.Equal(c.h, "objects left", strings.Count(c.storeContents(), "/registry/configmaps/team/"), 0)
	})
}
