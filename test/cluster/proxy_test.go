package cluster

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	registryv1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/net/websocket"
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"

	"berth/test/framework/host"
)

const nginxConfig = `daemon off;
user root;
pid /tmp/nginx.pid;
error_log /dev/stderr;
events {}
http {
  access_log off;
  server {
    listen 8080;
    listen 8443 ssl;
    ssl_certificate /tls.pem;
    ssl_certificate_key /tls.pem;
    location / { return 200 '$scheme $request_method $request_uri [$http_impersonate_user$http_impersonate_other]'; }
    location /page { default_type text/html; return 200 '<a href="/next">'; }
    location /moved { absolute_redirect off; return 302 /page; }
    location /files { root /tmp; dav_methods PUT; create_full_put_path on; client_max_body_size 0; }
  }
}`

const webServices = `
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{name: http, port: 80, targetPort: plain}, {name: tls, port: 443, targetPort: 8443}, {name: echo, port: 90, targetPort: 9090}]
---
apiVersion: v1
kind: Service
metadata: {name: unnamed}
spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}
---
apiVersion: v1
kind: Service
metadata: {name: forged}
spec: {ports: [{port: 80}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: forged, labels: {kubernetes.io/service-name: forged}}
addressType: IPv4
ports: [{name: '', port: 6443}]
endpoints: [{addresses: [` + host.LANAddress + `], targetRef: {kind: Pod, namespace: default, name: web}}]
`

// webPod has nginx, and the workload for its WebSocket.
func webPod(h *host.Host, node string) *v1.Pod {
	certificate, key, err := cert.GenerateSelfSignedCertKey("web", nil, nil)
	h.Must(err)
	files := map[string][]byte{"/etc/nginx/nginx.conf": []byte(nginxConfig), "/tls.pem": append(certificate, key...), "/var/lib/nginx/": nil, "/var/log/nginx/": nil}
	image := h.Registry.PushImage("nginx:1", h.Registry.BuildFromPrograms(registryv1.Config{Cmd: []string{"nginx"}}, files, "nginx"))
	nginx := v1.Container{Name: "nginx", Image: image, Ports: []v1.ContainerPort{{Name: "plain", ContainerPort: 8080}}}
	pod := h.Pod("web", nginx, h.Container("echo", "run", "--port=9090"))
	pod.Labels = map[string]string{"app": "web"}
	pod.Spec.NodeName = node
	return pod
}

// impersonation has a header that the server uses, and one that it does not know.
func impersonation() http.Header {
	return http.Header{"Impersonate-User": {"someone"}, "Impersonate-Group": {"system:masters"}, "Impersonate-Other": {"more"}}
}

// ask returns the status, any Location, and the body of the answer to a request below /api/v1/.
func ask(h *host.Host, plane *host.ControlPlane, method, path, body string) string {
	h.T.Helper()
	transport, err := rest.TransportFor(plane.Config)
	h.Must(err)
	request, err := http.NewRequestWithContext(h.T.Context(), method, host.ControlPlaneURL+"/api/v1/"+path, strings.NewReader(body))
	h.Must(err)
	request.Header = impersonation()
	response, err := transport.RoundTrip(request)
	h.Must(err)
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	h.Must(err)
	return fmt.Sprintf("%d %s%s", response.StatusCode, response.Header.Get("Location"), answer)
}

func checkWebSocket(h *host.Host, plane *host.ControlPlane, path string) {
	config, err := websocket.NewConfig(strings.Replace(host.ControlPlaneURL, "https", "wss", 1)+"/api/v1/"+path+"/echo?topic=1", host.ControlPlaneURL)
	h.Must(err)
	config.TlsConfig, err = rest.TLSConfigFor(plane.Config)
	h.Must(err)
	config.TlsConfig.NextProtos = nil
	token := base64.RawURLEncoding.EncodeToString([]byte(plane.Kubectl("create", "token", "default")))
	// A browser sends its token so.
	config.Protocol = []string{"base64url.bearer.authorization.k8s.io." + token, "chat"}
	config.Header = impersonation()
	conn, err := config.DialContext(h.T.Context())
	h.Must(err)
	defer func() { _ = conn.Close() }()
	lines := bufio.NewReader(conn)
	greeting, err := lines.ReadString('\n')
	h.Must(err)
	h.Contains(greeting, "/echo?topic=1", "[chat]")
	h.Lacks(greeting, token, "Impersonate")
	_, err = io.WriteString(conn, "ping\n")
	h.Must(err)
	echo, err := lines.ReadString('\n')
	h.Must(err)
	host.Equal(h, "the echo", echo, "ping\n")
}

