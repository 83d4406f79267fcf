package limits

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"berth/test/framework/host"
)

const (
	asJSON       = "POST application/json"
	asYAML       = "POST application/yaml"
	asProtobuf   = "POST application/vnd.kubernetes.protobuf"
	asApply      = "PATCH application/apply-patch+yaml"
	asJSONPatch  = "PATCH application/json-patch+json"
	asMergePatch = "PATCH application/merge-patch+json"
	asStrategic  = "PATCH application/strategic-merge-patch+json"
	asDeletion   = "DELETE application/yaml"
)

// exchange is a request to a path in the default namespace, and its answer.
type exchange struct {
	name, form, path, body string
	code                   int
	want                   string
}

func (e exchange) check(h *host.Host, client *http.Client) {
	method, mediaType, _ := strings.Cut(e.form, " ")
	request, err := http.NewRequest(method, host.ControlPlaneURL+"/api/v1/namespaces/default/"+e.path+"?fieldManager=test", strings.NewReader(e.body))
	if err != nil {
		h.T.Error(err)
		return
	}
	request.Header.Set("Content-Type", mediaType)
	began := time.Now()
	response, err := client.Do(request)
	if err != nil {
		h.T.Errorf("%s, %s: %v", e.name, e.form, err)
		return
	}
	defer func() { _ = response.Body.Close() }()
	answer, _ := io.ReadAll(response.Body)
	h.T.Logf("%s, %s: %d after %s", e.name, e.form, response.StatusCode, time.Since(began).Round(time.Millisecond))
	var status metav1.Status
	if response.StatusCode >= http.StatusBadRequest && (json.Unmarshal(answer, &status) != nil || len(status.Message) > 100_000) {
		h.T.Errorf("%s, %s: the refusal is no short Status: %.500s", e.name, e.form, answer)
	}
	if response.StatusCode != e.code || !strings.Contains(status.Message, e.want) {
		h.T.Errorf("%s, %s: got %d %.500s\nwant %d %s", e.name, e.form, response.StatusCode, answer, e.code, e.want)
	}
}

func configMapJSON(name string, keys int) string {
	return `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"` + name + `"},"data":{` + numbered(`"%x":"",`, keys-1) + `"last":""}}`
}

// podOfValues is a valid pod of exactly that many values, which must be close to 100,000.
func podOfValues(values int) string {
	containers := numbered(`{"name":"c%d","image":"a","args":`+list(`""`, 10_000)+"},", 9) + `{"name":"last","image":"a","args":` + list(`""`, values-90_047) + "}"
	return strings.Replace(podJSON(`{"containers":[`+containers+"]}"), "other", "full", 1)
}

func podJSON(spec string) string {
	return `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"other"},"spec":` + spec + `}`
}

func podProtobuf(h *host.Host, spec v1.PodSpec, edit *strings.Replacer) string {
	raw, err := (&v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "other"}, Spec: spec}).Marshal()
	h.Must(err)
	envelope, err := (&runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: "v1", Kind: "Pod"}, Raw: raw}).Marshal()
	h.Must(err)
	return "k8s\x00" + edit.Replace(string(envelope))
}

func requestsWithinTheLimits(h *host.Host) []exchange {
	args := v1.PodSpec{Containers: []v1.Container{{Name: "a", Image: "a", Args: make([]string, 10_000)}}}
	const test = `{"op":"test","path":"/metadata/name","value":"small"}`
	return []exchange{
		{"size", asJSON, "configmaps", padded(configMapJSON("small", 1), 3*mebibyte), 201, ""},
		{"keys", asJSON, "configmaps", configMapJSON("full", 10_000), 201, ""},
		{"values", asJSON, "pods", podOfValues(100_000), 201, ""},
		{"aliases", asApply, "configmaps/text", "{apiVersion: v1, kind: ConfigMap, metadata: {name: text}, data: {a: &a " + strings.Repeat("x", 300_000) + ", b: *a, c: *a}}", 201, ""},
		{"items", asProtobuf, "pods", podProtobuf(h, args, strings.NewReplacer()), 201, ""},
		{"operations", asJSONPatch, "configmaps/small", list(test, 10_000), 200, ""},
		{"nesting", asMergePatch, "configmaps/small", strings.Repeat(`{"a":`, 64) + "1" + strings.Repeat("}", 64), 200, ""},
	}
}

