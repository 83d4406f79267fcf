// Package pki holds the cluster's keys and issues its certificates.
package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"time"

	"k8s.io/client-go/util/keyutil"
)

const (
	caFile         = "ca.crt"
	caKeyFile      = "ca.key"
	secretsKeyFile = "secrets.key"
	rotationsFile  = "rotations.json"

	caLifetime     = 30 * 365 * 24 * time.Hour
	secretsKeySize = 32
)

// Keys are all that a cluster cannot make again.
type Keys struct {
	Authority *Authority
	// Secrets is the first key that encrypts Secrets in the store.
	Secrets []byte
	// tokens is the first key that signs tokens. It follows from the CA's, so servers that share only that agree on it.
	tokens [sha256.Size]byte
	// Rotations have all later keys.
	Rotations Rotations
}

// Load reads the keys in a folder.
func Load(dir string) (keys Keys, err error) {
	files, err := Read(dir)
	if err == nil {
		keys, err = files.Parse()
	}
	if err != nil {
		return keys, fmt.Errorf("%w; copy %s back from your backup, or restore one that holds the keys", err, dir)
	}
	return keys, nil
}

// Create makes a folder of new keys. It appears whole or not at all.
func Create(dir string) error {
	key, keyPEM, err := newKey()
	if err != nil {
		return err
	}
	now := time.Now()
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "berth-ca"},
		NotBefore:             now.Add(-24 * time.Hour),
		NotAfter:              now.Add(caLifetime),
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
		MaxPathLenZero:        true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return fmt.Errorf("signing the CA's certificate: %w", err)
	}
	secrets := make([]byte, secretsKeySize)
	if _, err := rand.Read(secrets); err != nil {
		return fmt.Errorf("making the key of the Secrets: %w", err)
	}
	return Files{caFile: PEM(der), caKeyFile: keyPEM, secretsKeyFile: secrets}.Write(dir)
}

func newKey() (key *ecdsa.PrivateKey, asPEM []byte, err error) {
	key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, fmt.Errorf("generating a key: %w", err)
	}
	asPEM, err = keyutil.MarshalPrivateKeyToPEM(key)
	if err != nil {
		return nil, nil, fmt.Errorf("encoding a key: %w", err)
	}
	return key, asPEM, nil
}

// PEM encodes a certificate.
func PEM(der []byte) []byte { return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}) }
