package apps

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	registryv1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/net/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"

	"berth/test/framework/host"
	"berth/test/framework/pebble"
	"berth/test/framework/visitor"
)

// nginxConfig tells what it has been told about a request, and stores and serves files.
const nginxConfig = `daemon off; user root root; pid /tmp/pid; error_log stderr; events {}
http {
	access_log off; client_max_body_size 0;
	client_body_temp_path /tmp/body; proxy_temp_path /tmp/p; fastcgi_temp_path /tmp/f; uwsgi_temp_path /tmp/u; scgi_temp_path /tmp/s;
	server {
		listen 8080;
		location / { return 200 "$host $http_x_forwarded_for $http_x_real_ip $http_x_forwarded_proto"; }
		location /files/ { root /tmp; dav_methods PUT; create_full_put_path on; }
	}
}`

func nginxApp(h *host.Host) string {
	files := map[string][]byte{"/nginx.conf": []byte(nginxConfig)}
	image := h.Registry.PushImage("nginx:1", h.Registry.BuildFromPrograms(registryv1.Config{Entrypoint: []string{"nginx", "-e", "stderr", "-c"}}, files, "nginx"))
	return workload("Deployment", "web", pod("web", image, "/nginx.conf", ", readinessProbe: {tcpSocket: {port: 8080}}", ""), "") + service("web", 80, "")
}

func grpcApp(h *host.Host) string {
	image := h.Registry.Push("grpchealth:1", registryv1.Config{Entrypoint: []string{"/grpchealth"}}, map[string][]byte{"/grpchealth": []byte(h.Read(host.Program("grpchealth")))})
	return workload("Deployment", "grpc", pod("grpc", image, "", ", readinessProbe: {tcpSocket: {port: 9091}}", ""), "") +
		strings.Replace(service("grpc", 80, ""), "8080", "9091, appProtocol: kubernetes.io/h2c", 1)
}

func awaitAnswer(h *host.Host, get func(string) (string, error), url string, parts ...string) {
	h.T.Helper()
	h.Eventually(func() error {
		answer, err := get(url)
		return host.Missing(fmt.Sprint(answer, err), parts...)
	})
}

func expectAnswer(h *host.Host, get func(string) (string, error), url string, parts ...string) {
	h.T.Helper()
	answer, err := get(url)
	h.Contains(fmt.Sprint(answer, err), parts...)
}

const ingressLeftovers = "nft list tables; ip route show table local; ss -Hltn; cat /run/berth/helper-*/*routes* 2>/dev/null || true"

func awaitNoListener(h *host.Host) {
	h.T.Helper()
	h.Eventually(func() error { return host.Missing("<"+h.Shell("ss -Hltn src 169.254.53.80")+">", "<>") })
}

