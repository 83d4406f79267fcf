package ingress

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"berth/internal/helper/names"
	"berth/internal/helper/routing"
)

// rig is a Server on loopback, with the agent's ends of its journals.
type rig struct {
	*testing.T
	server        *Server
	journals      map[names.View]*routing.Journal
	plain, secure string
	client        *http.Client
}

func newRig(t *testing.T, adjust ...func(*Server)) *rig {
	dir := t.TempDir()
	root, err := os.OpenRoot(dir)
	r := &rig{T: t, journals: map[names.View]*routing.Journal{}}
	r.must(err)
	r.server = NewServer(root)
	for _, change := range adjust {
		change(r.server)
	}
	for _, view := range names.Views() {
		r.journals[view] = &routing.Journal{Folder: dir, Name: routing.JournalName(view)}
		r.must(r.journals[view].Rewrite(nil))
	}
	r.plain, r.secure = r.open(routing.HTTPPort), r.open(routing.HTTPSPort)
	transport := &http.Transport{DisableCompression: true, ForceAttemptHTTP2: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	t.Cleanup(transport.CloseIdleConnections)
	r.client = &http.Client{Transport: transport, Timeout: time.Minute, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) open(number uint16) (address string) {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	r.must(err)
	p := r.server.serve(number, listener)
	r.server.ports[number] = p
	r.Cleanup(func() { _ = p.server.Close() })
	return listener.Addr().String()
}

// write also ends the time for which the server may go by what it has read before.
func (r *rig) write(view names.View, lines ...routing.Line) {
	r.must(r.journals[view].Append(lines))
	r.server.source.mu.Lock()
	defer r.server.source.mu.Unlock()
	r.server.source.readAt.Store(0)
}

func serviceLine(namespace, name string, endpoints ...string) routing.Line {
	port := routing.Port{Name: "http", Number: 80}
	for _, endpoint := range endpoints {
		port.Endpoints = append(port.Endpoints, netip.MustParseAddrPort(endpoint))
	}
	return routing.Line{Service: &routing.Service{Key: names.Key{Namespace: namespace, Name: name}, Ports: []routing.Port{port}}}
}

// ingressOf takes routes such as "a.test Prefix /x web".
func ingressOf(namespace, name string, routes ...string) *routing.Ingress {
	ingress := &routing.Ingress{Key: names.Key{Namespace: namespace, Name: name}}
	for _, text := range routes {
		parts := strings.Fields(text)
		route := routing.Route{Host: parts[0], Match: routing.Match(parts[1]), Path: parts[2], Service: parts[3], Port: "80"}
		if route.Match == routing.Regexp {
			route.Pattern = "(?is)^(?:" + route.Path + ")"
		}
		ingress.Routes = append(ingress.Routes, route)
	}
	return ingress
}

// backend speaks HTTP/1.1 and h2c.
func (r *rig) backend(handler http.HandlerFunc) (address string) {
	server := httptest.NewUnstartedServer(handler)
	server.Config.Protocols = &http.Protocols{}
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	r.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.Listener.Addr().String()
}

// site leads every path of a.test to a handler.
func (r *rig) site(options routing.Options, handler http.HandlerFunc) {
	ingress := ingressOf("default", "web", "a.test Prefix / web")
	ingress.Options = options
	r.write(names.Cluster, serviceLine("default", "web", r.backend(handler)), routing.Line{Ingress: ingress})
}

// request takes a URL with the name of a site, and headers as "Name: value".
func (r *rig) request(method, url string, body io.Reader, headers ...string) *http.Request {
	request, err := http.NewRequestWithContext(r.Context(), method, url, body)
	r.must(err)
	request.Host, request.URL.Host = request.URL.Host, r.plain
	if request.URL.Scheme == "https" {
		request.URL.Host = r.secure
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header[name] = append(request.Header[name], value)
	}
	return request
}

// answer is the status with, for a success the body, and for a redirection the location.
func (r *rig) answer(request *http.Request) string {
	r.Helper()
	response, err := r.client.Do(request)
	r.must(err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	r.must(err)
	if response.StatusCode != http.StatusOK {
		body = []byte(response.Header.Get("Location"))
	}
	return strings.TrimSpace(fmt.Sprint(response.StatusCode, " ", string(body)))
}

func (r *rig) expect(url, want string, headers ...string) {
	r.Helper()
	if got := r.answer(r.request(http.MethodGet, url, nil, headers...)); got != want {
		r.Errorf("%s %v: got %q, want %q", url, headers, got, want)
	}
}

// dial sends text as it is.
func (r *rig) dial(text string) net.Conn {
	conn, err := net.Dial("tcp", r.plain)
	r.must(err)
	r.Cleanup(func() { _ = conn.Close() })
	r.must(conn.SetDeadline(time.Now().Add(time.Minute)))
	_, err = io.WriteString(conn, text)
	r.must(err)
	return conn
}

func says(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
}

func echoTarget(w http.ResponseWriter, request *http.Request) {
	_, _ = io.WriteString(w, request.RequestURI)
}
