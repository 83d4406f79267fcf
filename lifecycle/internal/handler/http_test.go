package handler

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strconv"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// aim returns an action that reaches the server, and the address to give as the pod's.
func aim(t *testing.T, server *httptest.Server, path string) (*v1.HTTPGetAction, string) {
	t.Cleanup(server.Close)
	address := netip.MustParseAddrPort(server.Listener.Addr().String())
	action := &v1.HTTPGetAction{Scheme: v1.URISchemeHTTP, Port: intstr.FromInt32(int32(address.Port())), Path: path}
	if server.TLS != nil {
		action.Scheme = v1.URISchemeHTTPS
	}
	return action, address.Addr().String()
}

func TestStatusDecidesAndErrorsHoldNoSecret(t *testing.T) {
	for code, ok := range map[int]bool{200: true, 204: true, 299: true, 400: false, 503: false} {
		action, ip := aim(t, httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "s3cret", code)
		})), "/stop?token=s3cret")
		err := HTTPProbe(t.Context(), action, ip, io.Discard)
		if (err == nil) != ok || err != nil && (!strings.HasSuffix(err.Error(), "/stop: status "+strconv.Itoa(code)) || strings.Contains(err.Error(), "s3cret")) {
			t.Errorf("status %d: error = %v", code, err)
		}
	}
}

func TestTheRequestIsTheOneDescribed(t *testing.T) {
	requests := make(chan *http.Request, 1)
	action, ip := aim(t, httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { requests <- r })), "/a%2Fb?x=1")
	action.Host = ip
	action.HTTPHeaders = []v1.HTTPHeader{{Name: "host", Value: "shop.test"}, {Name: "accept", Value: "a"}, {Name: "Accept", Value: "b"}}
	if err := HTTPProbe(t.Context(), action, "", io.Discard); err != nil {
		t.Fatal(err)
	}
	r := <-requests
	got := strings.Join(append([]string{r.Method, r.RequestURI, r.Host, r.UserAgent()}, r.Header["Accept"]...), " ")
	if want := "GET /a%2Fb?x=1 shop.test kube-probe/berth a b"; got != want {
		t.Errorf("request = %s, want %s", got, want)
	}
}

func TestRedirectsStayOnTheHost(t *testing.T) {
	for path, want := range map[string]string{"/here": "status 404", "/loop": "more than 10 redirects", "/away": "redirected"} {
		action, ip := aim(t, httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			// The same server under another name: following it would end in a 404.
			away := "http://localhost" + r.Host[strings.LastIndex(r.Host, ":"):] + "/missing"
			if to := map[string]string{"/here": "/missing", "/loop": "/loop", "/away": away}[r.URL.Path]; to != "" {
				http.Redirect(w, r, to, http.StatusFound)
			} else {
				http.NotFound(w, r)
			}
		})), path)
		if err := HTTPProbe(t.Context(), action, ip, io.Discard); err == nil || !strings.HasSuffix(err.Error(), want) {
			t.Errorf("%s: error = %v, want %q", path, err, want)
		}
		if err := HTTPHook(t.Context(), action, ip); (err == nil) != (path == "/away") {
			t.Errorf("%s: the hook's error = %v", path, err)
		}
	}
}

func TestTheContextCutsOffAHungHandler(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	action, ip := aim(t, httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	})), "/?token=s3cret")
	if err := HTTPProbe(ctx, action, ip, io.Discard); !errors.Is(err, context.Canceled) || strings.Contains(err.Error(), "s3cret") {
		t.Errorf("error = %v, want a cancellation without the query", err)
	}
}

func TestAMissingAddressOrPortIsExplained(t *testing.T) {
	action, ip := aim(t, httptest.NewServer(http.NotFoundHandler()), "/")
	if err := HTTPProbe(t.Context(), action, "", io.Discard); err == nil || !strings.Contains(err.Error(), "no address") {
		t.Errorf("without an address: %v", err)
	}
	action.Port = intstr.FromString("admin")
	if err := HTTPProbe(t.Context(), action, ip, io.Discard); err == nil || !strings.Contains(err.Error(), `no port named "admin"`) {
		t.Errorf("with an unknown port: %v", err)
	}
}

func TestAHookIsReadToItsEndAndAProbeIsNot(t *testing.T) {
	// A body that breaks off fails only the caller that reads that far.
	action, ip := aim(t, httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(1<<20+1))
		_, _ = w.Write(make([]byte, 1<<20))
	})), "/")
	if err := HTTPHook(t.Context(), action, ip); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("the hook ended with %v, before the body did", err)
	}
	if err := HTTPProbe(t.Context(), action, ip, io.Discard); err != nil {
		t.Errorf("the probe: %v", err)
	}
}
