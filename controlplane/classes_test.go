package controlplane_test

import (
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/controlplane/controlplanetest"
)

func (c *cluster) refuses(err error, part string) {
	c.t.Helper()
	if !strings.Contains(fmt.Sprint(err), part) {
		c.t.Errorf("got error %v, want %q", err, part)
	}
}

func TestAPodGetsThePriorityOfItsClass(t *testing.T) {
	c := start(t, controlplanetest.Options{})
	classes, pods := c.client.SchedulingV1().PriorityClasses(), c.client.CoreV1().Pods("default")
	create := func(spec v1.PodSpec) (*v1.Pod, error) {
		spec.Containers = []v1.Container{{Name: "web", Image: "web"}}
		return pods.Create(c.ctx, &v1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: "web-"}, Spec: spec}, metav1.CreateOptions{})
	}
	gets := func(spec v1.PodSpec, want string) error {
		pod, err := create(spec)
		if err != nil {
			return err
		}
		return equal(fmt.Sprintf("%q %d %s", pod.Spec.PriorityClassName, *pod.Spec.Priority, *pod.Spec.PreemptionPolicy), want)
	}
	c.must(gets(v1.PodSpec{}, `"" 0 PreemptLowerPriority`))
	c.must(gets(v1.PodSpec{PriorityClassName: "system-node-critical"}, `"system-node-critical" 2000001000 PreemptLowerPriority`))
	c.refuses(errorOf(create(v1.PodSpec{PriorityClassName: "batch"})), "PriorityClass batch does not exist")

	batch := &schedulingv1.PriorityClass{ObjectMeta: named("batch"), Value: -5, GlobalDefault: true, PreemptionPolicy: new(v1.PreemptNever)}
	c.must(errorOf(classes.Create(c.ctx, batch, metav1.CreateOptions{})))
	c.must(gets(v1.PodSpec{PriorityClassName: "batch"}, `"batch" -5 Never`))
	c.eventually("the default applies", func() error { return gets(v1.PodSpec{}, `"batch" -5 Never`) })
	c.must(gets(v1.PodSpec{Priority: new(int32(7))}, `"" 7 PreemptLowerPriority`))
	c.refuses(errorOf(create(v1.PodSpec{PriorityClassName: "batch", Priority: new(int32(7))})), "come from PriorityClass batch")
	batch.Name = "second"
	c.refuses(errorOf(classes.Create(c.ctx, batch, metav1.CreateOptions{})), "batch is the global default")
	c.refuses(classes.Delete(c.ctx, "system-cluster-critical", metav1.DeleteOptions{}), "may not be deleted")

	pod, err := create(v1.PodSpec{PriorityClassName: "batch"})
	c.must(err)
	c.must(classes.Delete(c.ctx, "batch", metav1.DeleteOptions{}))
	pod.Spec.Priority = nil
	pod.Spec.PreemptionPolicy = nil
	pod, err = pods.Update(c.ctx, pod, metav1.UpdateOptions{})
	c.must(err)
	c.must(equal(*pod.Spec.Priority, "-5"))
}

func TestAClaimGetsTheDefaultClassAndGrowsOnlyWhereThatAllowsIt(t *testing.T) {
	c := start(t, controlplanetest.Options{Controllers: true})
	claims := c.client.CoreV1().PersistentVolumeClaims("default")
	patchClass := func(patch string) {
		c.must(errorOf(c.client.StorageV1().StorageClasses().Patch(c.ctx, "local-path", types.MergePatchType, []byte(patch), metav1.PatchOptions{})))
	}
	awaitClaim := func(name, want string) {
		c.eventually("the claim is "+want, func() error {
			claim, err := claims.Get(c.ctx, name, metav1.GetOptions{})
			if err != nil || claim.Spec.StorageClassName == nil {
				return fmt.Errorf("it has no class: %w", err)
			}
			return equal(fmt.Sprint(*claim.Spec.StorageClassName, " ", claim.Status.Phase, " ", claim.Status.Capacity.Storage(), " ", claim.Finalizers), want)
		})
	}
	c.must(errorOf(c.client.CoreV1().Nodes().Create(c.ctx, &v1.Node{ObjectMeta: named("a")}, metav1.CreateOptions{})))
	claim := &v1.PersistentVolumeClaim{ObjectMeta: named("data"), Spec: v1.PersistentVolumeClaimSpec{
		AccessModes: []v1.PersistentVolumeAccessMode{v1.ReadWriteOnce},
		Resources:   v1.VolumeResourceRequirements{Requests: v1.ResourceList{v1.ResourceStorage: resource.MustParse("1Gi")}},
	}}
	claim.Annotations = map[string]string{"volume.kubernetes.io/selected-node": "a"}

	patchClass(`{"metadata": {"annotations": null}, "allowVolumeExpansion": false}`)
	c.eventually("a new claim gets no class", func() error {
		created, err := claims.Create(c.ctx, claim, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		c.must(err)
		return equal(created.Spec.StorageClassName, "<nil>")
	})
	c.must(errorOf(claims.Create(c.ctx, claim, metav1.CreateOptions{})))
	patchClass(`{"metadata": {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}}`)
	awaitClaim("data", "local-path Bound 1Gi [kubernetes.io/pvc-protection]")

	grow := func() error {
		return errorOf(claims.Patch(c.ctx, "data", types.MergePatchType, []byte(`{"spec": {"resources": {"requests": {"storage": "2Gi"}}}}`), metav1.PatchOptions{}))
	}
	c.refuses(grow(), "allowVolumeExpansion")
	patchClass(`{"allowVolumeExpansion": true}`)
	c.must(grow())
	awaitClaim("data", "local-path Bound 2Gi [kubernetes.io/pvc-protection]")
}
