package controlplane_test

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"berth/controlplane"
	"berth/controlplane/controlplanetest"
)

func TestACustomResourceIsGarbageCollected(t *testing.T) {
	c := start(t, controlplanetest.Options{Controllers: true})
	widgets := c.widgets("v1", "default")
	configMaps := c.client.CoreV1().ConfigMaps("default")
	awaitConfigMapGone := func(name string) {
		t.Helper()
		c.eventually(name+" is gone", func() error { return notFound(configMaps.Get(c.ctx, name, metav1.GetOptions{})) })
	}
	// awaitCollector returns when the collector has dealt with a later object than any so far.
	awaitCollector := func() {
		t.Helper()
		c.createConfigMap("ownerless", metav1.OwnerReference{APIVersion: "v1", Kind: "ConfigMap", Name: "missing", UID: "1"})
		awaitConfigMapGone("ownerless")
	}
	c.createConfigMap("early", metav1.OwnerReference{APIVersion: widgetGroup + "/v1", Kind: "Widget", Name: "missing", UID: "1"})
	awaitCollector()
	c.must(errorOf(configMaps.Get(c.ctx, "early", metav1.GetOptions{})))

	c.defineWidgets()
	awaitConfigMapGone("early")

	// The chain is ConfigMap, Widget, ConfigMap.
	for _, policy := range []metav1.DeletionPropagation{metav1.DeletePropagationBackground, metav1.DeletePropagationForeground} {
		middle := c.createWidget("default", newWidget("v1", "middle", ownedByConfigMap(c.createConfigMap("top"))))
		c.createConfigMap("bottom", ownedByWidget(middle))
		c.must(configMaps.Delete(c.ctx, "top", metav1.DeleteOptions{PropagationPolicy: &policy}))
		awaitConfigMapGone("top")
		if policy == metav1.DeletePropagationBackground {
			awaitConfigMapGone("bottom")
		}
		c.must(notFound(widgets.Get(c.ctx, "middle", metav1.GetOptions{})))
		c.must(notFound(configMaps.Get(c.ctx, "bottom", metav1.GetOptions{})))
	}

	c.createWidget("default", newWidget("v1", "orphan", ownedByConfigMap(c.createConfigMap("top"))))
	c.must(configMaps.Delete(c.ctx, "top", metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}))
	awaitConfigMapGone("top")
	orphan, err := widgets.Get(c.ctx, "orphan", metav1.GetOptions{})
	c.must(err)
	c.must(equal(orphan.GetOwnerReferences(), "[]"))

	// An owner that is no longer served has not been deleted.
	c.createConfigMap("kept", ownedByWidget(orphan))
	c.applyDefinition(strings.Replace(widgetDefinition, "served: true", "served: false", 1))
	c.awaitDiscovery("[]")
	awaitCollector()
	c.must(errorOf(configMaps.Get(c.ctx, "kept", metav1.GetOptions{})))

	// The dependents go with a definition's objects, whether those were served or not.
	c.undefineWidgets()
	awaitConfigMapGone("kept")
	c.defineWidgets()
	c.createConfigMap("last", ownedByWidget(c.createWidget("default", newWidget("v1", "last"))))
	c.undefineWidgets()
	awaitConfigMapGone("last")
}

