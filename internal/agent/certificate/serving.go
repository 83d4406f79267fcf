package certificate

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"k8s.io/client-go/util/keyutil"

	"berth/internal/agent/apiclient"
	"berth/internal/trust"
)

// Serving chooses the certificate of the agent's port. It makes and fetches nothing until somebody calls.
type Serving struct {
	Client *apiclient.Client
	Node   string
	// CertFile and KeyFile, if set, serve all callers but Berth's control plane. They are read for each call.
	CertFile, KeyFile string
	Log               *slog.Logger

	mu         sync.Mutex
	issued     *tls.Certificate
	renewAt    time.Time
	selfSigned *tls.Certificate
}

// Certificate is for tls.Config.GetCertificate.
func (s *Serving) Certificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	forBerth := hello.ServerName == trust.ServerName(s.Node)
	if !forBerth && s.CertFile != "" {
		pair, err := tls.LoadX509KeyPair(s.CertFile, s.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("loading the serving certificate: %w", err)
		}
		return &pair, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !forBerth {
		return s.signOwn()
	}
	if time.Now().Before(s.renewAt) {
		return s.issued, nil
	}
	key, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return nil, fmt.Errorf("making a serving key: %w", err)
	}
	_, pair, err := obtain(hello.Context(), s.Client, s.Node, trust.Serving, key)
	if err != nil {
		s.Log.Debug("cannot get a certificate for the agent's port", "error", err)
		if s.issued != nil {
			return s.issued, nil
		}
		return nil, err
	}
	s.issued = &pair
	s.renewAt = renewalTime(pair.Leaf, time.Now())
	return s.issued, nil
}

// signOwn serves a Kubernetes API server, which by default does not verify a node.
func (s *Serving) signOwn() (*tls.Certificate, error) {
	if s.selfSigned != nil {
		return s.selfSigned, nil
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("making a serving key: %w", err)
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: s.Node},
		DNSNames:    []string{s.Node},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().AddDate(10, 0, 0),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, fmt.Errorf("signing the serving certificate: %w", err)
	}
	s.selfSigned = &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
	return s.selfSigned, nil
}
