package controlplane_test

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"

	"berth/controlplane/controlplanetest"
	"berth/internal/api/catalog/catalogtest"
)

func widgetResource() schema.GroupResource {
	return schema.GroupResource{Group: catalogtest.Group, Resource: "widgets"}
}

func (c *cluster) widgets(version, namespace string) dynamic.ResourceInterface {
	return c.dynamic.Resource(widgetResource().WithVersion(version)).Namespace(namespace)
}

func newWidget(version, name string, owners ...metav1.OwnerReference) *unstructured.Unstructured {
	widget := &unstructured.Unstructured{}
	widget.SetGroupVersionKind(schema.GroupVersionKind{Group: catalogtest.Group, Version: version, Kind: "Widget"})
	widget.SetName(name)
	widget.SetOwnerReferences(owners)
	return widget
}

func (c *cluster) createWidget(namespace string, widget *unstructured.Unstructured) *unstructured.Unstructured {
	c.t.Helper()
	created, err := c.widgets(widget.GroupVersionKind().Version, namespace).Create(c.ctx, widget, metav1.CreateOptions{})
	c.must(err)
	return created
}

func (c *cluster) createConfigMap(name string, owners ...metav1.OwnerReference) *v1.ConfigMap {
	c.t.Helper()
	configMap := &v1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, OwnerReferences: owners}}
	created, err := c.client.CoreV1().ConfigMaps("default").Create(c.ctx, configMap, metav1.CreateOptions{})
	c.must(err)
	return created
}

func ownedByWidget(widget *unstructured.Unstructured) metav1.OwnerReference {
	return *metav1.NewControllerRef(widget, widget.GroupVersionKind())
}

func ownedByConfigMap(configMap *v1.ConfigMap) metav1.OwnerReference {
	return *metav1.NewControllerRef(configMap, v1.SchemeGroupVersion.WithKind("ConfigMap"))
}

// awaitDiscovery waits until both forms of discovery list the test group's resources, the preferred version's first.
func (c *cluster) awaitDiscovery(want string) {
	c.t.Helper()
	for _, legacy := range []bool{false, true} {
		client := discovery.NewDiscoveryClientForConfigOrDie(c.Config)
		client.UseLegacyDiscovery = legacy
		c.eventually(fmt.Sprintf("discovery (legacy: %v) follows the catalogue", legacy), func() error {
			groups, lists, err := client.ServerGroupsAndResources()
			if err != nil {
				return err
			}
			var found []string
			for _, group := range groups {
				if group.Name != catalogtest.Group {
					continue
				}
				for _, version := range group.Versions {
					list := lists[slices.IndexFunc(lists, func(list *metav1.APIResourceList) bool { return list.GroupVersion == version.GroupVersion })]
					for _, resource := range list.APIResources {
						found = append(found, fmt.Sprint(version.Version, "/", resource.Name, resource.ShortNames))
					}
				}
			}
			return equal(found, want)
		})
	}
}

func (c *cluster) watch(from dynamic.ResourceInterface) watch.Interface {
	c.t.Helper()
	list, err := from.List(c.ctx, metav1.ListOptions{})
	c.must(err)
	watcher, err := from.Watch(c.ctx, metav1.ListOptions{ResourceVersion: list.GetResourceVersion()})
	c.must(err)
	c.t.Cleanup(watcher.Stop)
	return watcher
}

// next returns a watch's next event, which has no type if the watch has ended.
func (c *cluster) next(watcher watch.Interface) watch.Event {
	c.t.Helper()
	select {
	case event := <-watcher.ResultChan():
		return event
	case <-time.After(timeout):
		c.t.Fatal("the watch is silent")
		return watch.Event{}
	}
}

func (c *cluster) nextAdded(watcher watch.Interface) *unstructured.Unstructured {
	c.t.Helper()
	event := c.next(watcher)
	c.must(equal(event.Type, "ADDED"))
	return event.Object.(*unstructured.Unstructured)
}

