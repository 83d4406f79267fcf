package aggregator

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"time"

	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/transport"
	v1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"berth/controlplane/internal/apiserver/services"
)

const (
	// callTimeout bounds the control plane's own calls.
	callTimeout = 5 * time.Second
	// maxDocumentBytes bounds what is read of an answer to one.
	maxDocumentBytes = 16 << 20
	// ownUser is Kubernetes' name for whoever makes them.
	ownUser = "system:kube-aggregator"
)

// client calls one extension API server, with the front proxy's certificate.
type client struct {
	services  services.Dialer
	target    *v1.ServiceReference
	transport *http.Transport
}

func newClient(config Config, service *v1.APIService) *client {
	target := service.Spec.Service
	verification := &tls.Config{
		MinVersion:         tls.VersionTLS12,
		ServerName:         target.Name + "." + target.Namespace + ".svc",
		InsecureSkipVerify: service.Spec.InsecureSkipTLSVerify,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return config.Identity.client.Certificate()
		},
	}
	if len(service.Spec.CABundle) > 0 {
		// A bundle without a certificate trusts no server, and the check then says so.
		verification.RootCAs = x509.NewCertPool()
		verification.RootCAs.AppendCertsFromPEM(service.Spec.CABundle)
	}
	return &client{services: config.Services, target: target, transport: &http.Transport{
		DialContext:         config.Services.Dial(target.Namespace),
		TLSClientConfig:     verification,
		TLSHandshakeTimeout: callTimeout,
		DisableCompression:  true,
		MaxIdleConnsPerHost: 8,
		IdleConnTimeout:     90 * time.Second,
	}}
}

// RoundTrip sends a request to one of the Service's endpoints.
func (c *client) RoundTrip(request *http.Request) (*http.Response, error) {
	endpoint, err := c.services.ResolveEndpoint(c.target.Namespace, c.target.Name, *c.target.Port)
	if err != nil {
		return nil, err
	}
	request = request.Clone(request.Context())
	request.URL.Scheme, request.URL.Host = endpoint.Scheme, endpoint.Host
	request.Host = net.JoinHostPort(c.transport.TLSClientConfig.ServerName, strconv.Itoa(int(*c.target.Port)))
	return c.transport.RoundTrip(request) //nolint:wrapcheck // It only passes the call on.
}

// document is the body of an answer, with the tag by which the server knows it.
type document struct {
	body []byte
	tag  string
}

// get returns known if the server says that it has not changed.
func (c *client) get(ctx context.Context, path string, known document) (document, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, path, nil)
	if err != nil {
		return known, fmt.Errorf("asking for %s: %w", path, err)
	}
	transport.SetAuthProxyHeaders(request, ownUser, "", []string{user.SystemPrivilegedGroup}, nil)
	request.Header.Set("Accept", "application/json")
	if known.tag != "" {
		request.Header.Set("If-None-Match", known.tag)
	}
	response, err := c.RoundTrip(request)
	if err != nil {
		return known, fmt.Errorf("asking for %s: %w", path, err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode == http.StatusNotModified {
		return known, nil
	}
	if response.StatusCode != http.StatusOK {
		return known, fmt.Errorf("the answer for %s is %s", path, response.Status)
	}
	body, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxDocumentBytes))
	if err != nil {
		return known, fmt.Errorf("reading %s: %w", path, err)
	}
	return document{body: body, tag: response.Header.Get("Etag")}, nil
}
