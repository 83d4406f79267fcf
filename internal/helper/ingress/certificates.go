package ingress

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"sync"
	"time"

	"berth/internal/helper/routing"
)

// certificate is parsed when the first client asks for it.
type certificate struct {
	routing.TLS
	pair func() (*tls.Certificate, error)
}

func newCertificate(entry routing.TLS) *certificate {
	return &certificate{TLS: entry, pair: sync.OnceValues(func() (*tls.Certificate, error) {
		pair, err := tls.X509KeyPair(entry.Certificate, entry.Key)
		if err != nil {
			return nil, fmt.Errorf("reading a certificate: %w", err)
		}
		return &pair, nil
	})}
}

// certificateFor prefers one that the client would take, then any of the closest host's. It is nil if there is none.
func (c chain) certificateFor(hello *tls.ClientHelloInfo) (fallback *tls.Certificate) {
	for _, h := range c {
		if h == nil {
			break
		}
		for _, entry := range h.certificates {
			pair, err := entry.pair()
			if err != nil {
				continue
			}
			if time.Now().Before(pair.Leaf.NotAfter) && hello.SupportsCertificate(pair) == nil {
				return pair
			}
			if fallback == nil && (h == c[0] || hello.ServerName == "") {
				fallback = pair
			}
		}
	}
	return fallback
}

// selfSigned is for a name without a certificate. No client trusts it, and it gives away no other site's name.
func selfSigned() (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("making the default certificate's key: %w", err)
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "Berth Ingress default certificate"},
		DNSNames:  []string{"ingress.invalid"},
		NotBefore: time.Now().Add(-time.Hour),
		NotAfter:  time.Now().AddDate(10, 0, 0),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, fmt.Errorf("making the default certificate: %w", err)
	}
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, nil
}
