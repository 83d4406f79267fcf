package api

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"net"
	"path/filepath"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"berth/internal/trust"
	"berth/test/framework/host"
)

func newKey(h *host.Host) *ecdsa.PrivateKey {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	h.Must(err)
	return key
}

func keyPEM(h *host.Host, key *ecdsa.PrivateKey) []byte {
	encoded, err := keyutil.MarshalPrivateKeyToPEM(key)
	h.Must(err)
	return encoded
}

// selfSigned writes a certificate that is its own CA, and serves both ends of a connection on loopback. Its subject is an administrator's.
func selfSigned(h *host.Host) (certificateFile, keyFile string) {
	key := newKey(h)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "stranger", Organization: []string{"system:masters"}}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	h.Must(err)
	certificateFile, keyFile = filepath.Join(h.Dir, "own.crt"), filepath.Join(h.Dir, "own.key")
	h.Write(certificateFile, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
	h.Write(keyFile, string(keyPEM(h, key)))
	return certificateFile, keyFile
}

// client returns one with the credentials that the edit gives it.
func (c *cluster) client(edit func(*rest.Config)) *kubernetes.Clientset {
	config := rest.AnonymousClientConfig(c.Config)
	edit(config)
	client, err := kubernetes.NewForConfig(config)
	c.h.Must(err)
	return client
}

func (c *cluster) withToken(token string) *kubernetes.Clientset {
	return c.client(func(config *rest.Config) { config.BearerToken = token })
}

func (c *cluster) withCertificate(certificate []byte, key *ecdsa.PrivateKey) *kubernetes.Clientset {
	return c.client(func(config *rest.Config) { config.CertData, config.KeyData = certificate, keyPEM(c.h, key) })
}

func (c *cluster) newToken(flags ...string) string {
	return words(c.Command(append([]string{"token", "create"}, flags...)...))[4]
}

// ask requests a certificate. The CSR claims to be an administrator's, which must count for nothing.
func (c *cluster) ask(as *kubernetes.Clientset, node string, usage trust.Usage, key *ecdsa.PrivateKey) ([]byte, error) {
	csr, err := cert.MakeCSR(key, &pkix.Name{CommonName: "admin", Organization: []string{"system:masters"}}, []string{"localhost"}, nil)
	c.h.Must(err)
	return c.post(as, trust.Request{Node: node, Usage: usage, CSR: string(csr)})
}

func (c *cluster) post(as *kubernetes.Clientset, request trust.Request) ([]byte, error) {
	result := as.CoreV1().RESTClient().Post().AbsPath(trust.CertificatesPath).Body([]byte(host.JSON(c.h, request))).Do(c.ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	var response trust.Response
	body, _ := result.Raw()
	err := json.Unmarshal(body, &response)
	return []byte(response.Certificate), err
}

func (c *cluster) certificate(as *kubernetes.Clientset, node string, usage trust.Usage, key *ecdsa.PrivateKey) []byte {
	c.h.T.Helper()
	certificate, err := c.ask(as, node, usage, key)
	c.h.Must(err)
	return certificate
}

// join returns the client of a node that has joined with a new token.
func (c *cluster) join(node string, key *ecdsa.PrivateKey) *kubernetes.Clientset {
	c.h.T.Helper()
	return c.withCertificate(c.certificate(c.withToken(c.newToken()), node, trust.Client, key), key)
}

func (c *cluster) parse(certificate []byte) *x509.Certificate {
	parsed, err := cert.ParseCertsPEM(certificate)
	c.h.Must(err)
	return parsed[0]
}

func (c *cluster) getPath(as *kubernetes.Clientset, path string) error {
	return as.CoreV1().RESTClient().Get().RequestURI(path).Do(c.ctx).Error()
}