func TestAResourceIsAddedGivenAVersionAndRemovedAtRunTime(t *testing.T) {
	c := start(t, controlplanetest.Options{})
	v1Widgets := c.widgets("v1", "default")
	v2Widgets := c.widgets("v2", "default")
	c.must(notFound(v1Widgets.List(c.ctx, metav1.ListOptions{})))
	configMapWatch := c.watch(c.dynamic.Resource(v1.SchemeGroupVersion.WithResource("configmaps")))

	c.must(c.Catalog.Set(catalogtest.Widgets()))
	c.awaitDiscovery("[v1/widgets[wd]]")
	v1Watch := c.watch(v1Widgets)
	c.createWidget("default", newWidget("v1", "first"))
	c.must(equal(c.nextAdded(v1Watch).Object["size"], "3"))
	c.must(notFound(v2Widgets.List(c.ctx, metav1.ListOptions{})))

	c.must(c.Catalog.Set(catalogtest.WidgetsWithV2()))
	c.awaitDiscovery("[v2/widgets[wd] v1/widgets[wd]]")
	c.must(equal(c.next(v1Watch).Type, ""))
	v2Watch := c.watch(v2Widgets)
	c.createWidget("default", newWidget("v2", "second"))
	c.must(equal(c.nextAdded(v2Watch).Object["length"], "3"))

	// Either version shows all objects, and has the same validation.
	applied := newWidget("v2", "second")
	applied.Object["length"] = int64(7)
	c.must(errorOf(v2Widgets.Apply(c.ctx, "second", applied, metav1.ApplyOptions{FieldManager: "test", Force: true})))
	for version, field := range map[string]string{"v1": "size", "v2": "length"} {
		list, err := c.widgets(version, "default").List(c.ctx, metav1.ListOptions{})
		c.must(err)
		var sizes []string
		for _, widget := range list.Items {
			sizes = append(sizes, fmt.Sprint(widget.GetName(), "=", widget.Object[field]))
		}
		c.must(equal(sizes, "[first=3 second=7]"))
		invalid := newWidget(version, "invalid")
		invalid.Object[field] = int64(-1)
		if _, err := c.widgets(version, "default").Create(c.ctx, invalid, metav1.CreateOptions{}); !apierrors.IsInvalid(err) {
			t.Errorf("a negative %s gives %v", field, err)
		}
	}
	for _, path := range []string{"/openapi/v2", "/openapi/v3/apis/" + catalogtest.Group + "/v2"} {
		document, err := c.client.RESTClient().Get().AbsPath(path).SetHeader("Accept", "application/json").DoRaw(c.ctx)
		if err != nil || !strings.Contains(string(document), "test.example.WidgetV2") {
			t.Errorf("%s lacks the new version: %v", path, err)
		}
	}

	v2Watch = c.watch(v2Widgets)
	c.must(c.Catalog.Remove(widgetResource()))
	c.awaitDiscovery("[]")
	c.must(equal(c.next(v2Watch).Type, ""))
	c.must(notFound(v1Widgets.List(c.ctx, metav1.ListOptions{})))

	// The other resources have not noticed, and the objects were kept.
	c.createConfigMap("unaffected")
	c.must(equal(c.nextAdded(configMapWatch).GetName(), "unaffected"))
	c.must(c.Catalog.Set(catalogtest.Widgets()))
	c.awaitDiscovery("[v1/widgets[wd]]")
	c.must(errorOf(v1Widgets.Get(c.ctx, "second", metav1.GetOptions{})))
}

func TestAnAddedResourceIsGarbageCollected(t *testing.T) {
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
	c.createConfigMap("early", metav1.OwnerReference{APIVersion: catalogtest.Group + "/v1", Kind: "Widget", Name: "missing", UID: "1"})
	awaitCollector()
	c.must(errorOf(configMaps.Get(c.ctx, "early", metav1.GetOptions{})))

	c.must(c.Catalog.Set(catalogtest.WidgetsWithV2()))
	c.awaitDiscovery("[v2/widgets[wd] v1/widgets[wd]]")
	awaitConfigMapGone("early")

	// The chain is ConfigMap, Widget, ConfigMap.
	for _, policy := range []metav1.DeletionPropagation{metav1.DeletePropagationBackground, metav1.DeletePropagationForeground} {
		middle := c.createWidget("default", newWidget("v2", "middle", ownedByConfigMap(c.createConfigMap("top"))))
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
	c.must(c.Catalog.Remove(widgetResource()))
	c.awaitDiscovery("[]")
	awaitCollector()
	c.must(errorOf(configMaps.Get(c.ctx, "kept", metav1.GetOptions{})))
}

func TestAnAddedResourceIsDeletedWithItsNamespace(t *testing.T) {
	c := start(t, controlplanetest.Options{})
	namespaces := c.client.CoreV1().Namespaces()
	awaitGone := func(name string) {
		t.Helper()
		c.eventually(name+" is gone", func() error { return notFound(namespaces.Get(c.ctx, name, metav1.GetOptions{})) })
	}
	for _, name := range []string{"before", "after"} {
		c.must(errorOf(namespaces.Create(c.ctx, &v1.Namespace{ObjectMeta: named(name)}, metav1.CreateOptions{})))
	}
	c.must(c.Catalog.Set(catalogtest.Widgets()))
	c.awaitDiscovery("[v1/widgets[wd]]")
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

	c.must(c.Catalog.Remove(widgetResource()))
	c.awaitDiscovery("[]")
	c.must(namespaces.Delete(c.ctx, "after", metav1.DeleteOptions{}))
	awaitGone("after")
}
