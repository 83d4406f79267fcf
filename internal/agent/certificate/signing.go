package certificate

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509/pkix"
	"fmt"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/agent/apiclient"
	"berth/internal/backoff"
	"berth/internal/trust"
)

const (
	// usualApproval is ample for Kubernetes' own approver. After that, a person has to act.
	usualApproval = 5 * time.Second
	// approvalTimeout is the kubelet's.
	approvalTimeout = 15 * time.Minute
)

// signingRequest asks Kubernetes for a node's client certificate.
type signingRequest struct {
	node string
	// key is PEM.
	key []byte
	// replaces is the certificate that the node has so far, which sets this request apart from the last.
	replaces []byte
}

// obtain waits for the approval. A repeat finds the same request, so that whoever approves by hand sees only one.
func (r signingRequest) obtain(ctx context.Context, client *apiclient.Client, waiting func(request string)) (certificate []byte, pair tls.Certificate, err error) {
	encoded, public, err := encodeRequest(pkix.Name{CommonName: trust.NodeUserPrefix + r.node, Organization: []string{trust.NodeGroup}}, r.key)
	if err != nil {
		return nil, pair, err
	}
	name := fmt.Sprintf("node-csr-%.16x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q", r.node, public, r.replaces)))
	_, err = client.SigningRequests().Create(ctx, &certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			Request:    encoded,
			SignerName: certificatesv1.KubeAPIServerClientKubeletSignerName,
			Usages:     []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageClientAuth},
		},
	})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return nil, pair, fmt.Errorf("requesting a certificate: %w", err)
	}
	certificate, err = awaitCertificate(ctx, client, name, waiting)
	if err != nil {
		return nil, pair, err
	}
	pair, err = tls.X509KeyPair(certificate, r.key)
	if err != nil {
		return nil, pair, fmt.Errorf("pairing the certificate of the request %s with the node's key: %w", name, err)
	}
	if time.Now().After(pair.Leaf.NotAfter) {
		return nil, pair, fmt.Errorf("the certificate of the request %s has expired; check the clock, and run kubectl delete csr %[1]s", name)
	}
	return certificate, pair, nil
}

func awaitCertificate(ctx context.Context, client *apiclient.Client, name string, waiting func(request string)) ([]byte, error) {
	began, told := time.Now(), false
	for attempt := 1; time.Since(began) < approvalTimeout; attempt++ {
		request, err := client.SigningRequests().Get(ctx, name)
		if err != nil {
			return nil, fmt.Errorf("reading the request %s: %w", name, err)
		}
		for _, c := range request.Status.Conditions {
			if c.Status == v1.ConditionTrue && (c.Type == certificatesv1.CertificateDenied || c.Type == certificatesv1.CertificateFailed) {
				return nil, fmt.Errorf("the request for a certificate is %s (%q); to ask again, run kubectl delete csr %s", c.Type, c.Message, name)
			}
		}
		if len(request.Status.Certificate) > 0 {
			return request.Status.Certificate, nil
		}
		if !told && time.Since(began) >= usualApproval {
			told = true
			waiting(name)
		}
		if err := backoff.Wait(ctx, backoff.Policy{Start: 50 * time.Millisecond, Max: 5 * time.Second}.Delay(attempt)); err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("the request for a certificate has not been approved and signed; run kubectl certificate approve %s", name)
}
