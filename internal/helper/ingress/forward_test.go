package ingress

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"berth/internal/helper/names"
	"berth/internal/helper/routing"
	"berth/internal/helper/shares"
)

// rawBackend answers each request of each connection with what reply returns. It closes the connection after a text that ends in "<close>".
func (r *rig) rawBackend(reply func(request *http.Request, nth int) string) (address string) {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	r.must(err)
	r.Cleanup(func() { _ = listener.Close() })
	serve := func(conn net.Conn) {
		defer func() { _ = conn.Close() }()
		for nth, reader := 1, bufio.NewReader(conn); ; nth++ {
			request, err := http.ReadRequest(reader)
			if err != nil {
				return
			}
			_, _ = io.Copy(io.Discard, request.Body)
			text, closes := strings.CutSuffix(reply(request, nth), "<close>")
			if _, err := io.WriteString(conn, text); err != nil || closes {
				return
			}
		}
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go serve(conn)
		}
	}()
	return listener.Addr().String()
}

func (r *rig) routeTo(endpoints ...string) {
	r.write(names.Cluster, serviceLine("default", "web", endpoints...), routing.Line{Ingress: ingressOf("default", "web", "a.test Prefix / web")})
}

const ok = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"

// closedPort is below those that the system hands out.
const closedPort = "127.0.0.1:1"

func TestARequestGoesOnToAnotherEndpointOnlyIfThatIsSafe(t *testing.T) {
	r := newRig(t)
	echo := r.backend(func(w http.ResponseWriter, request *http.Request) { _, _ = io.Copy(w, request.Body) })
	r.routeTo(closedPort, echo)
	// One of no known length takes the other way.
	for _, body := range []io.Reader{strings.NewReader("body"), strings.NewReader("body"), io.MultiReader(strings.NewReader("body")), io.MultiReader(strings.NewReader("body"))} {
		r.write(names.Cluster, serviceLine("default", "web", echo))
		r.expect("http://a.test/", "200")
		r.routeTo(echo, closedPort)
		if got := r.answer(r.request(http.MethodPost, "http://a.test/", body)); got != "200 body" {
			t.Errorf("got %q", got)
		}
	}
	var posts atomic.Int32
	hangsUp := r.rawBackend(func(request *http.Request, _ int) string {
		if request.Method == http.MethodPost {
			posts.Add(1)
		}
		return "<close>"
	})
	r.routeTo(hangsUp, echo)
	answers := map[string]int{}
	for _, method := range []string{http.MethodGet, http.MethodGet, http.MethodGet, http.MethodPost, http.MethodPost} {
		answers[method+" "+r.answer(r.request(method, "http://a.test/", nil))]++
	}
	if got := fmt.Sprint(answers, posts.Load()); got != "map[GET 200:3 POST 200:1 POST 502:1] 1" {
		t.Errorf("got %s", got)
	}

	r.routeTo(closedPort)
	r.expect("http://a.test/", "502")
	if failures := r.server.Failures(); len(failures) != 1 || !strings.Contains(failures[0].Message, closedPort+" refused") {
		t.Errorf("got %v", failures)
	}
}

func TestABodyOfEachSizeArrivesOnceAndWhole(t *testing.T) {
	r := newRig(t)
	var seen atomic.Int32
	r.routeTo(r.backend(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		seen.Add(1)
		if request.URL.Path == "/drops" {
			panic(http.ErrAbortHandler)
		}
		_, _ = fmt.Fprint(w, request.Header["Content-Length"], len(body))
	}))
	for _, scheme := range []string{"http", "https"} {
		for _, size := range []int{0, 1, maxDirectBodyBytes, maxDirectBodyBytes + 1} {
			seen.Store(0)
			post := func(path string) string {
				return r.answer(r.request(http.MethodPost, scheme+"://a.test"+path, strings.NewReader(strings.Repeat("x", size))))
			}
			// The second goes on the connection of the first.
			if got := fmt.Sprint(post("/"), ", ", post("/drops"), ", ", seen.Load()); got != fmt.Sprintf("200 [%d] %[1]d, 502, 2", size) {
				t.Errorf("%s, %d bytes: got %s", scheme, size, got)
			}
		}
	}
}

