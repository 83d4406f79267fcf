package nodeproxy

import (
	"context"
	"crypto/tls"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/proxy"
	"k8s.io/apiserver/pkg/registry/rest"
)

const (
	protocolHeader = "Sec-Websocket-Protocol"
	// bearerProtocol is how a browser sends its token with a WebSocket.
	bearerProtocol = "base64url.bearer.authorization.k8s.io."
)

// httpProxy is what the proxy subresources of nodes, pods and Services share.
type httpProxy struct{ agents Agents }

func (httpProxy) Destroy() {}

func (httpProxy) ConnectMethods() []string {
	return []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodHead, http.MethodOptions}
}

// backend is a port of a pod.
type backend struct {
	pod     *v1.Pod
	address netip.AddrPort
}

// toPod forwards to a backend. An empty scheme means HTTP.
func (p httpProxy) toPod(ctx context.Context, to backend, scheme, path string, responder rest.Responder) (http.Handler, error) {
	tunnel, err := p.agents.tunnelTo(ctx, to.pod, to.address)
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{
		DialContext:         tunnel.DialContext,
		DisableKeepAlives:   true,
		DisableCompression:  true,
		TLSHandshakeTimeout: dialTimeout,
		// As in Kubernetes, no CA is known for a pod. It gets no client certificate.
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true, MinVersion: tls.VersionTLS12},
	}
	location := &url.URL{Scheme: scheme, Host: to.address.String(), Path: path}
	return forward(proxy.NewUpgradeAwareHandler(location, transport, true, false, proxy.NewErrorResponder(responder))), nil
}

// forward serves one request, with its query and without the caller's credentials.
func forward(handler *proxy.UpgradeAwareHandler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The library would leave it out of an upgrade.
		handler.Location.RawQuery = r.URL.RawQuery
		r = r.Clone(r.Context())
		RemoveCredentials(r.Header)
		handler.ServeHTTP(w, r)
	})
}

// RemoveCredentials does not rely on the server's filters, which remove only what they have used.
func RemoveCredentials(header http.Header) {
	header.Del("Authorization")
	header.Del("Proxy-Authorization")
	for name := range header {
		if strings.HasPrefix(name, "Impersonate-") {
			delete(header, name)
		}
	}
	offered := strings.Split(strings.Join(header.Values(protocolHeader), ","), ",")
	isToken := func(protocol string) bool { return strings.HasPrefix(strings.TrimSpace(protocol), bearerProtocol) }
	if !slices.ContainsFunc(offered, isToken) {
		return
	}
	header.Del(protocolHeader)
	if others := slices.DeleteFunc(offered, isToken); len(others) > 0 {
		header.Set(protocolHeader, strings.Join(others, ","))
	}
}
