package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"math/big"
)

// FrontProxy returns the CA by which extension API servers know the control plane. The cluster's own CA would not do,
// as it signs for users too. This one follows from it, byte for byte the same on every server, so no file holds it.
func (a *Authority) FrontProxy() (*Authority, error) {
	parent, err := x509.MarshalPKCS8PrivateKey(a.key)
	if err != nil {
		return nil, fmt.Errorf("encoding the CA's key: %w", err)
	}
	secret := sha256.Sum256(append([]byte("berth front proxy\x00"), parent...))
	key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), secret[:])
	if err != nil {
		return nil, fmt.Errorf("deriving the front proxy's key: %w", err)
	}
	template := &x509.Certificate{
		SerialNumber:          big.NewInt(1),
		Subject:               pkix.Name{CommonName: "berth-front-proxy-ca"},
		NotBefore:             a.Certificate.NotBefore,
		NotAfter:              a.Certificate.NotAfter,
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
		MaxPathLenZero:        true,
	}
	// Without a source of randomness, the signature is that of RFC 6979.
	der, err := x509.CreateCertificate(nil, template, template, key.Public(), key)
	if err != nil {
		return nil, fmt.Errorf("signing the front proxy's CA: %w", err)
	}
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, fmt.Errorf("reading the front proxy's CA: %w", err)
	}
	return &Authority{Certificate: certificate, key: key}, nil
}