func TestEachFormOfAnswerArrivesAndNoneReachesTheNextClient(t *testing.T) {
	r := newRig(t)
	replies := map[string]string{
		"/ok":      ok,
		"/chunked": "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\no\r\n1\r\nk\r\n0\r\n\r\n",
		"/old":     "HTTP/1.0 200 OK\r\n\r\nok<close>",
		"/hints":   "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + ok,
		"/closes":  ok + "<close>",
		"/surplus": ok + "HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\npoison",
		"/empty":   "HTTP/1.1 204 No Content\r\n\r\n",
		"/garbage": "+PONG\r\n",
		"/switch":  "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n",
		"/huge":    "HTTP/1.1 200 OK\r\nA: " + strings.Repeat("a", 1<<20) + "\r\nContent-Length: 2\r\n\r\nok",
		"/cut":     "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\no\r\n<close>",
	}
	r.routeTo(r.rawBackend(func(request *http.Request, _ int) string { return replies[request.URL.Path] }))
	for _, scheme := range []string{"http", "https"} {
		for path, want := range map[string]string{
			"/chunked": "200 ok", "/old": "200 ok", "/hints": "200 ok", "/closes": "200 ok", "/surplus": "200 ok", "/empty": "204", "/garbage": "502", "/switch": "502", "/huge": "502",
		} {
			r.expect(scheme+"://a.test"+path, want)
			r.expect(scheme+"://a.test/ok", "200 ok")
			// An upgrade that the backend passes over takes the other way.
			r.expect("http://a.test"+path, want, "Connection: Upgrade", "Upgrade: other")
		}
		response, err := r.client.Do(r.request(http.MethodGet, scheme+"://a.test/cut", nil))
		if err == nil {
			_, err = io.ReadAll(response.Body)
			_ = response.Body.Close()
		}
		if err == nil {
			t.Errorf("%s: an answer that was cut short looks whole", scheme)
		}
	}
}

func TestAnAnswerKeepsItsHeadersAndTrailers(t *testing.T) {
	r := newRig(t)
	r.routeTo(r.rawBackend(func(request *http.Request, _ int) string {
		const head = "HTTP/1.1 200 OK\r\nDate: then\r\nSet-Cookie: a=1\r\nSet-Cookie: b=2\r\nConnection: Hop\r\nHop: 1\r\nKeep-Alive: 5\r\n"
		if request.Method == http.MethodHead {
			return head + "Content-Length: 6\r\n\r\n"
		}
		return head + "Trailer: Sum\r\nTransfer-Encoding: chunked\r\n\r\n6\r\n<html>\r\n0\r\nSum: 7\r\n\r\n"
	}))
	for _, scheme := range []string{"http", "https"} {
		for method, want := range map[string]string{
			http.MethodGet:  "map[Date:[then] Set-Cookie:[a=1 b=2]] <html> map[Sum:[7]]",
			http.MethodHead: "map[Content-Length:[6] Date:[then] Set-Cookie:[a=1 b=2]]  map[]",
		} {
			response, err := r.client.Do(r.request(method, scheme+"://a.test/", nil))
			r.must(err)
			body, err := io.ReadAll(response.Body)
			r.must(err)
			r.must(response.Body.Close())
			if got := fmt.Sprintf("%v %s %v", response.Header, body, response.Trailer); got != want {
				t.Errorf("%s %s: got %s, want %s", method, scheme, got, want)
			}
		}
	}
}

// echoLines answers each line of a body as it comes.
func echoLines(w http.ResponseWriter, request *http.Request) {
	control := http.NewResponseController(w)
	_ = control.EnableFullDuplex()
	_, _ = fmt.Fprintln(w, request.Proto)
	_ = control.Flush()
	for lines := bufio.NewScanner(request.Body); lines.Scan(); {
		_, _ = fmt.Fprintln(w, lines.Text())
		_ = control.Flush()
	}
	w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
}

func (r *rig) expectLine(reader *bufio.Reader, want string) {
	r.Helper()
	if got, err := reader.ReadString('\n'); strings.TrimSpace(got) != want {
		r.Fatalf("got %q and %v, want %q", got, err, want)
	}
}

func TestBodiesStreamBothWays(t *testing.T) {
	r := newRig(t)
	r.site(routing.Options{}, echoLines)
	for _, c := range []struct{ url, kind, protocol string }{
		{"http://a.test/", "text/plain", "HTTP/1.1"}, {"https://a.test/", "application/grpc-web", "HTTP/1.1"}, {"https://a.test/", "application/grpc+proto", "HTTP/2.0"},
	} {
		body, send := io.Pipe()
		response, err := r.client.Do(r.request(http.MethodPost, c.url, body, "Content-Type: "+c.kind))
		r.must(err)
		reader := bufio.NewReader(response.Body)
		r.expectLine(reader, c.protocol)
		for _, line := range []string{"one", "two"} {
			_, err := fmt.Fprintln(send, line)
			r.must(err)
			r.expectLine(reader, line)
		}
		r.must(send.Close())
		r.expectLine(reader, "")
		r.must(response.Body.Close())
		if got := response.Trailer.Get("Grpc-Status"); got != "0" {
			t.Errorf("%v: got the trailers %v", c, response.Trailer)
		}
	}
}

