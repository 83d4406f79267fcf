// Package auth finds out who calls the API, and holds nodes to the rules of package access.
package auth

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"

	"berth/controlplane/internal/apiserver/noderules"
	"berth/controlplane/internal/bootstrap/join"
	"berth/internal/trust"
)

// What a user's extra values hold for join.Caller.
const (
	extraToken   = "berth.io/token"
	extraKey     = "berth.io/key"
	extraExpired = "berth.io/expired"
)

// Authenticator knows a caller by a join token or a client certificate. With neither, it is anonymous.
type Authenticator struct {
	CA     *x509.CertPool
	Tokens join.Tokens
}

// AuthenticateRequest implements authenticator.Request.
func (a Authenticator) AuthenticateRequest(r *http.Request) (_ *authenticator.Response, _ bool, err error) {
	caller := &user.DefaultInfo{Name: user.Anonymous, Groups: []string{user.AllUnauthenticated}}
	if header := r.Header.Get("Authorization"); header != "" {
		caller, err = a.byToken(r, header)
	} else if r.TLS != nil && len(r.TLS.PeerCertificates) > 0 {
		caller, err = a.byCertificate(r.Context(), r.TLS.PeerCertificates[0], r.URL.Path == trust.CertificatesPath)
	}
	if err != nil {
		return nil, false, err
	}
	return &authenticator.Response{User: caller}, true, nil
}

func (a Authenticator) byToken(r *http.Request, header string) (*user.DefaultInfo, error) {
	scheme, token, _ := strings.Cut(header, " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return nil, errors.New("the Authorization header holds no bearer token")
	}
	id, err := a.Tokens.Check(r.Context(), token)
	return &user.DefaultInfo{Name: "berth:token:" + id, Groups: []string{user.AllAuthenticated}, Extra: map[string][]string{extraToken: {id}}}, err
}

func (a Authenticator) byCertificate(ctx context.Context, certificate *x509.Certificate, renewing bool) (*user.DefaultInfo, error) {
	kept := proofOf(ctx)
	if known := kept.Load(); known.holdsFor(certificate, time.Now()) {
		return new(known.caller), nil
	}
	key, err := join.KeyID(certificate.PublicKey)
	if err != nil {
		return nil, err
	}
	caller := &user.DefaultInfo{
		Name: certificate.Subject.CommonName, Groups: slices.Concat(certificate.Subject.Organization, []string{user.AllAuthenticated}),
		Extra: map[string][]string{extraKey: {key}},
	}
	options := x509.VerifyOptions{Roots: a.CA, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	// A node that was off for months still has the key that holds its name, and needs no new token.
	if _, isNode := nodeOf(caller); isNode && renewing && time.Now().After(certificate.NotAfter) {
		options.CurrentTime, caller.Extra[extraExpired] = certificate.NotAfter, []string{"true"}
	}
	chains, err := certificate.Verify(options)
	if err != nil {
		return nil, fmt.Errorf("the certificate of %q: %w", caller.Name, err)
	}
	if options.CurrentTime.IsZero() {
		kept.Store(newProof(chains[0], *caller))
	}
	return caller, nil
}

// CallerOf says what an authenticated user is.
func CallerOf(u user.Info) join.Caller {
	extra := func(name string) string { return strings.Join(u.GetExtra()[name], "") }
	caller := join.Caller{TokenID: extra(extraToken), Admin: slices.Contains(u.GetGroups(), user.SystemPrivilegedGroup)}
	if node, isNode := nodeOf(u); isNode {
		caller.Node, caller.Key, caller.Expired = node, extra(extraKey), extra(extraExpired) != ""
	}
	return caller
}

func nodeOf(u user.Info) (string, bool) { return noderules.NodeOf(u.GetName(), u.GetGroups()) }
