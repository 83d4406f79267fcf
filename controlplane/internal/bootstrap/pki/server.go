package pki

import (
	"crypto/tls"
	"errors"
)

// VerifyServer is a VerifyConnection for one server's call to another. The CA signs other certificates too.
func VerifyServer(state tls.ConnectionState) error {
	if state.PeerCertificates[0].Subject.CommonName != ServerName {
		return errors.New("its certificate is not a server's")
	}
	return nil
}
