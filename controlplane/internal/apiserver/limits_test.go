package apiserver

import (
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"
	clientscheme "k8s.io/client-go/kubernetes/scheme"

	"berth/controlplane/internal/apiserver/scheme"
	"berth/internal/api/cluster"
	"berth/internal/yamltree"
)

func TestEveryQuantityOfAServedTypeIsChecked(t *testing.T) {
	found := 0
	var walk func(of reflect.Type, path string, checked bool)
	walk = func(of reflect.Type, path string, checked bool) {
		switch kind := of.Kind(); {
		case of == reflect.TypeFor[resource.Quantity]():
			found++
			if !checked {
				t.Errorf("holdsQuantities lacks a name on the way to %s", path)
			}
		case kind == reflect.Pointer, kind == reflect.Slice, kind == reflect.Map:
			walk(of.Elem(), path, checked)
		case kind == reflect.Struct && of != reflect.TypeFor[apiextensionsv1.JSONSchemaProps]():
			for member := range of.Fields() {
				if name, _, _ := strings.Cut(member.Tag.Get("json"), ","); member.Tag.Get("protobuf") != "" {
					walk(member.Type, path+"."+name, checked || holdsQuantities(name))
				}
			}
		}
	}
	for kind, served := range scheme.Published(cluster.NewCatalog().Snapshot()).AllKnownTypes() {
		walk(served, kind.Kind, false)
	}
	if found == 0 {
		t.Error("the walk found no quantity")
	}
}

func TestOnlyAQuantityIsRefusedForItsExponent(t *testing.T) {
	const jsonPatch = "application/json-patch+json"
	for _, test := range []struct{ mediaType, body, want string }{
		{"", `{"spec": {"overhead": {"cpu": 1e-999999999}}}`, "line 1: overhead: expected a quantity"},
		{"application/yaml", "a: &a ' 1e999999999'\nsizeLimit: *a", "sizeLimit: expected a quantity"},
		{"application/json", `{"limits": {"data": "` + strings.Repeat("9", 65) + `"}}`, "limits: expected a quantity"},
		{jsonPatch, `[{"value": "1e999", "op": "add", "path": "/status/capacity/cpu"}]`, "capacity: expected a quantity"},
		{"application/yaml", "/*: 0\noverhead: {cpu: 1e-999999999}\nz: x*/ {}", "overhead: expected a quantity"},
		{"application/yaml", "overhead: {cpu: !!binary MWUtOTk5OTk5OTk5}", "overhead: expected a quantity"},
		{"application/yaml", "!!binary b3ZlcmhlYWQ=: {cpu: 1e-999999999}", "a key is tagged !!binary"},
		{"application/yaml", "binaryData: {a: !!binary MWUtOTk5OTk5OTk5}", ""},
		{jsonPatch, `[{"op": "copy", "from": "/metadata/labels/a", "path": "/status/capacity/cpu"}]`, "capacity: only a quantity can be moved"},
		{jsonPatch, `[{"op": "add", "path": "/data/capacity/cpu", "value": "1e999"}, {"op": "move", "from": "/data", "path": "/status"}]`, "may move"},
		{jsonPatch, `[{"op": "copy", "from": "/metadata/annotations", "path": "/spec/volumes/0/emptyDir"}]`, "annotations: can be moved or copied only"},
		{jsonPatch, `[{"op": "move", "from": "/spec/nodeSelector", "path": "/spare"}]`, "nodeSelector: can be moved or copied only"},
		{jsonPatch, `[{"op": "copy", "from": "/spec/nodeSelector/limits", "path": "/spec/overhead/cpu"}]`, "overhead: only a quantity can be moved"},
		{jsonPatch, `[{"op": "copy", "from": "/metadata/labels", "path": "/spec/selector"}]`, ""},
		{jsonPatch, `[{"op": "copy", "from": "/status/capacity", "path": "/status/allocatable"}]`, ""},
		{jsonPatch, `[{"op": "add", "path": "/data/limits", "value": "1e345678"}, [1]]`, ""},
		{"application/json", `{"openAPIV3Schema": {"properties": {"limits": {"maximum": 1.7e308}}}}`, ""},
		{"application/json", `{"metadata": {"labels": {"limits": "1e345678"}}, "spec": {"hostname": "1e345678", "limits": {"cpu": "1e3"}}}`, ""},
	} {
		err := checkBody([]byte(test.body), test.mediaType, nil, bodyRules{values: maxValues, typed: true})
		if (err == nil) != (test.want == "") || err != nil && !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %q", test.body, err, test.want)
		}
	}
}