func TestAnIngressServesRealPrograms(t *testing.T) {
	host.On(t, host.Docker, func(h *host.Host) {
		outside := visitor.Visitor{From: h.Outside().InNetwork, Address: host.NodeIP, Roots: x509.NewCertPool()}
		const withTLS = ", tls: [{secretName: sites}]"
		save(h, "app.yaml", nginxApp(h)+grpcApp(h)+visitor.Ingress("web", "*.web.test", "web", "", withTLS)+
			visitor.Ingress("grpc", "grpc.test", "grpc", "", withTLS)+
			visitor.Ingress("private", "private.test", "web", ", annotations: {nginx.ingress.kubernetes.io/whitelist-source-range: "+host.NodeIP+"}", ""))
		save(h, "tls.yaml", visitor.TLSSecret(t, outside.Roots, "sites", "*.web.test", "grpc.test"))
		h.Contains(berth(h, "validate --strict "+host.ManifestDir), "2 workloads")
		agent := h.StartAgent("--ingress-trusted-proxies=127.0.0.0/8")
		settle(h)

		expectAnswer(h, outside.Get, "http://a.web.test/path?query", "308", "https://a.web.test/path?query")
		expectAnswer(h, outside.Get, "http://other.test", "404")
		expectAnswer(h, outside.Get, "http://private.test", "403")
		expectAnswer(h, visitor.Visitor{From: h.InNetwork, Address: host.NodeIP}.Get, "http://private.test", "private.test "+host.NodeIP)
		h.Contains(h.Run("curl", "--silent", "-H", "Host: private.test", "-H", "X-Forwarded-For: "+host.NodeIP, "http://127.0.0.1"), "private.test "+host.NodeIP)
		send := func(method, url string, body []byte) []byte {
			request, err := http.NewRequestWithContext(t.Context(), method, url, bytes.NewReader(body))
			h.Must(err)
			request.Header = http.Header{"X-Forwarded-For": {"203.0.113.9"}, "X-Real-Ip": {"203.0.113.9"}, "X-Forwarded-Proto": {"ftp"}}
			response, err := outside.Browser().Do(request)
			h.Must(err)
			answer, err := io.ReadAll(response.Body)
			h.Must(errors.Join(err, response.Body.Close()))
			return answer
		}
		host.Equal(h, "what nginx is told", string(send(http.MethodGet, "https://a.web.test", nil)), "a.web.test "+host.OutsideIP+" "+host.OutsideIP+" https")
		large := make([]byte, 64<<20)
		_, _ = rand.Read(large)
		send(http.MethodPut, "https://a.web.test/files/large", large)
		host.Equal(h, "whether a large file comes back", bytes.Equal(send(http.MethodGet, "https://a.web.test/files/large", nil), large), true)

		conn, err := grpc.NewClient("passthrough:///grpc.test:443", grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{RootCAs: outside.Roots})),
			grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) { return outside.Dial(ctx, "tcp", address) }))
		h.Must(err)
		health, err := healthv1.NewHealthClient(conn).Check(t.Context(), &healthv1.HealthCheckRequest{})
		h.Must(err)
		host.Equal(h, "the answer by gRPC", health.GetStatus(), healthv1.HealthCheckResponse_NOT_SERVING)
		_, err = healthv1.NewHealthClient(conn).List(t.Context(), &healthv1.HealthListRequest{})
		h.Contains(fmt.Sprint(err), "Unimplemented", "method List not implemented")
		h.Must(conn.Close())

		h.Contains(berth(h, "describe ingress/web"), "It serves 1 route", "sites, for *.web.test, grpc.test, expires ", "*.web.test  /     Prefix  web:80   10.56.")
		h.Contains(berth(h, "doctor"), "serves Ingresses")
		h.Lacks(h.Status("/workloads")+berth(h, "get -o json ingress")+agent.Output(), "PRIVATE KEY", "LS0tLS1CRUdJTi")

		// Nothing but the Secret changes.
		outside.Roots = x509.NewCertPool()
		save(h, "tls.yaml", visitor.TLSSecret(t, outside.Roots, "sites", "*.web.test", "grpc.test"))
		settle(h)
		expectAnswer(h, outside.Get, "https://b.web.test", "b.web.test "+host.OutsideIP)

		save(h, "more.yaml", visitor.Ingress("sso", "sso.test", "web", ", annotations: {nginx.ingress.kubernetes.io/auth-url: 'https://login.test'}", "")+
			visitor.Ingress("other", "other.test", "web", "", ", ingressClassName: traefik")+visitor.Ingress("astray", "astray.test", "wbe", "", "")+
			visitor.Ingress("thief", "a.web.test", "web", ", namespace: elsewhere", ""))
		h.Contains(berthFails(h, "validate --strict "+host.ManifestDir), "auth-url may protect the site", "the class is not Berth's", "the Service wbe does not exist")
		h.Contains(berthFails(h, "wait"), "Ingress default/sso", "answers 503")
		awaitOutput(h, "get -A ingress", "It is of another class", "The Service wbe does not exist", "is served by an Ingress of another namespace")
		awaitAnswer(h, outside.Get, "http://sso.test", "503")
		expectAnswer(h, outside.Get, "http://other.test", "404")
		expectAnswer(h, outside.Get, "https://a.web.test", "a.web.test "+host.OutsideIP)
	})
}

