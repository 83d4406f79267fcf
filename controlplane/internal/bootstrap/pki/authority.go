package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

// maxClockSkew is how far behind a peer's clock may be.
const maxClockSkew = 5 * time.Minute

// Authority is the cluster's CA.
type Authority struct {
	Certificate *x509.Certificate
	key         crypto.PrivateKey
}

// Identity is what a certificate says.
type Identity struct {
	Subject pkix.Name
	// Hosts are the names and addresses of a server. Without any, the certificate is a client's.
	Hosts    []string
	Lifetime time.Duration
}

// Pool holds the CA alone.
func (a *Authority) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(a.Certificate)
	return pool
}

// Sign returns a certificate as DER.
func (a *Authority) Sign(identity Identity, key crypto.PublicKey) ([]byte, error) {
	now := time.Now()
	template := &x509.Certificate{
		Subject: identity.Subject,
		// Holders renew at a share of the validity, so a short one must not lie mostly in the past.
		NotBefore:             now.Add(-min(maxClockSkew, identity.Lifetime/10)),
		NotAfter:              now.Add(identity.Lifetime),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
		BasicConstraintsValid: true,
	}
	for _, host := range identity.Hosts {
		template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.Certificate, key, a.key)
	if err != nil {
		return nil, fmt.Errorf("signing the certificate of %q: %w", identity.Subject.CommonName, err)
	}
	return der, nil
}

// Issue returns a new key, and its certificate followed by the CA's.
func (a *Authority) Issue(identity Identity) (chainPEM, keyPEM []byte, err error) {
	key, keyPEM, err := newKey()
	if err != nil {
		return nil, nil, err
	}
	der, err := a.Sign(identity, key.Public())
	if err != nil {
		return nil, nil, err
	}
	return append(PEM(der), PEM(a.Certificate.Raw)...), keyPEM, nil
}

// Kubeconfig returns a file for one user of the cluster. It holds all that it needs, so a copy works elsewhere.
func (a *Authority) Kubeconfig(server, user, namespace string, credential *api.AuthInfo) ([]byte, error) {
	const name = "berth"
	content, err := clientcmd.Write(api.Config{
		Clusters:       map[string]*api.Cluster{name: {Server: server, CertificateAuthorityData: PEM(a.Certificate.Raw)}},
		AuthInfos:      map[string]*api.AuthInfo{user: credential},
		Contexts:       map[string]*api.Context{name: {Cluster: name, AuthInfo: user, Namespace: namespace}},
		CurrentContext: name,
	})
	if err != nil {
		return nil, fmt.Errorf("encoding the kubeconfig of %s: %w", user, err)
	}
	return content, nil
}

// CheckStrength refuses a key that is too weak to be given a certificate.
func CheckStrength(key crypto.PublicKey) error {
	rsaKey, isRSA := key.(*rsa.PublicKey)
	curveKey, isCurve := key.(*ecdsa.PublicKey)
	if isRSA && rsaKey.N.BitLen() < 2048 || isCurve && curveKey.Params().BitSize < 256 {
		return errors.New("its key is too weak; use P-256")
	}
	return nil
}

// Renewing returns a source of certificates that have at least about half of their life left.
// It renews when asked and not by a timer, so a suspended machine or a clock that jumps does no harm.
func (a *Authority) Renewing(identity func() Identity) *Renewer {
	return &Renewer{authority: a, identity: identity}
}

// Renewer is safe for concurrent use.
type Renewer struct {
	authority *Authority
	identity  func() Identity

	mu      sync.Mutex
	current *tls.Certificate
}

// Certificate returns the current one.
func (r *Renewer) Certificate() (*tls.Certificate, error) { return r.CertificateFor("") }

// CertificateFor also renews if the identity has gained a host that the current one lacks, as when the machine has a new address.
func (r *Renewer) CertificateFor(host string) (*tls.Certificate, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	fresh := r.current != nil && isFresh(r.current.Leaf, time.Now())
	if fresh && (host == "" || r.current.Leaf.VerifyHostname(host) == nil) {
		return r.current, nil
	}
	identity := r.identity()
	if fresh && !slices.Contains(identity.Hosts, host) {
		return r.current, nil
	}
	chain, key, err := r.authority.Issue(identity)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, fmt.Errorf("loading the new certificate: %w", err)
	}
	r.current = &pair
	return r.current, nil
}

// isFresh reports whether a certificate is in the first half of its life.
func isFresh(certificate *x509.Certificate, now time.Time) bool {
	age := now.Sub(certificate.NotBefore)
	return age >= 0 && age < certificate.NotAfter.Sub(certificate.NotBefore)/2
}
