package kubeletapi

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/cert"

	"berth/internal/agent/apiclient"
	"berth/internal/trust"
)

// Auth admits only the control plane.
type Auth struct {
	Client *apiclient.Client
	Node   string
	// ClientCAFile, if set, holds the CAs of callers that a Kubernetes API server may vouch for.
	ClientCAFile string
}

func (a Auth) protect(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, err := a.authenticate(r.TLS.PeerCertificates)
		if err != nil {
			http.Error(w, "Unauthorized: "+err.Error(), http.StatusUnauthorized)
			return
		}
		switch allowed, err := a.authorize(r.Context(), caller, attributesOf(r, a.Node)); {
		case err != nil:
			http.Error(w, "cannot ask the API server about the caller: "+err.Error(), http.StatusServiceUnavailable)
		case !allowed:
			http.Error(w, fmt.Sprintf("Forbidden: %q is not the control plane; go through kubectl, and with Kubernetes give the agent --client-ca-file",
				caller.Subject.CommonName), http.StatusForbidden)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func (a Auth) authenticate(chain []*x509.Certificate) (_ *x509.Certificate, err error) {
	if len(chain) == 0 {
		return nil, errors.New("this port needs the control plane's client certificate")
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

func (a Auth) authorize(ctx context.Context, caller *x509.Certificate, attributes *authorizationv1.ResourceAttributes) (bool, error) {
	isBerth := caller.Subject.CommonName == trust.ControlPlaneUser
	if a.ClientCAFile == "" {
		return isBerth, nil
	}
	review, err := a.Client.AccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User:               caller.Subject.CommonName,
		Groups:             append([]string{"system:authenticated"}, caller.Subject.Organization...),
		ResourceAttributes: attributes,
	}})
	// Berth's control plane has no such reviews.
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return isBerth, nil
	}
	return err == nil && review.Status.Allowed, err
}

// attributesOf names a request as the kubelet does, except that a stream always takes "create", even as a websocket's GET.
func attributesOf(r *http.Request, node string) *authorizationv1.ResourceAttributes {
	attributes := &authorizationv1.ResourceAttributes{Verb: "create", Version: "v1", Resource: "nodes", Subresource: "proxy", Name: node}
	if r.Method == http.MethodGet && r.Header.Get("Upgrade") == "" {
		attributes.Verb = "get"
		switch route, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/"); route {
		case "stats", "metrics":
			attributes.Subresource = route
		}
	}
	return attributes
}
