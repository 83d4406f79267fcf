// Package certificate gets a node's certificates from Berth's control plane or from Kubernetes, and renews them.
package certificate

import (
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"berth/internal/statefile"
	"berth/internal/trust"
)

// The files of a node that has joined, relative to its root folder. They are a stored format.
const (
	kubeconfigFile  = "kubeconfig"
	keyFile         = "pki/node.key"
	certificateFile = "pki/node.crt"
	authorityFile   = "pki/ca.crt"
	serversFile     = "servers.json"
	// Only a node that has joined Kubernetes has this one.
	clientCAFile = "pki/client-ca.crt"
)

// Kubeconfig is the path of the file that Join writes.
func Kubeconfig(root string) string { return filepath.Join(root, kubeconfigFile) }

// NodeName is the name under which the node has joined. It is "" if it has not, or if its certificate cannot be read.
func NodeName(root string) string {
	chain, err := cert.CertsFromFile(filepath.Join(root, certificateFile))
	if err != nil {
		return ""
	}
	return strings.TrimPrefix(chain[0].Subject.CommonName, trust.NodeUserPrefix)
}

// Servers holds the URLs of the control plane's servers, if it has several.
func Servers(root string) statefile.File[[]string] {
	return statefile.File[[]string]{Path: filepath.Join(root, serversFile)}
}

func newRequest(node string, usage trust.Usage, keyPEM []byte) (trust.Request, error) {
	encoded, _, err := encodeRequest(pkix.Name{}, keyPEM)
	return trust.Request{Node: node, Usage: usage, CSR: string(encoded)}, err
}

// encodeRequest returns a certificate request as PEM, and the public key that it is for.
func encodeRequest(subject pkix.Name, keyPEM []byte) (request, public []byte, err error) {
	parsed, err := keyutil.ParsePrivateKeyPEM(keyPEM)
	key, signs := parsed.(crypto.Signer)
	if err != nil || !signs {
		return nil, nil, fmt.Errorf("the node's key is damaged; remove %s and the Node, and join again", keyFile)
	}
	der, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: subject}, key)
	if err == nil {
		public, err = x509.MarshalPKIXPublicKey(key.Public())
	}
	if err != nil {
		return nil, nil, fmt.Errorf("making a certificate request: %w", err)
	}
	return pem.EncodeToMemory(&pem.Block{Type: cert.CertificateRequestBlockType, Bytes: der}), public, nil
}

// renewalTime leaves a third of a certificate's life for retries. It counts from the receipt, as NotBefore is set back.
func renewalTime(certificate *x509.Certificate, received time.Time) time.Time {
	life := min(certificate.NotAfter.Sub(received), certificate.NotAfter.Sub(certificate.NotBefore))
	return received.Add(max(life/3*2, time.Second))
}

// Remove deletes what Join wrote.
func Remove(root string) error {
	var errs []error
	for _, name := range []string{kubeconfigFile, keyFile, certificateFile, authorityFile, clientCAFile, serversFile} {
		errs = append(errs, statefile.Remove(filepath.Join(root, name)))
	}
	// The folder stays if it holds anything else.
	_ = os.Remove(filepath.Join(root, filepath.Dir(keyFile)))
	return errors.Join(errs...)
}
