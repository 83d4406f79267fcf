package admin

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"berth/controlplane/internal/bootstrap/pki"
)

const peerTimeout = 10 * time.Second

// Peers calls the cluster's other servers, as their administrator.
type Peers struct{ Keys *pki.Keyring }

// SendRotations gives them to the server at a URL.
func (p Peers) SendRotations(ctx context.Context, url string, rotations pki.Rotations) error {
	authority := p.Keys.Keys().Authority
	certificate := authority.Renewing(func() pki.Identity { return p.Keys.Admin(time.Hour) })
	transport := &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{
		MinVersion:           tls.VersionTLS12,
		RootCAs:              authority.Pool(),
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return certificate.Certificate() },
		VerifyConnection:     pki.VerifyServer,
	}}
	core, err := corev1.NewForConfig(&rest.Config{Host: url, Transport: transport, Timeout: peerTimeout})
	if err != nil {
		return fmt.Errorf("making a client: %w", err)
	}
	body, err := json.Marshal(rotations)
	if err != nil {
		return fmt.Errorf("encoding the keys: %w", err)
	}
	return core.RESTClient().Put().AbsPath(keysPath).Body(body).Do(ctx).Error() //nolint:wrapcheck // The caller names the server.
}