func TestAnIngressHasPortsOnlyWhileItExistsAndNoProgramWantsThem(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		outside := visitor.Visitor{From: h.Outside().InNetwork, Address: host.NodeIP}
		local := visitor.Visitor{From: h.InNetwork, Address: "127.0.0.1"}
		expectNothingLeft := func() {
			t.Helper()
			h.Lacks(h.Shell(ingressLeftovers), "berth-ingress", "169.254.53.80", "web.test")
			expectAnswer(h, outside.Get, "http://web.test", "connection refused")
		}
		save(h, "app.yaml", workload("Deployment", "web", pod("web", shellImage(h), serves("served"), "", ""), "")+service("web", 80, ""))
		agent := h.StartAgent()
		settle(h)
		expectNothingLeft()

		stop := h.Listen("tcp4", ":80")
		ingress := visitor.Ingress("web", "web.test", "web", "", "")
		save(h, "ingress.yaml", ingress)
		awaitOutput(h, "describe ingress/web", "port 80 is held by", host.Holder())
		for _, from := range []visitor.Visitor{outside, local} {
			expectAnswer(h, from.Get, "http://web.test", host.MachineAnswer)
		}
		stop()
		awaitOutput(h, "describe ingress/web", "It serves 1 route")
		for _, from := range []visitor.Visitor{outside, local} {
			awaitAnswer(h, from.Get, "http://web.test", "served")
		}

		h.Contains(inPod(h, "deploy/web", "busybox wget -q -O - --header 'Host: web.test' http://"+host.NodeIP), "served")

		agent.Crash(func() {
			// A program that starts later gets the port too, with no agent to see it.
			stop = h.Listen("tcp4", ":80")
			expectAnswer(h, outside.Get, "http://web.test", host.MachineAnswer)
			stop()
			expectAnswer(h, outside.Get, "http://web.test", "served")
		})
		settle(h)
		h.Run("nft", "flush", "ruleset")
		awaitAnswer(h, outside.Get, "http://web.test", "served")
		// A client's first packet is dropped while no helper listens, so it is not refused.
		for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
			answered := make(chan string, 1)
			agent.Crash(func() {
				h.Must(syscall.Kill(h.AwaitHelper(0), signal))
				awaitNoListener(h)
				go func() { answered <- fmt.Sprint(outside.Get("http://web.test")) }()
				h.Eventually(func() error { return host.Missing(h.Shell("ip netns exec outside ss -Htn"), "SYN-SENT") })
			})
			h.Contains(<-answered, "served")
		}

		save(h, "hostport.yaml", barePod(pod("own", shellImage(h), serves("host port"), ", ports: [{containerPort: 8080, hostPort: 80}]", "")))
		awaitAnswer(h, outside.Get, "http://web.test", "host port")
		remove(h, "hostport.yaml")
		awaitAnswer(h, outside.Get, "http://web.test", "served")

		agent.Crash(func() { remove(h, "ingress.yaml") })
		awaitNoListener(h)
		expectNothingLeft()

		save(h, "ingress.yaml", ingress)
		settle(h)
		expectAnswer(h, outside.Get, "http://web.test", "served")
		agent.Stop(syscall.SIGTERM)
		h.Run(host.Program("berth-agent"), append([]string{"reset"}, h.AgentFlags()...)...)
		expectNothingLeft()
	})
}

// serveEchoOutside answers WebSockets on port 8080 of the other machine.
func serveEchoOutside(h *host.Host, outside host.Outside) {
	var listener net.Listener
	h.Must(outside.InNetwork(func() (err error) {
		listener, err = net.Listen("tcp4", ":8080")
		return err
	}))
	h.T.Cleanup(func() { _ = listener.Close() })
	go func() {
		_ = http.Serve(listener, websocket.Handler(func(conn *websocket.Conn) { _, _ = io.Copy(conn, conn) }))
	}()
}