func TestTheServerProxiesToPodsThatItHasNoRouteTo(t *testing.T) {
	t.Parallel()
	for _, runtime := range []string{host.Containerd, host.Docker} {
		t.Run(runtime, func(t *testing.T) {
			host.On(t, "", func(h *host.Host) { checkProxies(h, h.AddNode("a", runtime)) })
		})
	}
}

func checkProxies(h *host.Host, node *host.Node) {
	const pods, services = "namespaces/default/pods/", "namespaces/default/services/"
	plane := h.StartControlPlane()
	node.Join(plane)
	plane.KubectlWith(webServices, "apply", "-f", "-")
	plane.KubectlWith(host.JSON(h, webPod(h, node.Name)), "apply", "-f", "-")
	ip := h.PodsOf(plane.Client).Await("web", host.IsReady).Status.PodIP
	for _, path := range []string{"web:http/proxy/", "unnamed/proxy/", "web:echo/proxy/name"} {
		h.Eventually(func() error { return host.Missing("<"+ask(h, plane, http.MethodGet, services+path, ""), "<200 ") })
	}
	if _, err := h.Try("ip", "route", "get", ip); err == nil {
		h.T.Fatal("the control plane has a route to the pod")
	}

	for path, want := range map[string]string{
		pods + "web/proxy/a/b/?c=d":       "200 http GET /a/b/?c=d []",
		pods + "web:8080/proxy/":          "200 http GET / []",
		pods + "web:plain/proxy/":         "200 http GET / []",
		pods + "https:web:8443/proxy/":    "200 https GET / []",
		pods + "web/proxy?c=d":            "301 /api/v1/" + pods + "web/proxy/?c=d",
		pods + "web/proxy/page":           `200 <a href="/api/v1/` + pods + `web/proxy/next">`,
		pods + "web:81/proxy/":            "connection refused",
		pods + "web:65536/proxy/":         "neither a port number",
		pods + "ftp:web:21/proxy/":        "invalid pod request",
		services + "unnamed/proxy/":       "200 http GET / []",
		services + "web:80/proxy/":        "200 http GET / []",
		services + "https:web:tls/proxy/": "200 https GET / []",
		services + "web:http/proxy/moved": "302 /api/v1/" + services + "web:http/proxy/page",
		services + "absent/proxy/":        "not found",
		services + "https:forged:/proxy/": "follows only an endpoint",
	} {
		if got := ask(h, plane, http.MethodGet, path, ""); !strings.Contains(got, want) {
			h.T.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
	for _, proxy := range []string{pods + "web/proxy/", services + "web:http/proxy/"} {
		for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodOptions} {
			host.Equal(h, proxy, ask(h, plane, method, proxy, ""), "200 http "+method+" / []")
		}
		host.Equal(h, proxy, ask(h, plane, http.MethodHead, proxy, ""), "200 ")
	}
	host.Equal(h, "HEAD for a node", ask(h, plane, http.MethodHead, "nodes/a/proxy/runningpods/", ""), "200 ")
	upload := strings.Repeat("0123456789", 500_000)
	h.Contains(ask(h, plane, http.MethodPut, pods+"web/proxy/files/large", upload), "201 ")
	host.Equal(h, "a large file came back", ask(h, plane, http.MethodGet, pods+"web/proxy/files/large", "") == "200 "+upload, true)
	plane.Kubectl("create", "clusterrolebinding", "browser", "--clusterrole=cluster-admin", "--serviceaccount=default:default")
	checkWebSocket(h, plane, pods+"web:9090/proxy")
	checkWebSocket(h, plane, services+"web:echo/proxy")

	// The agent goes by the pod's real address, whatever a user writes in the status. It is kept from correcting that.
	node.Shell(`nft add table inet test; nft add chain inet test out '{ type filter hook output priority 0; }'; nft add rule inet test out tcp dport 6443 drop`)
	forged := fmt.Sprintf(`{"status":{"podIP":%q,"podIPs":[{"ip":%[1]q}]}}`, host.LANAddress)
	plane.Kubectl("patch", "pod/web", "--subresource=status", "--type=merge", "-p", forged)
	for _, path := range []string{pods + "https:web:6443/proxy/", services + "https:forged:/proxy/"} {
		h.Contains(ask(h, plane, http.MethodGet, path, ""), "is not an address of pod web")
	}
}
