package bench

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"berth/test/framework/host"
)

const (
	firstObject       = "Create a definition, to its first object"
	beforeDefinitions = "Control plane's resident memory before"
	withDefinitions   = "The same with 20 definitions"

	definitionCount = 20
	// fieldCount is about that of a schema which holds a pod template.
	fieldCount = 1000
)

func TestDefinitions(t *testing.T) {
	samples := newJournal(t)
	samples.measure(t, "berth", berth, "", func(h *host.Host, record recorder) { startBerth(h).measureDefinitions(record) })
	samples.measure(t, "peer", peer, "", func(h *host.Host, record recorder) { startKubernetes(h).measureDefinitions(record) })
	if !host.Inside() {
		fmt.Print(samples.read(t).table([]row{{firstObject, "s", 0}, {beforeDefinitions, "MiB", 0}, {withDefinitions, "MiB", 0}}, berth, peer))
	}
}

func (c *cluster) measureDefinitions(record recorder) {
	post := func(path string, body []byte) error {
		return c.client.CoreV1().RESTClient().Post().AbsPath(path).
			SetHeader("Content-Type", runtime.ContentTypeJSON).SetHeader("Accept", runtime.ContentTypeJSON).Body(body).Do(c.T.Context()).Error()
	}
	time.Sleep(settling)
	record(beforeDefinitions, processesOf(c.Host, c.plane...).residentMiB())
	for i := range definitionCount {
		definition := largeDefinition(i)
		body, err := json.Marshal(definition)
		c.Must(err)
		object := fmt.Appendf(nil, `{"apiVersion": "example.test/v1", "kind": %q, "metadata": {"name": "one"}}`, definition.Spec.Names.Kind)
		began := time.Now()
		c.Must(post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", body))
		c.Eventually(func() error { return post("/apis/example.test/v1/"+definition.Spec.Names.Plural, object) })
		record(firstObject, time.Since(began).Seconds())
	}
	time.Sleep(settling)
	record(withDefinitions, processesOf(c.Host, c.plane...).residentMiB())
}

func largeDefinition(number int) *apiextensionsv1.CustomResourceDefinition {
	schema := &apiextensionsv1.JSONSchemaProps{Type: "object", Properties: map[string]apiextensionsv1.JSONSchemaProps{}}
	for i := range fieldCount {
		schema.Properties[fmt.Sprint("field", i)] = apiextensionsv1.JSONSchemaProps{Type: "string", Description: strings.Repeat("word ", 40)}
	}
	plural := fmt.Sprint("things", number)
	return &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: plural + ".example.test"},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: "example.test",
			Scope: apiextensionsv1.ClusterScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Plural: plural, Kind: fmt.Sprint("Thing", number)},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{
				{Name: "v1", Served: true, Storage: true, Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: schema}},
			},
		},
	}
}
