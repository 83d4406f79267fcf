// Package authn finds out who calls the API. Each authenticator answers for its own sort of credential, and passes on the others.
package authn

import (
	"errors"
	"net/http"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/request/anonymous"
	"k8s.io/apiserver/pkg/authentication/request/bearertoken"
	requestunion "k8s.io/apiserver/pkg/authentication/request/union"
	"k8s.io/apiserver/pkg/authentication/request/websocket"

	"berth/controlplane/internal/bootstrap/pki"
)

// ErrRevoked is in the error for a credential that was taken away, as opposed to one that has expired or cannot be checked.
// It also ends the watches and shells that were opened with it.
var ErrRevoked = errors.New("the credential has been revoked")

// New returns the union of the authenticators. A bearer token comes before a client certificate, and a caller with neither
// is anonymous. A credential that is not good fails the request, and never leaves it to the next authenticator.
func New(keys *pki.Keyring, tokens authenticator.Token) authenticator.Request {
	return requestunion.NewFailOnError(
		bearertoken.New(tokens),
		authenticator.RequestFunc(refuseOtherSchemes),
		// A browser cannot give a websocket a header.
		websocket.NewProtocolAuthenticator(tokens),
		clientCertificates{ca: keys.Keys().Authority.Pool(), keys: keys},
		anonymous.NewAuthenticator(nil),
	)
}

func refuseOtherSchemes(r *http.Request) (*authenticator.Response, bool, error) {
	if r.Header.Get("Authorization") != "" {
		return nil, false, errors.New("the Authorization header holds no bearer token")
	}
	return nil, false, nil
}