func TestBytesThatLookLikeProtobufAreNotCounted(t *testing.T) {
	known := map[reflect.Type]wireMessage{}
	inner, err := (&v1.PodSpec{Containers: make([]v1.Container, maxItems+1)}).Marshal()
	if err != nil {
		t.Fatal(err)
	}
	secret, err := (&v1.Secret{Data: map[string][]byte{"spec": inner}}).Marshal()
	if err != nil {
		t.Fatal(err)
	}
	if err := (&wireWalk{limit: maxValues}).message(secret, describeMessage(reflect.TypeFor[v1.Secret](), known), 0); err != nil {
		t.Errorf("the Secret is refused: %v", err)
	}
	if err := (&wireWalk{limit: maxValues}).message(inner, describeMessage(reflect.TypeFor[v1.PodSpec](), known), 0); err == nil || !strings.Contains(err.Error(), "containers: has more than the limit") {
		t.Errorf("the same bytes as a spec give %v", err)
	}
}

func TestASchemaInProtobufHasALimitOnItsDepth(t *testing.T) {
	message := describeMessage(reflect.TypeFor[apiextensionsv1.JSONSchemaProps](), map[reflect.Type]wireMessage{})
	for depth, refused := range map[int]bool{yamltree.MaxDepth: false, 1000: true} {
		schema := &apiextensionsv1.JSONSchemaProps{}
		for range depth {
			schema = &apiextensionsv1.JSONSchemaProps{Not: schema}
		}
		body, err := schema.Marshal()
		if err != nil {
			t.Fatal(err)
		}
		if err := (&wireWalk{limit: maxValues}).message(body, message, 0); (err != nil) != refused {
			t.Errorf("%d levels give %v", depth, err)
		}
	}
}

func TestUnfinishedLargeBodiesHoldUpOnlyTheirSortOfCaller(t *testing.T) {
	handler := newBodyLimits().filter(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), clientscheme.Codecs, clientscheme.Scheme)
	post := func(group string, body io.Reader) int {
		ctx := request.WithRequestInfo(t.Context(), &request.RequestInfo{IsResourceRequest: true, Verb: "create"})
		ctx = request.WithUser(ctx, &user.DefaultInfo{Groups: []string{group}})
		answer := httptest.NewRecorder()
		handler.ServeHTTP(answer, httptest.NewRequestWithContext(ctx, http.MethodPost, "/", body))
		return answer.Code
	}
	for range maxHeldBytes / maxBodyBytes {
		body, sender := io.Pipe()
		t.Cleanup(func() { _ = sender.Close() })
		go post(user.AllAuthenticated, body)
		// It returns once the request is being read.
		if _, err := sender.Write([]byte("{")); err != nil {
			t.Fatal(err)
		}
	}
	large := `{"a": "` + strings.Repeat("a", largeBodyBytes) + `"}`
	for group, want := range map[string]int{user.AllAuthenticated: http.StatusTooManyRequests, user.NodesGroup: http.StatusOK, user.SystemPrivilegedGroup: http.StatusOK} {
		if got := post(group, strings.NewReader(large)); got != want {
			t.Errorf("%s gets %d, want %d", group, got, want)
		}
	}
}
