package interop

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
)

// certificateVariables has the scripts' signing requests and their certificate, as an object's field spells them.
func certificateVariables() (*strings.Replacer, error) {
	public, key, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("making a key: %w", err)
	}
	request := func(group string) ([]byte, error) {
		return x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: pkix.Name{CommonName: "ann", Organization: []string{group}}}, key)
	}
	plain, plainErr := request("staff")
	masters, mastersErr := request("system:masters")
	forged, forgedErr := request("staff")
	certificate, certificateErr := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, key)
	if err := errors.Join(plainErr, mastersErr, forgedErr, certificateErr); err != nil {
		return nil, fmt.Errorf("signing: %w", err)
	}
	// The signature comes last.
	forged[len(forged)-1] ^= 1
	encode := func(kind string, der []byte) string {
		return base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	const requestType = "CERTIFICATE REQUEST"
	return strings.NewReplacer("$CSR", encode(requestType, plain), "$MASTERSCSR", encode(requestType, masters), "$FORGEDCSR", encode(requestType, forged),
		"$CERTIFICATE", encode("CERTIFICATE", certificate)), nil
}
