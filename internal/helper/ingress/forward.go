package ingress

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"

	"berth/internal/helper/routing"
)

// maxAttempts is how many endpoints one request may try.
const maxAttempts = 3

// exchange is one request on its way to a backend and back.
type exchange struct {
	upstream *upstream
	route    *route
	backend  *backend
	from     client
	protocol routing.Protocol
	// body is nil for a request that has none.
	body *requestBody
}

func (s *Server) forward(w http.ResponseWriter, request *http.Request, r *route, from client) {
	b := s.source.backendOf(r)
	if b == nil || len(b.endpoints) == 0 {
		http.Error(w, "The Ingress's Service has no ready endpoint.", http.StatusServiceUnavailable)
		return
	}
	e := &exchange{upstream: s.upstream, route: r, backend: b, from: from, protocol: protocolOf(request, r, b)}
	if request.ContentLength != 0 {
		e.body = newRequestBody(w, request, r.site.MaxBodyBytes, s.stallTimeout)
		defer e.body.detach()
	}
	// The server would otherwise guess one where the backend has sent none.
	w.Header()["Content-Type"] = nil
	if e.canGoDirectly(request) {
		e.forwardDirectly(newResponse(w, s.stallTimeout), request)
		return
	}
	proxy := httputil.ReverseProxy{Rewrite: e.rewrite, Transport: e, ErrorHandler: e.fail, BufferPool: s.upstream.buffers, ErrorLog: s.upstream.silence}
	proxy.ServeHTTP(newResponse(w, s.stallTimeout), request)
}

func isGRPC(request *http.Request) bool {
	kind, _, _ := strings.Cut(request.Header.Get("Content-Type"), "+")
	return request.ProtoMajor == 2 && kind == "application/grpc"
}

func protocolOf(request *http.Request, r *route, b *backend) routing.Protocol {
	switch {
	case r.site.Protocol != routing.HTTP:
		return r.site.Protocol
	case b.Protocol == routing.HTTP && isGRPC(request):
		return routing.H2C
	}
	return b.Protocol
}

func (e *exchange) rewrite(proxied *httputil.ProxyRequest) {
	in, out := proxied.In, proxied.Out
	// The library drops what it cannot parse, which is for the backend to judge.
	out.URL.RawQuery = in.URL.RawQuery
	out.URL.Scheme = "http"
	if e.protocol == routing.HTTPS {
		out.URL.Scheme = "https"
	}
	e.route.rewritePath(out.URL)
	// After that upgrade, the client's further requests would pass no route's checks.
	if strings.Contains(strings.ToLower(out.Header.Get("Upgrade")), "h2") {
		out.Header.Del("Upgrade")
		out.Header.Del("Connection")
	}
	e.from.describeIn(out.Header, in.Host)
	if e.body != nil {
		out.Body = e.body
	}
}

func (r *route) rewritePath(target *url.URL) {
	if r.site.Rewrite == "" || r.pattern == nil {
		return
	}
	path := cleaned(target.Path)
	groups := r.pattern.FindStringSubmatchIndex(path)
	rewritten := string(r.pattern.ExpandString(nil, r.site.Rewrite, path, groups))
	// A group may begin in the middle of a segment, and so make a .. of what was none.
	if strings.Contains(rewritten+"/", "/../") {
		rewritten = string(r.pattern.ExpandString(nil, r.site.Rewrite, "", nil))
	}
	target.Path, target.RawPath = "/"+strings.TrimPrefix(rewritten, "/"), ""
}

// RoundTrip is for httputil.ReverseProxy.
func (e *exchange) RoundTrip(request *http.Request) (*http.Response, error) {
	return e.tryEndpoints(request.Context(), e.body == nil && isSafe(request.Method), func(to *endpoint) (*http.Response, error) {
		// The transport may still be reading the copy that has failed.
		attempt, target := *request, *request.URL
		attempt.URL, target.Host = &target, to.address
		return e.upstream.roundTrip(&attempt, e.protocol)
	})
}

// tryEndpoints goes on to another endpoint if the request has not left, or if it may be repeated.
func (e *exchange) tryEndpoints(ctx context.Context, repeatable bool, try func(*endpoint) (*http.Response, error)) (*http.Response, error) {
	tried := make([]*endpoint, 0, maxAttempts)
	for {
		to := e.backend.pick(tried)
		answer, err := try(to)
		if err == nil {
			e.backend.noteSuccess(to)
			return answer, nil
		}
		if ctx.Err() != nil || e.body.failure() != nil {
			return nil, err
		}
		failed, _ := errors.AsType[*net.OpError](err)
		unsent := failed != nil && failed.Op == "dial"
		if unsent {
			to.eject()
		}
		tried = append(tried, to)
		if len(tried) >= min(maxAttempts, len(e.backend.endpoints)) || !unsent && !repeatable {
			e.backend.failure.Store(new(describeFailure(to, failed)))
			return nil, err
		}
	}
}

func isSafe(method string) bool {
	return method == http.MethodGet || method == http.MethodHead || method == http.MethodOptions
}

// describeFailure quotes nothing that a client or a backend has sent.
func describeFailure(to *endpoint, failed *net.OpError) string {
	switch {
	case failed == nil || failed.Op != "dial":
		return to.address + " gave no valid answer; check which protocol it speaks"
	case failed.Timeout():
		return to.address + " did not take the connection; check its node, and any NetworkPolicy"
	}
	return to.address + " refused the connection or has no route; check the Service's targetPort"
}

func (e *exchange) fail(w http.ResponseWriter, _ *http.Request, err error) {
	failure := e.body.failure()
	switch _, tooLarge := errors.AsType[*http.MaxBytesError](failure); {
	case tooLarge:
		refuseBody(w)
	case errors.Is(failure, os.ErrDeadlineExceeded):
		http.Error(w, "The request's body has stalled.", http.StatusRequestTimeout)
	case failure != nil:
		http.Error(w, "The request's body is broken.", http.StatusBadRequest)
	case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, context.DeadlineExceeded):
		http.Error(w, "The Ingress's backend does not answer.", http.StatusGatewayTimeout)
	default:
		http.Error(w, "The Ingress's backend has failed.", http.StatusBadGateway)
	}
}
