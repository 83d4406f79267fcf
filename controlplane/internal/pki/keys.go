// Package pki holds the cluster's keys and issues its certificates.
package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/moby/sys/atomicwriter"
	"k8s.io/client-go/util/keyutil"
)

const (
	caFile, caKeyFile, secretsKeyFile = "ca.crt", "ca.key", "secrets.key"

	caLifetime     = 30 * 365 * 24 * time.Hour
	secretsKeySize = 32
)

// Keys are all that a cluster cannot make again.
type Keys struct {
	Authority *Authority
	// Secrets encrypts Secrets in the store.
	Secrets []byte
}

// Load reads the keys in a folder.
func Load(dir string) (Keys, error) {
	pair, err := tls.LoadX509KeyPair(filepath.Join(dir, caFile), filepath.Join(dir, caKeyFile))
	if err != nil {
		return Keys{}, fmt.Errorf("reading the CA: %w; copy %s back from your backup", err, dir)
	}
	secrets, err := os.ReadFile(filepath.Join(dir, secretsKeyFile))
	if err == nil && len(secrets) != secretsKeySize {
		err = fmt.Errorf("%s is damaged", secretsKeyFile)
	}
	if err != nil {
		return Keys{}, fmt.Errorf("reading the key of the Secrets: %w; copy %s back from your backup", err, dir)
	}
	return Keys{Authority: &Authority{Certificate: pair.Leaf, key: pair.PrivateKey}, Secrets: secrets}, nil
}

// Create makes a folder of new keys. It appears whole or not at all.
func Create(dir string) error {
	key, keyPEM, err := newKey()
	if err != nil {
		return err
	}
	now := time.Now()
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "berth-ca"}, NotBefore: now.Add(-24 * time.Hour), NotAfter: now.Add(caLifetime),
		KeyUsage: x509.KeyUsageCertSign, IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return err
	}
	secrets := make([]byte, secretsKeySize)
	if _, err := rand.Read(secrets); err != nil {
		return err
	}
	draft := dir + ".new"
	if err := os.MkdirAll(draft, 0o700); err != nil {
		return err
	}
	for name, content := range map[string][]byte{caFile: PEM(der), caKeyFile: keyPEM, secretsKeyFile: secrets} {
		if err := atomicwriter.WriteFile(filepath.Join(draft, name), content, 0o600); err != nil {
			return err
		}
	}
	return os.Rename(draft, dir)
}

func newKey() (key *ecdsa.PrivateKey, asPEM []byte, err error) {
	if key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
		return nil, nil, err
	}
	asPEM, err = keyutil.MarshalPrivateKeyToPEM(key)
	return key, asPEM, err
}

// PEM encodes a certificate.
func PEM(der []byte) []byte { return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}) }
