package kubeletapi

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/client-go/util/cert"

	"berth/internal/agent/apiclient"
	"berth/internal/trust"
)

// Auth admits Berth's control plane, and the callers whom the API server allows.
type Auth struct {
	Client *apiclient.Client
	Node   string
	// ClientCAFile, if set, holds the CAs of callers that a Kubernetes API server may vouch for.
	ClientCAFile string
	BearerTokens bool
}

// caller is who has sent a request.
type caller struct {
	authenticationv1.UserInfo
	hasCertificate bool
}

func (a Auth) protect(next http.Handler) http.Handler {
	reviews := &reviewer{reviewToken: a.Client.TokenReviews().Create, reviewAccess: a.Client.AccessReviews().Create}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		who, err := a.authenticate(r, reviews)
		if err != nil && !errors.Is(err, errCannotAsk) {
			http.Error(w, "Unauthorized: "+err.Error(), http.StatusUnauthorized)
			return
		}
		asked := attributesOf(r, a.Node)
		allowed := false
		if err == nil {
			allowed, err = a.authorize(r.Context(), reviews, who, asked)
		}
		switch {
		case err != nil:
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		case allowed:
			next.ServeHTTP(w, r)
		case who.hasCertificate && a.ClientCAFile == "":
			http.Error(w, fmt.Sprintf("Forbidden: %q is not the control plane; go through kubectl, and with Kubernetes give the agent --client-ca-file",
				who.Username), http.StatusForbidden)
		default:
			http.Error(w, fmt.Sprintf("Forbidden: %q may not %s nodes/%s", who.Username, asked[0].Verb, asked[0].Subresource), http.StatusForbidden)
		}
	})
}

// authenticate goes by the token only if there is no good certificate.
func (a Auth) authenticate(r *http.Request, reviews *reviewer) (caller, error) {
	certificate, err := a.verify(r.TLS.PeerCertificates)
	if err == nil {
		groups := append([]string{"system:authenticated"}, certificate.Subject.Organization...)
		return caller{UserInfo: authenticationv1.UserInfo{Username: certificate.Subject.CommonName, Groups: groups}, hasCertificate: true}, nil
	}
	words := strings.Fields(r.Header.Get("Authorization"))
	if len(words) != 2 || !strings.EqualFold(words[0], "Bearer") {
		return caller{}, err
	}
	if !a.BearerTokens {
		return caller{}, errors.New("this port takes no bearer tokens, as the agent's --authentication-token-webhook is off")
	}
	user, err := reviews.userOf(r.Context(), words[1])
	return caller{UserInfo: user}, err
}

func (a Auth) verify(chain []*x509.Certificate) (_ *x509.Certificate, err error) {
	if len(chain) == 0 {
		return nil, errors.New("this port needs the control plane's client certificate, or a bearer token")
	}
	options := x509.VerifyOptions{Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	// The file is read each time, so that a new CA needs no restart.
	if a.ClientCAFile != "" {
		options.Roots, err = cert.NewPool(a.ClientCAFile)
	} else {
		options.Roots, err = a.Client.Authorities()
	}
	if err != nil {
		return nil, errors.New("the agent cannot read its CA")
	}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	if _, err := chain[0].Verify(options); err != nil {
		return nil, fmt.Errorf("%w; with Kubernetes, give the agent --client-ca-file", err)
	}
	return chain[0], nil
}

// authorize allows a caller who has any of the permissions.
func (a Auth) authorize(ctx context.Context, reviews *reviewer, who caller, permissions []authorizationv1.ResourceAttributes) (bool, error) {
	if who.hasCertificate && a.ClientCAFile == "" {
		return who.Username == trust.ControlPlaneUser, nil
	}
	for _, permission := range permissions {
		allowed, err := reviews.allows(ctx, who.UserInfo, permission)
		if allowed || err != nil {
			return allowed, err
		}
	}
	return false, nil
}

// attributesOf names a request as the kubelet does, the narrowest first, except that a stream always takes "create", even as a websocket's GET.
func attributesOf(r *http.Request, node string) []authorizationv1.ResourceAttributes {
	named := func(verb string, subresources ...string) (all []authorizationv1.ResourceAttributes) {
		for _, subresource := range subresources {
			all = append(all, authorizationv1.ResourceAttributes{Verb: verb, Version: "v1", Resource: "nodes", Subresource: subresource, Name: node})
		}
		return all
	}
	if r.Method != http.MethodGet || r.Header.Get("Upgrade") != "" {
		return named("create", "proxy")
	}
	switch route, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/"); route {
	case "stats", "metrics":
		return named("get", route)
	case "runningpods":
		return named("get", "pods", "proxy")
	case "pods", "healthz":
		return named("get", route, "proxy")
	}
	return named("get", "proxy")
}