func requestsPastALimit(h *host.Host) (all []exchange) {
	for form, path := range map[string]string{asJSON: "pods", asYAML: "pods", asApply: "pods/app", asJSONPatch: "pods/app", asMergePatch: "pods/app", asStrategic: "pods/app"} {
		all = append(all,
			exchange{"size", form, path, padded("{}", 3*mebibyte+1), 413, "the body: larger than the limit of 3 MiB; split it"},
			exchange{"values", form, path, podOfValues(100_001), 413, "more than the limit of 100000 values; split it"},
			exchange{"keys", form, path, configMapJSON("a", 10_001), 413, "data: has more than the limit of 10000 keys; split it"},
			exchange{"items", form, path, podJSON(`{"containers":` + list("{}", 10_001) + "}"), 413, "spec.containers: has more than the limit of 10000 items; shorten the list"},
			exchange{"nesting", form, path, strings.Repeat(`{"a":`, 65) + "1" + strings.Repeat("}", 65), 413, "nested deeper than the limit of 64 levels"})
	}
	for form, path := range map[string]string{asYAML: "pods", asApply: "pods/app", asDeletion: "pods/app"} {
		all = append(all,
			exchange{"alias bomb", form, path, laughs(), 413, "line 6: a5[0]"},
			exchange{"aliases of a long text", form, path, "a: &a " + strings.Repeat("x", mebibyte) + "\nb: " + list("*a", 900), 413, "3 MiB of text, with aliases expanded"},
			exchange{"bare keys", form, path, "a: {" + strings.Repeat("a,", mebibyte) + "}", 413, "200000 YAML punctuation marks"})
	}
	plain, full := strings.NewReplacer(), v1.Container{Args: make([]string, 10_000)}
	copies := "[" + numbered(`{"op":"copy","from":"/spec","path":"/spec/copy%d"},`, 40) + `{"op":"remove","path":"/status"}]`
	overhead := v1.PodSpec{Overhead: v1.ResourceList{}}
	h.Must(json.Unmarshal([]byte(`{"cpu":"123456789012"}`), &overhead.Overhead))
	const exponent = "overhead: expected a quantity of at most 64 digits"
	return append(all,
		exchange{"size", asProtobuf, "pods", podProtobuf(h, v1.PodSpec{Hostname: strings.Repeat("x", 3*mebibyte)}, plain), 413, "limit of 3 MiB"},
		exchange{"items", asProtobuf, "pods", podProtobuf(h, v1.PodSpec{Containers: make([]v1.Container, 10_001)}, plain), 413, "containers: has more than the limit of 10000 items"},
		exchange{"values", asProtobuf, "pods", podProtobuf(h, v1.PodSpec{Containers: []v1.Container{9: full, 8: full, 7: full, 6: full, 5: full, 4: full, 3: full, 2: full, 1: full, 0: full}}, plain), 413, "args: more than the limit of 100000 values"},
		exchange{"exponent", asProtobuf, "pods", podProtobuf(h, overhead, strings.NewReplacer("123456789012", "1e-999999999")), 400, exponent},
		exchange{"exponent", asJSON, "pods", podJSON(`{"overhead":{"cpu":"1e-999999999"}}`), 400, exponent},
		exchange{"copy bomb", asJSONPatch, "pods/app", copies, 422, ""},
		exchange{"stored size", asJSON, "pods", strings.Replace(podJSON(`{"containers":[{"name":"a","image":"a","args":["`+strings.Repeat("x", 1600<<10)+`"]}]}`), "other", "large", 1), 413, "larger than etcd's limit"},
		exchange{"mistakes", asJSON, "pods", podJSON(`{"containers":` + list(`{"env":`+list("{}", 7)+"}", 10_000) + "}"), 422, "spec.containers[0].name: Required value"},
		exchange{"mistakes", asMergePatch, "pods/app", `{"metadata":{"labels":{` + numbered(`"-%d":"",`, 9000) + `"a":""}}}`, 422, "metadata.labels: Invalid value"},
	)
}

