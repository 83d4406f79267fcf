package controlplane_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"berth/controlplane/controlplanetest"
)

const widgetGroup = "example.test"

const widgetDefinition = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.test}
spec:
  group: example.test
  scope: Namespaced
  names: {plural: widgets, kind: Widget, shortNames: [wd]}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}, scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size, labelSelectorPath: .status.selector}}
    selectableFields: [{jsonPath: .spec.colour}]
    additionalPrinterColumns: [{name: Size, type: integer, jsonPath: .spec.size}]
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            default: {size: 3}
            x-kubernetes-validations: [{rule: self.size <= 9, message: nine is the most}]
            properties:
              size: {type: integer, minimum: 0, default: 3, description: How large it is.}
              colour: {type: string}
              limits: {type: array, items: {type: string}, x-kubernetes-list-type: set}
          status: {type: object, properties: {size: {type: integer}, selector: {type: string}}}
`

func (c *cluster) definitions() dynamic.ResourceInterface {
	return c.dynamic.Resource(apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions"))
}

func (c *cluster) parse(text string) *unstructured.Unstructured {
	c.t.Helper()
	object := &unstructured.Unstructured{}
	c.must(yaml.Unmarshal([]byte(text), object))
	return object
}

func (c *cluster) applyDefinition(text string) {
	c.t.Helper()
	definition := c.parse(text)
	c.must(errorOf(c.definitions().Apply(c.ctx, definition.GetName(), definition, metav1.ApplyOptions{FieldManager: "test"})))
}

const v1Discovered = "v1/widgets[wd] v1/widgets/status[] v1/widgets/scale[]"

func (c *cluster) defineWidgets() {
	c.t.Helper()
	c.applyDefinition(widgetDefinition)
	c.awaitDiscovery("[" + v1Discovered + "]")
}

func (c *cluster) undefineWidgets() {
	c.t.Helper()
	c.must(c.definitions().Delete(c.ctx, widgetResource().String(), metav1.DeleteOptions{}))
	c.awaitDiscovery("[]")
}

// failsWith takes the error of a call that must have been refused.
func failsWith(err error, want string) error {
	if err == nil || !strings.Contains(err.Error(), want) {
		return fmt.Errorf("got the error %v, want %q", err, want)
	}
	return nil
}

func (c *cluster) patchWidget(name, patch string, subresources ...string) (*unstructured.Unstructured, error) {
	return c.widgets("v1", "default").Patch(c.ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresources...)
}

func widgetResource() schema.GroupResource {
	return schema.GroupResource{Group: widgetGroup, Resource: "widgets"}
}

func (c *cluster) widgets(version, namespace string) dynamic.ResourceInterface {
	return c.dynamic.Resource(widgetResource().WithVersion(version)).Namespace(namespace)
}

func newWidget(version, name string, owners ...metav1.OwnerReference) *unstructured.Unstructured {
	widget := &unstructured.Unstructured{}
	widget.SetGroupVersionKind(schema.GroupVersionKind{Group: widgetGroup, Version: version, Kind: "Widget"})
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
		c.eventually(fmt.Sprintf("discovery (legacy: %v) follows the definitions", legacy), func() error {
			groups, lists, err := client.ServerGroupsAndResources()
			if err != nil {
				return err
			}
			var found []string
			for _, group := range groups {
				if group.Name != widgetGroup {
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

func TestACustomResourceIsServedByItsDefinition(t *testing.T) {
	c := start(t, controlplanetest.Options{})
	widgets := c.widgets("v1", "default")
	c.must(failsWith(errorOf(widgets.List(c.ctx, metav1.ListOptions{})), "does not serve widgets in example.test/v1"))
	c.defineWidgets()
	changes := c.watch(widgets)
	c.createWidget("default", newWidget("v1", "first"))
	c.must(equal(c.nextAdded(changes).Object["spec"], "map[size:3]"))

	c.must(failsWith(errorOf(c.patchWidget("first", `{"spec": {"size": -1}}`)), "spec.size: Invalid value"))
	c.must(failsWith(errorOf(c.patchWidget("first", `{"spec": {"size": 10}}`)), "nine is the most"))
	// A field that is named like one of quantities holds what its schema says.
	c.must(errorOf(c.patchWidget("first", `{"spec": {"colour": "red", "limits": ["1e999"], "unknown": 1}, "status": {"size": 1}}`)))
	c.must(errorOf(c.patchWidget("first", `{"spec": {"colour": "blue"}, "status": {"selector": "a=b"}}`, "status")))
	c.must(errorOf(c.patchWidget("first", `{"spec": {"replicas": 5}}`, "scale")))
	// An apply merges a list as the schema says.
	more := c.parse("{apiVersion: example.test/v1, kind: Widget, metadata: {name: first}, spec: {limits: [more]}}")
	first, err := widgets.Apply(c.ctx, "first", more, metav1.ApplyOptions{FieldManager: "other"})
	c.must(err)
	c.must(equal(fmt.Sprint(first.Object["spec"], first.Object["status"]), "map[colour:red limits:[1e999 more] size:5] map[selector:a=b]"))

	c.createWidget("default", newWidget("v1", "second"))
	table := &metav1.Table{}
	answer, err := c.client.RESTClient().Get().AbsPath("/apis/example.test/v1/widgets").Param("fieldSelector", "spec.colour=red").
		SetHeader("Accept", "application/json;as=Table;g=meta.k8s.io;v=v1").DoRaw(c.ctx)
	c.must(err)
	c.must(json.Unmarshal(answer, table))
	c.must(equal(fmt.Sprint(len(table.Rows), table.Rows[0].Cells), "1 [first 5]"))

	awaitDocuments := func(text string, present bool) {
		t.Helper()
		for _, path := range []string{"/openapi/v2", "/openapi/v3/apis/example.test/v1"} {
			c.eventually(path+" follows the definition", func() error {
				document, _ := c.client.RESTClient().Get().AbsPath(path).SetHeader("Accept", "application/json").DoRaw(c.ctx)
				return equal(strings.Contains(string(document), text), fmt.Sprint(present))
			})
		}
	}
	awaitDocuments("How large it is.", true)

	// A new field holds for the very next write.
	c.applyDefinition(strings.Replace(widgetDefinition, "colour: {type: string}", "colour: {type: string}\n              shape: {type: string, description: Its outline.}", 1))
	second, err := c.patchWidget("second", `{"spec": {"shape": "round"}}`)
	c.must(err)
	c.must(equal(second.Object["spec"], "map[shape:round size:3]"))
	awaitDocuments("Its outline.", true)
	c.undefineWidgets()
	awaitDocuments("How large it is.", false)
}

func TestADefinitionGoesAfterItsObjects(t *testing.T) {
	c := start(t, controlplanetest.Options{})
	widgets := c.widgets("v1", "default")
	c.defineWidgets()
	held := newWidget("v1", "held")
	held.SetFinalizers([]string{"example.test/hold"})
	c.createWidget("default", held)
	changes := c.watch(widgets)

	c.must(c.definitions().DeleteCollection(c.ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	c.must(failsWith(errorOf(widgets.Create(c.ctx, newWidget("v1", "late"), metav1.CreateOptions{})), "terminating"))
	c.must(equal(c.next(changes).Object.(*unstructured.Unstructured).GetDeletionTimestamp() != nil, "true"))
	definition, err := c.definitions().Get(c.ctx, widgetResource().String(), metav1.GetOptions{})
	c.must(err)
	c.must(failsWith(errors.New(fmt.Sprint(definition.Object["status"])), "waiting for 1 widgets to go, such as default/held"))
	c.must(errorOf(c.patchWidget("held", `{"metadata": {"finalizers": null}}`)))
	c.awaitDiscovery("[]")
	c.must(equal(c.next(changes).Type, "DELETED"))
	c.must(equal(c.next(changes).Type, ""))

	c.defineWidgets()
	c.must(notFound(widgets.Get(c.ctx, "held", metav1.GetOptions{})))
}

func TestADefinitionThatCouldNotBeServedSaysWhy(t *testing.T) {
	c := start(t, controlplanetest.Options{})
	builtIn := c.parse(strings.ReplaceAll(widgetDefinition, widgetGroup, "metrics.k8s.io"))
	c.must(failsWith(errorOf(c.definitions().Create(c.ctx, builtIn, metav1.CreateOptions{})), `spec.group: Invalid value: "metrics.k8s.io": is built in`))

	c.defineWidgets()
	c.applyDefinition(strings.ReplaceAll(widgetDefinition, "widgets", "gadgets"))
	c.eventually("the second definition of a kind is refused its names", func() error {
		rival, err := c.definitions().Get(c.ctx, "gadgets."+widgetGroup, metav1.GetOptions{})
		if err != nil || !strings.Contains(fmt.Sprint(rival.Object["status"]), "is already in use") {
			return cmp.Or(err, errors.New("its status does not say so"))
		}
		return nil
	})
	c.must(c.definitions().Delete(c.ctx, widgetResource().String(), metav1.DeleteOptions{}))
	c.awaitDiscovery("[" + strings.ReplaceAll(v1Discovered, "widgets", "gadgets") + "]")
}

func TestARequestForAKindThatIsNotServedNamesIt(t *testing.T) {
	c := start(t, controlplanetest.Options{})
	for path, want := range map[string]string{
		"/apis/storage.k8s.io/v1/csidrivers/one":                         "csidrivers in storage.k8s.io/v1",
		"/apis/resource.k8s.io/v1/namespaces/default/resourceclaims/one": "resourceclaims in resource.k8s.io/v1",
		"/apis/apps/v1beta1/namespaces/default/deployments/one":          "deployments in apps/v1beta1",
		"/api/v1/componentstatuses":                                      "componentstatuses in v1",
	} {
		err := c.client.CoreV1().RESTClient().Get().AbsPath(path).Do(c.ctx).Error()
		c.must(failsWith(err, "does not serve "+want))
		// With a name, the garbage collector would take it for a missing owner.
		c.must(equal(fmt.Sprint(apierrors.IsNotFound(err), " ", err.(*apierrors.StatusError).ErrStatus.Details.Name), "true "))
	}
}

func TestACustomResourcesErrorsAreCutShort(t *testing.T) {
	c := start(t, controlplanetest.Options{})
	c.defineWidgets()
	withLimits := func(name, item string) string {
		var items []string
		for i := range 2000 {
			items = append(items, fmt.Sprintf(item, i))
		}
		return `{"apiVersion": "example.test/v1", "kind": "Widget", "metadata": {"name": "` + name + `"}, "spec": {"limits": [` + strings.Join(items, ",") + `]}}`
	}
	c.createWidget("default", c.parse(withLimits("large", `"%d"`)))
	c.must(errorOf(c.patchWidget("large", `{"status": {"size": 1}}`, "status")))
	_, created := c.widgets("v1", "default").Create(c.ctx, c.parse(withLimits("wrong", "%d")), metav1.CreateOptions{})
	_, patched := c.patchWidget("large", withLimits("large", "%d"))
	for _, err := range []error{created, patched} {
		c.must(failsWith(err, "must be of type string"))
		c.must(equal(len(err.(*apierrors.StatusError).ErrStatus.Details.Causes), "100"))
	}
}
