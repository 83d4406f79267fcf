package nodeproxy

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"strings"

	"berth/internal/trust"
)

// Recall tells a node at which URLs the control plane now is.
func (a Agents) Recall(ctx context.Context, node string, urls []string) error {
	to, err := a.on(ctx, node, trust.RecallPath, "")
	if err != nil {
		return err
	}
	// Such a node cannot dial back.
	to.transport.DialContext = (&net.Dialer{Timeout: dialTimeout}).DialContext
	// A node that has lost its server cannot get a certificate for its port. The URLs are no secret, and the node verifies each.
	to.transport.TLSClientConfig = &tls.Config{
		InsecureSkipVerify:   true,
		MinVersion:           tls.VersionTLS12,
		GetClientCertificate: to.transport.TLSClientConfig.GetClientCertificate,
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, to.url.String(), nil)
	if err != nil {
		return fmt.Errorf("making the request: %w", err)
	}
	request.Header.Set(trust.ServersHeader, strings.Join(urls, ","))
	response, err := to.transport.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("calling the agent: %w", err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the agent answers %s", response.Status)
	}
	return nil
}
