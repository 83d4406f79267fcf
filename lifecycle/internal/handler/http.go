// Package handler performs the network actions of hooks and probes.
package handler

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/url"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	maxProbeBody = 10 << 10
	maxRedirects = 10
)

// ErrRedirected is a success that is worth a warning: the answer has a status from 300 to 399, and leads nowhere that Berth follows.
var ErrRedirected = errors.New("redirected")

// HTTPProbe succeeds on a status from 200 to 299, and passes on the start of the body. Its errors hold no header, query or body.
func HTTPProbe(ctx context.Context, action *v1.HTTPGetAction, podIP string, body io.Writer) error {
	return httpGet(ctx, action, podIP, body, maxProbeBody)
}

// HTTPHook is HTTPProbe for a hook. A handler may report while it works, so the hook ends only with the body, however long.
func HTTPHook(ctx context.Context, action *v1.HTTPGetAction, podIP string) error {
	if err := httpGet(ctx, action, podIP, io.Discard, math.MaxInt64); !errors.Is(err, ErrRedirected) {
		return err
	}
	return nil
}

func httpGet(ctx context.Context, action *v1.HTTPGetAction, podIP string, body io.Writer, maxBody int64) error {
	address, err := hostPort(action.Host, podIP, action.Port)
	if err != nil {
		return err
	}
	path := "/" + strings.TrimPrefix(action.Path, "/")
	target := &url.URL{Path: path}
	if parsed, err := url.Parse("//host" + path); err == nil {
		target = &url.URL{Path: parsed.Path, RawPath: parsed.RawPath, RawQuery: parsed.RawQuery}
	}
	target.Scheme = strings.ToLower(string(action.Scheme))
	target.Host = address
	request := (&http.Request{Method: http.MethodGet, URL: target, Header: headers(action)}).WithContext(ctx)
	request.Host = request.Header.Get("Host")
	client := http.Client{
		// As in Kubernetes, the certificate is not checked: it rarely names the pod's address. No proxy applies.
		Transport:     &http.Transport{DisableKeepAlives: true, DisableCompression: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}},
		CheckRedirect: stayOnHost,
	}
	response, err := client.Do(request)
	if urlErr, failed := errors.AsType[*url.Error](err); failed {
		return fmt.Errorf("GET %s%s: %w", address, target.Path, cause(urlErr.Err))
	}
	if err != nil {
		return fmt.Errorf("GET %s%s: %w", address, target.Path, err)
	}
	defer func() { _ = response.Body.Close() }()
	_, err = io.Copy(body, io.LimitReader(response.Body, maxBody))
	if response.StatusCode < http.StatusOK || response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("GET %s%s: status %d", address, target.Path, response.StatusCode)
	}
	if err != nil {
		return fmt.Errorf("reading the response: %w", err)
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		return ErrRedirected
	}
	return nil
}

func headers(action *v1.HTTPGetAction) http.Header {
	header := http.Header{}
	for _, given := range action.HTTPHeaders {
		header.Add(given.Name, given.Value)
	}
	// Servers filter probes from their logs by this prefix.
	for name, value := range map[string]string{"User-Agent": "kube-probe/berth", "Accept": "*/*"} {
		if _, given := header[name]; !given {
			header.Set(name, value)
		}
	}
	return header
}

// stayOnHost takes a redirect to another host as the answer, so a pod cannot send the agent elsewhere.
func stayOnHost(next *http.Request, earlier []*http.Request) error {
	if next.URL.Hostname() != earlier[0].URL.Hostname() {
		return http.ErrUseLastResponse
	}
	if len(earlier) >= maxRedirects {
		return fmt.Errorf("more than %d redirects", maxRedirects)
	}
	return nil
}

func hostPort(host, podIP string, port intstr.IntOrString) (string, error) {
	if port.Type == intstr.String {
		return "", fmt.Errorf("the container has no port named %q; add it to ports, or use a number", port.StrVal)
	}
	if host == "" {
		host = podIP
	}
	if host == "" {
		return "", errors.New("the pod has no address")
	}
	return net.JoinHostPort(host, port.String()), nil
}
