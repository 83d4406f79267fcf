package controlplane_test

import (
	"cmp"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/controlplane"
	"berth/controlplane/controlplanetest"
)

func cpu(amount string) v1.ResourceList {
	return v1.ResourceList{v1.ResourceCPU: resource.MustParse(amount)}
}

func barePod() *v1.Pod {
	return &v1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: "pod-"}, Spec: v1.PodSpec{Containers: []v1.Container{{Name: "main", Image: "example.test/app:1"}}}}
}

func refusedWith(err error, part string) error {
	if err == nil || !strings.Contains(err.Error(), part) {
		return fmt.Errorf("got %v, want a refusal with %q", err, part)
	}
	return forbidden(err)
}

func TestAQuotaAndALimitRangeHoldUnderConcurrentCreatesAndResizes(t *testing.T) {
	c := start(t, controlplanetest.Options{Controllers: true})
	core := c.client.CoreV1()
	pods := core.Pods("default")
	create(c, core.ResourceQuotas("default"), &v1.ResourceQuota{ObjectMeta: named("cpu"), Spec: v1.ResourceQuotaSpec{Hard: cpu("1")}})
	c.must(refusedWith(errorOf(pods.Create(c.ctx, barePod(), metav1.CreateOptions{})), "must specify cpu for: main"))
	create(c, core.LimitRanges("default"), &v1.LimitRange{ObjectMeta: named("cpu"), Spec: v1.LimitRangeSpec{
		Limits: []v1.LimitRangeItem{{Type: v1.LimitTypeContainer, DefaultRequest: cpu("100m"), Max: cpu("500m")}},
	}})
	// A dry run must use up nothing.
	c.must(errorOf(pods.Create(c.ctx, barePod(), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})))

	var created atomic.Int32
	var creates sync.WaitGroup
	for range 40 {
		creates.Go(func() {
			if _, err := pods.Create(c.ctx, barePod(), metav1.CreateOptions{}); err == nil {
				created.Add(1)
			} else if err := refusedWith(err, "exceeded quota: cpu, requested: cpu=100m, used: cpu=1, limited: cpu=1"); err != nil {
				t.Error(err)
			}
		})
	}
	creates.Wait()
	c.must(equal(created.Load(), "10"))
	c.eventually("the status shows it", func() error {
		quota, err := core.ResourceQuotas("default").Get(c.ctx, "cpu", metav1.GetOptions{})
		return cmp.Or(err, equal(quota.Status.Used.Cpu(), "1"))
	})

	all, err := pods.List(c.ctx, metav1.ListOptions{})
	c.must(err)
	resize := func(resources string) error {
		patch := `{"spec": {"containers": [{"name": "main", "resources": ` + resources + `}]}}`
		return errorOf(pods.Patch(c.ctx, all.Items[0].Name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{}, "resize"))
	}
	c.must(refusedWith(resize(`{"requests": {"cpu": "200m"}}`), "exceeded quota"))
	c.must(refusedWith(resize(`{"limits": {"cpu": "600m"}}`), "the maximum of cpu per Container is 500m"))
	c.must(pods.Delete(c.ctx, all.Items[1].Name, metav1.DeleteOptions{}))
	c.must(resize(`{"requests": {"cpu": "200m"}}`))
	c.must(refusedWith(errorOf(pods.Create(c.ctx, barePod(), metav1.CreateOptions{})), "exceeded quota"))
}

func TestPodSecurityGoesByTheNamespacesLabelOrElseTheFlag(t *testing.T) {
	c := start(t, controlplanetest.Options{Configure: func(config *controlplane.Config) { config.PodSecurity = "baseline" }})
	pods := c.client.CoreV1().Pods("default")
	privileged := barePod()
	privileged.Spec.Containers[0].SecurityContext = &v1.SecurityContext{Privileged: new(true)}
	label := func(level string) {
		patch := fmt.Sprintf(`{"metadata": {"labels": {"pod-security.kubernetes.io/enforce": %q}}}`, level)
		c.must(errorOf(c.client.CoreV1().Namespaces().Patch(c.ctx, "default", types.MergePatchType, []byte(patch), metav1.PatchOptions{})))
	}
	c.must(refusedWith(errorOf(pods.Create(c.ctx, privileged, metav1.CreateOptions{})), `violates PodSecurity "baseline:latest"`))

	running := create(c, pods, barePod())
	debugger := v1.EphemeralContainerCommon{Name: "debug", Image: "example.test/app:1", SecurityContext: &v1.SecurityContext{Privileged: new(true)}}
	running.Spec.EphemeralContainers = []v1.EphemeralContainer{{EphemeralContainerCommon: debugger}}
	c.must(refusedWith(errorOf(pods.UpdateEphemeralContainers(c.ctx, running.Name, running, metav1.UpdateOptions{})), "violates PodSecurity"))

	label("privileged")
	create(c, pods, privileged)
	label("restricted")
	c.must(refusedWith(errorOf(pods.Create(c.ctx, barePod(), metav1.CreateOptions{})), `violates PodSecurity "restricted:latest"`))
}
