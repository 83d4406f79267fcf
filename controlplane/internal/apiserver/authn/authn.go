// Package authn finds out who calls the API. Each authenticator answers for its own sort of credential, and passes on the others.
package authn

import (
	"crypto/x509"
	"errors"
	"net/http"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/request/anonymous"
	"k8s.io/apiserver/pkg/authentication/request/bearertoken"
	requestunion "k8s.io/apiserver/pkg/authentication/request/union"
	tokenunion "k8s.io/apiserver/pkg/authentication/token/union"
)

// New returns the union of the authenticators. A bearer token comes before a client certificate, and a caller with neither
// is anonymous. A credential that is not good fails the request, and never leaves it to the next authenticator.
func New(ca *x509.CertPool, tokens ...authenticator.Token) authenticator.Request {
	return requestunion.NewFailOnError(
		bearertoken.New(tokenunion.New(tokens...)),
		authenticator.RequestFunc(refuseOtherSchemes),
		clientCertificates{ca: ca},
		anonymous.NewAuthenticator(nil),
	)
}

func refuseOtherSchemes(r *http.Request) (*authenticator.Response, bool, error) {
	if r.Header.Get("Authorization") != "" {
		return nil, false, errors.New("the Authorization header holds no bearer token")
	}
	return nil, false, nil
}