func TestAStreamOfEventsOutlastsTheStallTimeoutAndEndsWithItsClient(t *testing.T) {
	const timeout = 50 * time.Millisecond
	r := newRig(t, func(s *Server) { s.stallTimeout = timeout })
	ended := make(chan struct{})
	r.site(routing.Options{}, func(w http.ResponseWriter, request *http.Request) {
		for _, event := range []string{"one", "two"} {
			_, _ = fmt.Fprintln(w, event)
			_ = http.NewResponseController(w).Flush()
			// The pause is what is tested.
			time.Sleep(3 * timeout)
		}
		<-request.Context().Done()
		ended <- struct{}{}
	})
	for _, url := range []string{"http://a.test/", "https://a.test/"} {
		response, err := r.client.Do(r.request(http.MethodGet, url, nil))
		r.must(err)
		reader := bufio.NewReader(response.Body)
		r.expectLine(reader, "one")
		r.expectLine(reader, "two")
		r.must(response.Body.Close())
		<-ended
	}
}

func TestAWebSocketPassesAndAnUpgradeToHTTP2DoesNot(t *testing.T) {
	r := newRig(t)
	r.site(routing.Options{}, func(w http.ResponseWriter, request *http.Request) {
		if request.Header.Get("Upgrade") == "" {
			w.WriteHeader(http.StatusTeapot)
			return
		}
		conn, buffered, _ := http.NewResponseController(w).Hijack()
		defer func() { _ = conn.Close() }()
		_, _ = fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n", request.Header.Get("Upgrade"))
		_, _ = io.Copy(conn, buffered)
	})
	const format = "GET / HTTP/1.1\r\nHost: a.test\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n"
	conn := r.dial(fmt.Sprintf(format, "H2C"))
	r.expectLine(bufio.NewReader(conn), "HTTP/1.1 418 I'm a teapot")
	r.must(conn.Close())
	conn = r.dial(fmt.Sprintf(format, "websocket"))
	reader := bufio.NewReader(conn)
	response, err := http.ReadResponse(reader, nil)
	r.must(err)
	if response.StatusCode != http.StatusSwitchingProtocols {
		t.Fatal(response.Status)
	}

	// A helper that has been replaced keeps it, and ends only after it.
	drained := make(chan struct{})
	go func() {
		r.server.Drain(context.Background())
		close(drained)
	}()
	for !r.server.draining.Load() {
		_, _ = fmt.Fprintln(conn, "early")
		r.expectLine(reader, "early")
	}
	_, _ = fmt.Fprintln(conn, "late")
	r.expectLine(reader, "late")
	select {
	case <-drained:
		t.Fatal("the helper would have ended under an open connection")
	default:
	}
	r.must(conn.Close())
	<-drained
}

func TestSlowAndGreedyClientsAreCutOff(t *testing.T) {
	r := newRig(t, func(s *Server) { s.stallTimeout = 50 * time.Millisecond })
	aborted := make(chan struct{})
	r.site(routing.Options{}, func(w http.ResponseWriter, request *http.Request) {
		_, err := io.Copy(io.Discard, request.Body)
		for chunk := make([]byte, 1<<20); err == nil; {
			_, err = w.Write(chunk)
		}
		aborted <- struct{}{}
	})
	// Only the larger reaches the backend.
	for _, length := range []string{"9", "999999"} {
		r.expectLine(bufio.NewReader(r.dial("POST / HTTP/1.1\r\nHost: a.test\r\nContent-Length: "+length+"\r\n\r\nhalf")), "HTTP/1.1 408 Request Timeout")
	}
	<-aborted
	unwanted, err := io.ReadAll(r.dial("POST / HTTP/1.1\r\nHost: b.test\r\nContent-Length: 9\r\n\r\nhalf"))
	if err != nil || len(unwanted) > 0 && !strings.HasPrefix(string(unwanted), "HTTP/1.1 404") {
		t.Errorf("got %q and %v", unwanted, err)
	}
	r.dial("GET / HTTP/1.1\r\nHost: a.test\r\n\r\n")
	<-aborted
	response, err := r.client.Do(r.request(http.MethodGet, "https://a.test/", nil))
	r.must(err)
	<-aborted
	_ = response.Body.Close()
	r.expect("http://a.test/", "431", "Long: "+strings.Repeat("a", 2*maxHeaderBytes))

	r = newRig(t, func(s *Server) { s.connections = shares.New(8) })
	for range 2 {
		r.expectLine(bufio.NewReader(r.dial("GET / HTTP/1.1\r\nHost: a.test\r\n\r\n")), "HTTP/1.1 404 Not Found")
	}
	if _, err := r.dial("").Read(make([]byte, 1)); err != io.EOF {
		t.Errorf("a connection beyond the client's share got %v", err)
	}
}