// stalledWrite sends a large ConfigMap, and returns once the answer has begun. The answer is never read.
func stalledWrite(h *host.Host, plane *host.ControlPlane, name string) {
	tlsConfig, err := rest.TLSConfigFor(plane.Config)
	h.Must(err)
	client := &http.Client{Transport: &http.Transport{
		TLSClientConfig: tlsConfig, ForceAttemptHTTP2: true, DisableCompression: true, HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 64 << 10},
	}}
	body := `{"metadata":{"name":"` + name + `"},"data":{"a":"` + strings.Repeat("x", mebibyte-1) + `"}}`
	response, err := client.Post(host.ControlPlaneURL+"/api/v1/namespaces/default/configmaps", "application/json", strings.NewReader(body))
	h.Must(err)
	h.T.Cleanup(func() { _ = response.Body.Close() })
	host.Equal(h, name+": the answer", response.Proto+" "+response.Status, "HTTP/2.0 201 Created")
}

func TestLargeRequestsNeitherHoldEachOtherUpNorPileUp(t *testing.T) {
	host.On(t, "", func(h *host.Host) {
		plane := h.StartControlPlane()
		// One more than there are seats.
		for i := range 3 {
			stalledWrite(h, plane, fmt.Sprint("stalled", i))
		}
		client, err := rest.HTTPClientFor(plane.Config)
		h.Must(err)
		// Uploads that never end use up the capacity, whichever arrives last.
		answers := make(chan string, 17)
		for range cap(answers) {
			upload, end := io.Pipe()
			defer func() { _ = end.Close() }()
			go func() {
				response, err := client.Post(host.ControlPlaneURL+"/api/v1/namespaces/default/configmaps", "application/json", upload)
				if err != nil {
					answers <- err.Error()
					return
				}
				answers <- response.Status
				_ = response.Body.Close()
			}()
		}
		host.Equal(h, "the first answer", <-answers, "429 Too Many Requests")
		exchange{"a small one", asJSON, "configmaps", configMapJSON("small", 1), 201, ""}.check(h, client)
	})
}

func TestARequestPastALimitIsRefusedAndPodsRunOn(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		plane, capped := h.StartControlPlane(), h.CapMemory(memoryCap)
		capped.Hold(plane.Process)
		h.Run(host.Program("berth-agent"), plane.JoinArgs("127.0.0.1:6443")...)
		h.StartAgent()
		pods := h.PodsOf(plane.Client)
		pods.Run(h.Pod("app"))
		client, err := rest.HTTPClientFor(plane.Config)
		h.Must(err)

		for _, e := range requestsPastALimit(h) {
			e.check(h, client)
		}
		// These would not fit in the cap together.
		var crowd sync.WaitGroup
		for i := range 12 {
			crowd.Go(func() {
				exchange{fmt.Sprint("crowd ", i), asYAML, "pods", "a: {" + strings.Repeat("a,", 200_000) + "}", 413, "punctuation marks"}.check(h, client)
			})
		}
		crowd.Wait()
		h.T.Logf("the refusals took %s at most", capped.Peak())
		for _, e := range requestsWithinTheLimits(h) {
			e.check(h, client)
		}
		h.T.Logf("the control plane's memory grew by %s at most", capped.Peak())

		pods.Run(h.Pod("canary"))
		h.Evidence.Undisturbed("app")
		host.Equal(h, "whether the control plane has exited", plane.Exited(), false)
	})
}
