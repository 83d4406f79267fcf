package authn

import (
	"context"
	"crypto/x509"
	"fmt"
	"net/http"
	"slices"
	"time"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"

	"berth/controlplane/internal/bootstrap/join"
	"berth/controlplane/internal/bootstrap/pki"
	"berth/internal/trust"
)

// clientCertificates authenticates a caller by a certificate of the cluster's CA.
// Unlike the library's, it checks a connection's signatures once, and lets a node renew a certificate that has expired.
type clientCertificates struct {
	ca   *x509.CertPool
	keys *pki.Keyring
}

func (c clientCertificates) AuthenticateRequest(r *http.Request) (*authenticator.Response, bool, error) {
	if r.TLS == nil || len(r.TLS.PeerCertificates) == 0 {
		return nil, false, nil
	}
	caller, err := c.verify(r.Context(), r.TLS.PeerCertificates[0], r.URL.Path == trust.CertificatesPath)
	if err != nil {
		return nil, false, err
	}
	if slices.Contains(caller.Groups, user.SystemPrivilegedGroup) && c.keys.AdminReplaced(r.TLS.PeerCertificates[0].Subject) {
		return nil, false, fmt.Errorf("the administrator's certificate has been replaced: %w", ErrRevoked)
	}
	return &authenticator.Response{User: caller}, true, nil
}

func (c clientCertificates) verify(ctx context.Context, certificate *x509.Certificate, renewing bool) (*user.DefaultInfo, error) {
	cached := cacheOf(ctx)
	if known := cached.Load(); known.validFor(certificate, time.Now()) {
		return new(known.caller), nil
	}
	key, err := join.KeyID(certificate.PublicKey)
	if err != nil {
		return nil, err
	}
	caller := &user.DefaultInfo{
		Name:   certificate.Subject.CommonName,
		Groups: slices.Concat(certificate.Subject.Organization, []string{user.AllAuthenticated}),
		Extra:  map[string][]string{extraKey: {key}},
	}
	options := x509.VerifyOptions{Roots: c.ca, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	// A node that was off for months still has the key that its name is bound to, and needs no new token.
	if _, isNode := NodeOf(caller); isNode && renewing && time.Now().After(certificate.NotAfter) {
		options.CurrentTime = certificate.NotAfter
		caller.Extra[extraExpired] = []string{"true"}
	}
	chains, err := certificate.Verify(options)
	if err != nil {
		return nil, fmt.Errorf("verifying the certificate of %q: %w", caller.Name, err)
	}
	if options.CurrentTime.IsZero() {
		cached.Store(newVerified(chains[0], *caller))
	}
	return caller, nil
}
