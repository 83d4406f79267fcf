package controlplane_test

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	v1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"berth/controlplane/controlplanetest"
)

// secondVersion calls the size length. It follows widgetDefinition.
const secondVersion = `
  - name: v2
    served: true
    storage: false
    schema: {openAPIV3Schema: {type: object, properties: {length: {type: integer}}}}
  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: "%s", caBundle: %s}}}
`

func convertWidgets(w http.ResponseWriter, r *http.Request) {
	var review apiextensionsv1.ConversionReview
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	review.Response = &apiextensionsv1.ConversionResponse{UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
	for _, sent := range review.Request.Objects {
		widget := &unstructured.Unstructured{}
		_ = widget.UnmarshalJSON(sent.Raw)
		widget.SetAPIVersion(review.Request.DesiredAPIVersion)
		if length, isV2 := widget.Object["length"]; isV2 {
			widget.Object["spec"] = map[string]any{"size": length}
		} else {
			widget.Object["length"], _, _ = unstructured.NestedInt64(widget.Object, "spec", "size")
		}
		review.Response.ConvertedObjects = append(review.Response.ConvertedObjects, runtime.RawExtension{Object: widget})
	}
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	_ = json.NewEncoder(w).Encode(review)
}

func TestAConversionWebhookServesASecondVersionAndStallsOnlyWhatItConverts(t *testing.T) {
	c := start(t, controlplanetest.Options{Controllers: true})
	var broken atomic.Bool
	webhook := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if broken.Load() {
			http.Error(w, "out of order", http.StatusBadGateway)
			return
		}
		convertWidgets(w, r)
	}))
	t.Cleanup(webhook.Close)
	bundle := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: webhook.Certificate().Raw}))
	both := widgetDefinition + fmt.Sprintf(secondVersion, webhook.URL, bundle)

	c.defineWidgets()
	c.createWidget("default", newWidget("v1", "first"))
	c.applyDefinition(both)
	c.awaitDiscovery("[v2/widgets[wd] " + v1Discovered + "]")
	changes := c.watch(c.widgets("v2", "default"))
	second := newWidget("v2", "second")
	second.Object["length"] = int64(7)
	c.createWidget("default", second)
	c.must(equal(c.nextAdded(changes).Object["length"], "7"))
	first, err := c.widgets("v2", "default").Get(c.ctx, "first", metav1.GetOptions{})
	c.must(err)
	second, err = c.widgets("v1", "default").Get(c.ctx, "second", metav1.GetOptions{})
	c.must(err)
	c.must(equal(fmt.Sprint(first.Object["length"], second.Object["spec"]), "3 map[size:7]"))

	// From here on, the stored objects need the webhook even in the storage version, whose cache cannot fill.
	broken.Store(true)
	swap := strings.NewReplacer("storage: true", "storage: false", "storage: false", "storage: true")
	c.applyDefinition(swap.Replace(both))
	c.must(failsWith(errorOf(c.widgets("v2", "default").List(c.ctx, metav1.ListOptions{})), "conversion webhook for example.test/v1, Kind=Widget failed"))

	namespaces := c.client.CoreV1().Namespaces()
	create(c, namespaces, &v1.Namespace{ObjectMeta: named("other")})
	configMaps := c.client.CoreV1().ConfigMaps("other")
	create(c, configMaps, &v1.ConfigMap{ObjectMeta: named("owner")})
	c.must(configMaps.Delete(c.ctx, "owner", metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}))
	c.eventually("an owner elsewhere is gone", func() error { return notFound(configMaps.Get(c.ctx, "owner", metav1.GetOptions{})) })
	c.must(namespaces.Delete(c.ctx, "other", metav1.DeleteOptions{}))
	c.eventually("another namespace is gone", func() error { return notFound(namespaces.Get(c.ctx, "other", metav1.GetOptions{})) })

	c.must(c.definitions().Delete(c.ctx, widgetResource().String(), metav1.DeleteOptions{}))
	c.eventually("the definition says what holds it", func() error {
		definition, err := c.definitions().Get(c.ctx, widgetResource().String(), metav1.GetOptions{})
		return cmp.Or(err, equal(strings.Contains(fmt.Sprint(definition.Object["status"]), "conversion webhook"), "true"))
	})
	broken.Store(false)
	c.awaitDiscovery("[]")
}
