package controlplane_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"

	"berth/controlplane/controlplanetest"
)

const fishPath = "/apis/sea.test/v1"

// extension is an API server with one fish in the namespace pond.
type extension struct {
	*httptest.Server
	caBundle      string
	deleted, down atomic.Bool
	// client is the certificate of the last call.
	client atomic.Pointer[x509.Certificate]
}

func (e *extension) routes() http.Handler {
	routes := http.NewServeMux()
	answer := func(pattern, body string) {
		routes.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) })
	}
	answer(fishPath, `{"resources": [{"name": "fish", "kind": "Fish", "namespaced": true, "verbs": ["get", "list", "watch", "delete"]}]}`)
	answer("/apis/metrics.k8s.io/v1beta1", `{"resources": [{"name": "pods", "kind": "PodMetrics", "namespaced": true, "verbs": ["get", "list"]}]}`)
	answer("/apis/metrics.k8s.io/v1beta1/pods", `{"from": "metrics-server"}`)
	answer("/openapi/v3"+fishPath, `{"openapi": "3.0.0", "components": {"schemas": {"test.sea.Fish": {"type": "object"}}}}`)
	answer("/openapi/v2", `{"swagger": "2.0", "definitions": {"test.sea.Fish": {"type": "object"}}, "paths": {"/not-its-own": {},
		"`+fishPath+`/fish": {"get": {"responses": {"200": {"description": "", "schema": {"$ref": "#/definitions/test.sea.Fish"}}}}}}}`)
	routes.Handle(fishPath+"/moved", http.RedirectHandler("/elsewhere", http.StatusFound))
	routes.HandleFunc(fishPath+"/callers", func(w http.ResponseWriter, r *http.Request) {
		for _, name := range []string{"X-Remote-User", "X-Remote-Group", "X-Remote-Extra-Scopes", "Impersonate-User", "Authorization"} {
			_, _ = fmt.Fprint(w, r.Header.Values(name))
		}
	})
	routes.HandleFunc(fishPath+"/fish", func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, `{"type": "ADDED", "object": {"apiVersion": "sea.test/v1", "kind": "Fish", "metadata": {"name": "nemo"}}}`)
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	routes.HandleFunc(fishPath+"/fish/nemo/console", func(w http.ResponseWriter, _ *http.Request) {
		if conn, buffered, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
			_, _ = io.Copy(conn, buffered)
			_ = conn.Close()
		}
	})
	routes.HandleFunc("GET "+fishPath+"/namespaces/{namespace}/fish", func(w http.ResponseWriter, r *http.Request) {
		items := ""
		if r.PathValue("namespace") == "pond" && !e.deleted.Load() {
			items = `{"metadata": {"name": "nemo", "namespace": "pond", "uid": "1"}}`
		}
		_, _ = io.WriteString(w, `{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadataList", "items": [`+items+`]}`)
	})
	routes.HandleFunc("DELETE "+fishPath+"/namespaces/pond/fish/nemo", func(http.ResponseWriter, *http.Request) { e.deleted.Store(true) })
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		e.client.Store(r.TLS.PeerCertificates[0])
		if e.down.Load() {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Content-Type", "application/json")
		routes.ServeHTTP(w, r)
	})
}

// startExtension trusts what the cluster publishes, as a real one does.
func (c *cluster) startExtension() *extension {
	settings, err := c.client.CoreV1().ConfigMaps("kube-system").Get(c.ctx, "extension-apiserver-authentication", metav1.GetOptions{})
	c.must(err)
	clients, err := cert.NewPoolFromBytes([]byte(settings.Data["requestheader-client-ca-file"]))
	c.must(err)
	chain, key, err := cert.GenerateSelfSignedCertKey("sea.default.svc", nil, nil)
	c.must(err)
	pair, err := tls.X509KeyPair(chain, key)
	c.must(err)
	e := &extension{caBundle: base64.StdEncoding.EncodeToString(chain)}
	e.Server = httptest.NewUnstartedServer(e.routes())
	e.TLS = &tls.Config{Certificates: []tls.Certificate{pair}, ClientCAs: clients, ClientAuth: tls.RequireAndVerifyClientCert}
	e.StartTLS()
	c.t.Cleanup(e.Close)
	return e
}

