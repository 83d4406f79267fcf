// Package pebble runs Let's Encrypt's ACME server for tests, on a test's host.
package pebble

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"time"

	"berth/internal/helper/routing/routingtest"
	"berth/test/framework/host"
)

// Flag has a program on the host use it.
const Flag = "--acme-directory=https://localhost:14000/dir"

// Server checks each challenge for real, at the address that the host's /etc/hosts gives.
type Server struct {
	*host.Process
	h *host.Host
	// Roots have the CA of what it issues.
	Roots *x509.CertPool
}

// Start must come before the program that orders, which reads the machine's CAs once. life is that of each certificate.
func Start(h *host.Host, life time.Duration) *Server {
	h.T.Helper()
	const trusted = "/etc/ssl/certs/pebble.pem"
	certificate, key := routingtest.Certificate(h.T, time.Now().Add(time.Hour), "localhost")
	keyFile, config := filepath.Join(h.Dir, "pebble.key"), filepath.Join(h.Dir, "pebble.json")
	h.Write(trusted, string(certificate))
	h.Write(keyFile, string(key))
	h.Write(config, fmt.Sprintf(`{"pebble": {"listenAddress": "127.0.0.1:14000", "managementListenAddress": "127.0.0.1:15000",
		"certificate": %q, "privateKey": %q, "httpPort": 80, "tlsPort": 443, "certificateValidityPeriod": %d}}`, trusted, keyFile, int(life.Seconds())))
	s := &Server{h: h, Roots: x509.NewCertPool(), Process: h.Start("env", "PEBBLE_VA_NOSLEEP=1", "PEBBLE_AUTHZREUSE=0", host.Program("pebble"), "-config", config)}

	own := x509.NewCertPool()
	own.AppendCertsFromPEM(certificate)
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: own}, DisableKeepAlives: true}}
	h.Eventually(func() error {
		response, err := client.Get("https://localhost:15000/roots/0")
		if err != nil {
			return fmt.Errorf("asking for the CA: %w", err)
		}
		defer func() { _ = response.Body.Close() }()
		if root, _ := io.ReadAll(response.Body); !s.Roots.AppendCertsFromPEM(root) {
			return fmt.Errorf("the CA is %q", root)
		}
		return nil
	})
	return s
}

// Resolve has a name lead to an address.
func (s *Server) Resolve(name, address string) {
	s.h.Shell(`echo "$2 $1" >>/etc/hosts`, name, address)
}

// Issued counts the certificates.
func (s *Server) Issued() int { return strings.Count(s.Output(), "Issued certificate serial") }