func TestACustomResourceIsDeletedWithItsNamespace(t *testing.T) {
	c := start(t, controlplanetest.Options{})
	namespaces := c.client.CoreV1().Namespaces()
	awaitGone := func(name string) {
		t.Helper()
		c.eventually(name+" is gone", func() error { return notFound(namespaces.Get(c.ctx, name, metav1.GetOptions{})) })
	}
	for _, name := range []string{"before", "after"} {
		c.must(errorOf(namespaces.Create(c.ctx, &v1.Namespace{ObjectMeta: named(name)}, metav1.CreateOptions{})))
	}
	c.defineWidgets()
	held := newWidget("v1", "held")
	held.SetFinalizers([]string{"example.test/hold"})
	c.createWidget("before", held)

	c.must(namespaces.Delete(c.ctx, "before", metav1.DeleteOptions{}))
	c.eventually("the namespace says what it waits for", func() error {
		namespace, err := namespaces.Get(c.ctx, "before", metav1.GetOptions{})
		if err != nil || len(namespace.Status.Conditions) == 0 {
			return cmp.Or(err, errors.New("it has no condition"))
		}
		return equal(namespace.Status.Conditions[0].Message, "waiting for 1 widgets to go, such as held")
	})
	widgets := c.widgets("v1", "before")
	if _, err := widgets.Create(c.ctx, newWidget("v1", "late"), metav1.CreateOptions{}); !apierrors.IsForbidden(err) {
		t.Errorf("a create in a terminating namespace gives %v", err)
	}
	c.must(errorOf(widgets.Patch(c.ctx, "held", types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`), metav1.PatchOptions{})))
	awaitGone("before")
	c.must(notFound(widgets.Get(c.ctx, "held", metav1.GetOptions{})))

	c.undefineWidgets()
	c.must(namespaces.Delete(c.ctx, "after", metav1.DeleteOptions{}))
	awaitGone("after")
}

func TestAQuotaCountsACustomResource(t *testing.T) {
	c := start(t, controlplanetest.Options{Controllers: true})
	c.defineWidgets()
	widgets := c.widgets("v1", "default")
	const counted = "count/widgets." + widgetGroup
	quotas := c.client.CoreV1().ResourceQuotas("default")
	create(c, quotas, &v1.ResourceQuota{ObjectMeta: named("few"), Spec: v1.ResourceQuotaSpec{Hard: v1.ResourceList{counted: resource.MustParse("3")}}})
	var created atomic.Int32
	var writers sync.WaitGroup
	for i := range 12 {
		writers.Go(func() {
			widget := newWidget("v1", fmt.Sprint("widget-", i))
			var err error
			if i%2 == 0 {
				_, err = widgets.Create(c.ctx, widget, metav1.CreateOptions{})
			} else {
				_, err = widgets.Apply(c.ctx, widget.GetName(), widget, metav1.ApplyOptions{FieldManager: "test"})
			}
			if err == nil {
				created.Add(1)
			} else if wrong := failsWith(err, "exceeded quota"); wrong != nil {
				t.Error(wrong)
			}
		})
	}
	writers.Wait()
	c.must(equal(created.Load(), "3"))
	dryRun := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	c.must(failsWith(errorOf(widgets.Create(c.ctx, newWidget("v1", "more"), dryRun)), "exceeded quota"))
	c.must(failsWith(errorOf(c.widgets("v1", "missing").Create(c.ctx, newWidget("v1", "more"), dryRun)), `namespaces "missing" not found`))
	c.eventually("the status shows the count", func() error {
		quota, err := quotas.Get(c.ctx, "few", metav1.GetOptions{})
		return cmp.Or(err, equal(new(quota.Status.Used[counted]), "3"))
	})
}

func TestACustomResourceNeedsARole(t *testing.T) {
	c := start(t, controlplanetest.Options{})
	c.defineWidgets()
	config := rest.CopyConfig(c.Config)
	config.Impersonate.UserName = "reader"
	widgets := dynamic.NewForConfigOrDie(config).Resource(widgetResource().WithVersion("v1")).Namespace("default")
	c.must(failsWith(errorOf(widgets.List(c.ctx, metav1.ListOptions{})), "forbidden"))
	rules := []rbacv1.PolicyRule{{Verbs: []string{"list"}, APIGroups: []string{widgetGroup}, Resources: []string{"widgets"}}}
	create(c, c.client.RbacV1().Roles("default"), &rbacv1.Role{ObjectMeta: named("widgets"), Rules: rules})
	create(c, c.client.RbacV1().RoleBindings("default"), &rbacv1.RoleBinding{
		ObjectMeta: named("widgets"), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "widgets"}, Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: "reader"}},
	})
	c.must(errorOf(widgets.List(c.ctx, metav1.ListOptions{})))
	c.must(failsWith(errorOf(widgets.Create(c.ctx, newWidget("v1", "one"), metav1.CreateOptions{})), "forbidden"))
}

func TestAnAutoscalerScalesACustomResource(t *testing.T) {
	c := start(t, controlplanetest.Options{Controllers: true, Configure: func(config *controlplane.Config) { config.AutoscalerPeriod = 50 * time.Millisecond }})
	c.defineWidgets()
	c.createWidget("default", newWidget("v1", "web"))
	autoscalers := c.client.AutoscalingV2().HorizontalPodAutoscalers("default")
	create(c, autoscalers, &autoscalingv2.HorizontalPodAutoscaler{ObjectMeta: named("web"), Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
		ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{APIVersion: widgetGroup + "/v1", Kind: "Widget", Name: "web"},
		MinReplicas:    new(int32(10)),
		MaxReplicas:    12,
	}})
	awaitCondition := func(part string) {
		t.Helper()
		c.eventually("the autoscaler says "+part, func() error {
			autoscaler, err := autoscalers.Get(c.ctx, "web", metav1.GetOptions{})
			return cmp.Or(err, failsWith(errors.New(fmt.Sprint(autoscaler.Status.Conditions)), part))
		})
	}
	awaitCondition("set labelSelectorPath")
	c.must(errorOf(c.patchWidget("web", `{"status": {"selector": "app=web"}}`, "status")))
	awaitCondition("nine is the most")
	c.must(errorOf(autoscalers.Patch(c.ctx, "web", types.MergePatchType, []byte(`{"spec": {"minReplicas": 5}}`), metav1.PatchOptions{})))
	c.eventually("the widget is scaled", func() error {
		widget, err := c.widgets("v1", "default").Get(c.ctx, "web", metav1.GetOptions{})
		if err != nil {
			return err
		}
		return equal(widget.Object["spec"], "map[size:5]")
	})
}

func TestADefinitionWithoutItsFinalizerLeavesItsObjectsAndTheirDependents(t *testing.T) {
	c := start(t, controlplanetest.Options{Controllers: true})
	c.defineWidgets()
	held := newWidget("v1", "held")
	held.SetFinalizers([]string{"example.test/hold"})
	c.createConfigMap("kept", ownedByWidget(c.createWidget("default", held)))
	name := widgetResource().String()
	c.must(c.definitions().Delete(c.ctx, name, metav1.DeleteOptions{}))
	c.must(errorOf(c.definitions().Patch(c.ctx, name, types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`), metav1.PatchOptions{})))
	c.awaitDiscovery("[]")

	configMaps := c.client.CoreV1().ConfigMaps("default")
	c.createConfigMap("ownerless", metav1.OwnerReference{APIVersion: widgetGroup + "/v1", Kind: "Widget", Name: "missing", UID: "1"})
	c.eventually("the collector has dealt with a later object", func() error { return notFound(configMaps.Get(c.ctx, "ownerless", metav1.GetOptions{})) })
	c.must(errorOf(configMaps.Get(c.ctx, "kept", metav1.GetOptions{})))
	c.defineWidgets()
	c.must(errorOf(c.widgets("v1", "default").Get(c.ctx, "held", metav1.GetOptions{})))
}