func (c *cluster) createExtensionService() {
	create(c, c.client.CoreV1().Services("default"), &v1.Service{ObjectMeta: named("sea"), Spec: v1.ServiceSpec{Type: v1.ServiceTypeExternalName, ExternalName: "127.0.0.1"}})
}

func (c *cluster) apiServices() dynamic.ResourceInterface {
	return c.dynamic.Resource(schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"})
}

func (c *cluster) register(e *extension, version, group string) error {
	return errorOf(c.apiServices().Create(c.ctx, c.parse(fmt.Sprintf(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: %[1]s.%[2]s},
  spec: {version: %[1]s, group: %[2]s, groupPriorityMinimum: 100, versionPriority: 10, caBundle: %q, service: {namespace: default, name: sea, port: %d}}}`,
		version, group, e.caBundle, e.Listener.Addr().(*net.TCPAddr).Port)), metav1.CreateOptions{}))
}

func (c *cluster) awaitAvailability(name, reason string) {
	c.t.Helper()
	c.eventually(name+" has the reason "+reason, func() error {
		stored, err := c.apiServices().Get(c.ctx, name, metav1.GetOptions{})
		c.must(err)
		conditions, _, _ := unstructured.NestedSlice(stored.Object, "status", "conditions")
		return contains(fmt.Sprint(conditions), "reason:"+reason+" ")
	})
}

func contains(text, part string) error {
	if !strings.Contains(text, part) {
		return fmt.Errorf("%.500q lacks %q", text, part)
	}
	return nil
}

// raw returns the body of the answer, whatever its status.
func (c *cluster) raw(path string) string {
	body, _ := c.client.CoreV1().RESTClient().Get().AbsPath(path).SetHeader("Accept", "application/json").MaxRetries(0).DoRaw(c.ctx)
	return string(body)
}

func TestAnAPIServicePassesRequestsOnInTheCallersName(t *testing.T) {
	c := start(t, controlplanetest.Options{})
	e := c.startExtension()
	c.must(c.register(e, "v1", "sea.test"))
	c.awaitAvailability("v1.sea.test", "ServiceNotFound")
	c.must(contains(c.raw(fishPath+"/callers"), "APIService v1.sea.test is not available: service/sea"))
	c.createExtensionService()
	c.awaitAvailability("v1.sea.test", "Passed")

	callers := c.as("ada", "divers").CoreV1().RESTClient().Get().AbsPath(fishPath, "callers").
		SetHeader("X-Remote-User", "root").SetHeader("X-Remote-Group", "system:masters").SetHeader("X-Remote-Extra-Scopes", "all")
	c.must(forbidden(callers.Do(c.ctx).Error()))
	c.grant("ada", "callers", rule("list", "sea.test", "callers"))
	seen, err := callers.DoRaw(c.ctx)
	c.must(err)
	c.must(equal(string(seen), "[ada][divers system:authenticated][][][]"))
	cluster, err := cert.NewPoolFromBytes(c.Config.CAData)
	c.must(err)
	c.refuses(errorOf(e.client.Load().Verify(x509.VerifyOptions{Roots: cluster, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}})), "unknown authority")
	c.must(contains(c.raw(fishPath+"/moved"), "redirect, which is not passed on"))

	c.must(equal(c.nextAdded(c.watchFish()).GetName(), "nemo"))
	c.must(equal(c.echoThroughUpgrade("hello\n"), "hello\n"))

	resources, err := c.client.Discovery().ServerPreferredNamespacedResources()
	c.must(err)
	c.must(contains(fmt.Sprint(resources), "Kind:Fish"))
	c.must(contains(c.raw("/apis"), `"sea.test/v1"`))
	c.must(contains(c.raw("/apis/sea.test"), `"sea.test/v1"`))
	c.eventually("its schemas are published", func() error { return contains(c.raw("/openapi/v3"+fishPath), "test.sea.Fish") })
	merged := c.raw("/openapi/v2")
	c.must(equal([]bool{strings.Contains(merged, `"test.sea.Fish"`), strings.Contains(merged, "io.k8s.api.core.v1.Pod"), strings.Contains(merged, "not-its-own")}, "[true true false]"))

	c.must(c.apiServices().Delete(c.ctx, "v1.sea.test", metav1.DeleteOptions{}))
	c.eventually("it is withdrawn", func() error { return equal(strings.Contains(c.raw("/apis"), "sea.test"), "false") })
	c.must(contains(c.raw(fishPath+"/callers"), "does not serve callers"))
}

func (c *cluster) watchFish() watch.Interface {
	stream, err := c.dynamic.Resource(schema.GroupVersionResource{Group: "sea.test", Version: "v1", Resource: "fish"}).Watch(c.ctx, metav1.ListOptions{})
	c.must(err)
	c.t.Cleanup(stream.Stop)
	return stream
}

func (c *cluster) echoThroughUpgrade(line string) string {
	config := rest.CopyConfig(c.Config)
	config.NextProtos = []string{"http/1.1"}
	client, err := rest.HTTPClientFor(config)
	c.must(err)
	ctx, cancel := context.WithTimeout(c.ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, config.Host+fishPath+"/fish/nemo/console", nil)
	c.must(err)
	request.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"echo"}}
	response, err := client.Do(request)
	c.must(err)
	defer func() { _ = response.Body.Close() }()
	c.must(equal(response.StatusCode, "101"))
	c.must(errorOf(io.WriteString(response.Body.(io.Writer), line)))
	echoed, err := bufio.NewReader(response.Body).ReadString('\n')
	c.must(err)
	return echoed
}

func TestOnlyTheMetricsAPICanBeTakenOver(t *testing.T) {
	c := start(t, controlplanetest.Options{})
	e := c.startExtension()
	c.createExtensionService()
	c.refuses(c.register(e, "v2", "apps"), "serves this group itself")
	c.refuses(c.register(e, "v1", "metrics.k8s.io"), "only v1beta1 can be taken over")
	const pods = "/apis/metrics.k8s.io/v1beta1/pods"
	c.must(c.register(e, "v1beta1", "metrics.k8s.io"))
	c.awaitAvailability("v1beta1.metrics.k8s.io", "Passed")
	c.must(contains(c.raw(pods), "metrics-server"))
	c.must(c.apiServices().Delete(c.ctx, "v1beta1.metrics.k8s.io", metav1.DeleteOptions{}))
	c.eventually("the built-in one answers", func() error { return contains(c.raw(pods), "PodMetricsList") })
	c.must(contains(c.raw("/apis"), "metrics.k8s.io/v1beta1"))
}

func TestANamespaceWaitsOnlyForAnAPIServiceThatMayHaveObjectsInIt(t *testing.T) {
	c := start(t, controlplanetest.Options{Controllers: true})
	e := c.startExtension()
	c.createExtensionService()
	namespaces := c.client.CoreV1().Namespaces()
	awaitGone := func(name string) {
		c.eventually(name+" has gone", func() error { return notFound(namespaces.Get(c.ctx, name, metav1.GetOptions{})) })
	}
	c.must(c.register(e, "v1", "never.test"))
	c.must(c.register(e, "v1", "sea.test"))
	c.awaitAvailability("v1.never.test", "FailedDiscoveryCheck")
	c.awaitAvailability("v1.sea.test", "Passed")
	c.createConfigMap("owned", metav1.OwnerReference{APIVersion: "sea.test/v1", Kind: "Fish", Name: "nemo", UID: "1"})
	create(c, namespaces, &v1.Namespace{ObjectMeta: named("pond")})

	e.down.Store(true)
	c.must(namespaces.Delete(c.ctx, "pond", metav1.DeleteOptions{}))
	c.awaitAvailability("v1.sea.test", "FailedDiscoveryCheck")
	c.eventually("the namespace says what it waits for", func() error {
		return contains(c.raw("/api/v1/namespaces/pond"), "APIService v1.sea.test may have objects in it")
	})
	e.down.Store(false)
	awaitGone("pond")
	c.must(equal(e.deleted.Load(), "true"))
	c.must(errorOf(c.client.CoreV1().ConfigMaps("default").Get(c.ctx, "owned", metav1.GetOptions{})))
}