func TestAWebSocketOutlastsAnUpgradeAndAPasswordKeepsOthersOut(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		machine := h.Outside()
		serveEchoOutside(h, machine)
		outside := visitor.Visitor{From: machine.InNetwork, Address: host.NodeIP, Roots: x509.NewCertPool()}
		// The password is swordfish.
		save(h, "app.yaml", `
{apiVersion: v1, kind: Service, metadata: {name: chat}, spec: {ports: [{port: 80}]}}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: chat, labels: {kubernetes.io/service-name: chat}},
 addressType: IPv4, ports: [{name: "", port: 8080}], endpoints: [{addresses: [`+host.OutsideIP+`]}]}
---
{apiVersion: v1, kind: Secret, metadata: {name: users}, stringData: {auth: "ann:$apr1$saltsalt$zTu3y4x6n0gRzLHaDCjm41"}}
`+visitor.TLSSecret(t, outside.Roots, "chat", "chat.test")+visitor.Ingress("chat", "chat.test", "chat",
			", annotations: {nginx.ingress.kubernetes.io/auth-type: basic, nginx.ingress.kubernetes.io/auth-secret: users}", ", tls: [{secretName: chat}]"))
		h.InstallRelease()
		agent := h.StartAgent()
		settle(h)
		expectAnswer(h, outside.Get, "https://ann:guess@chat.test", "401")

		config, err := websocket.NewConfig("wss://chat.test/", "https://chat.test")
		h.Must(err)
		(&http.Request{Header: config.Header}).SetBasicAuth("ann", "swordfish")
		raw, err := outside.Dial(t.Context(), "tcp", ":443")
		h.Must(errors.Join(err, raw.SetDeadline(time.Now().Add(time.Minute))))
		conn, err := websocket.NewClient(config, tls.Client(raw, &tls.Config{ServerName: "chat.test", RootCAs: outside.Roots}))
		h.Must(err)
		echo := func(text string) {
			t.Helper()
			var answer string
			h.Must(errors.Join(websocket.Message.Send(conn, text), websocket.Message.Receive(conn, &answer)))
			host.Equal(h, "the echo", answer, text)
		}
		old := h.AwaitHelper(0)
		h.InstallRelease()
		agent.Crash(func() { echo("without the agent") })
		h.AwaitHelper(old)
		expectAnswer(h, outside.Get, "https://chat.test", "401")
		echo("after the upgrade")

		h.Must(conn.Close())
		h.Eventually(func() error {
			if syscall.Kill(old, 0) == nil {
				return errors.New("the old helper stays without a client")
			}
			return nil
		})
	})
}

func TestACertificateComesByACMEAndIsRenewedOrTheIngressSaysWhyNot(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		server := pebble.Start(h, 15*time.Second)
		outside := visitor.Visitor{From: h.Outside().InNetwork, Address: host.NodeIP, Roots: server.Roots}
		server.Resolve("web.test", host.NodeIP)
		server.Resolve("elsewhere.test", host.OutsideIP)
		const acme = `, annotations: {kubernetes.io/tls-acme: "true"}`
		save(h, "app.yaml", workload("Deployment", "web", pod("web", shellImage(h), serves("served"), "", ""), "")+service("web", 80, "")+
			visitor.Ingress("web", "web.test", "web", acme, "")+visitor.Ingress("elsewhere", "elsewhere.test", "web", acme, ""))
		h.StartAgent(pebble.Flag)

		var first *x509.Certificate
		h.Eventually(func() (err error) {
			first, err = outside.Certificate("web.test")
			return err
		})
		awaitOutput(h, "describe ingress/elsewhere", "No new certificate for the Secret elsewhere-tls", "each name must lead to port 80 of a node")
		h.Eventually(func() error {
			now, err := outside.Certificate("web.test")
			if err == nil && !now.NotAfter.After(first.NotAfter) {
				err = errors.New("the certificate has not been renewed")
			}
			return err
		})
		h.Contains(berth(h, "describe ingress/web"), "web-tls, for web.test", "renewed by ACME")
	})
}
