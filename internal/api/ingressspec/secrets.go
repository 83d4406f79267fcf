package ingressspec

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"regexp"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
)

// usersKey has the lines of htpasswd.
const usersKey = "auth"

// UsedOf is the part of a Secret's data that an Ingress can use.
func UsedOf(data map[string][]byte) map[string][]byte {
	used := map[string][]byte{}
	for _, key := range []string{v1.TLSCertKey, v1.TLSPrivateKeyKey, usersKey} {
		if value, present := data[key]; present {
			used[key] = value
		}
	}
	return used
}

// CertificateIn returns the certificate of a Secret that also has its key. The error goes on from the Secret's name, and quotes none of its data.
func CertificateIn(data map[string][]byte) (*x509.Certificate, error) {
	pair, err := tls.X509KeyPair(data[v1.TLSCertKey], data[v1.TLSPrivateKeyKey])
	if err != nil {
		return nil, errors.New("has no certificate with its key, in PEM under tls.crt and tls.key")
	}
	return pair.Leaf, nil
}

// LeafIn is cheaper than CertificateIn, as it does not look at the key.
func LeafIn(data map[string][]byte) (*x509.Certificate, error) {
	chain, err := cert.ParseCertsPEM(data[v1.TLSCertKey])
	if err != nil {
		return nil, fmt.Errorf("reading tls.crt: %w", err)
	}
	return chain[0], nil
}

// UsersIn returns each user's hash. The error is as that of CertificateIn.
func UsersIn(data map[string][]byte) (map[string]string, error) {
	// A dearer bcrypt would hold up the logins of every other site.
	supported := regexp.MustCompile(`^(\$2[abxy]\$(0[4-9]|1[0-4])\$.{53}|\$(apr1|1)\$[^$]{0,8}\$.{22}|\{SS?HA\}[A-Za-z0-9+/=]{28,})$`)
	users := map[string]string{}
	for i, line := range strings.Split(strings.TrimPrefix(string(data[usersKey]), "\uFEFF"), "\n") {
		line = strings.TrimSpace(line)
		if line == "" || strings.HasPrefix(line, "#") {
			continue
		}
		user, rest, _ := strings.Cut(line, ":")
		hash, _, _ := strings.Cut(rest, ":")
		if !supported.MatchString(hash) {
			return nil, fmt.Errorf("has no USER:HASH in line %d of the key auth; write it with htpasswd -B, at a cost of 14 or less", i+1)
		}
		users[user] = hash
	}
	if len(users) == 0 {
		return nil, errors.New("has no users; put the lines of htpasswd under the key auth")
	}
	return users, nil
}
