package join

import (
	"context"
	"crypto"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"berth/controlplane/internal/bootstrap/pki"
	"berth/internal/trust"
)

// Caller is who asks for a certificate: a token, a node or an administrator.
type Caller struct {
	TokenID string
	// Node comes with the KeyID of its client certificate.
	Node, Key string
	// Expired is set for a node that was off for longer than its certificate lasted.
	Expired bool
	Admin   bool
}

// Issuer gives nodes their certificates.
type Issuer struct {
	Authority    *pki.Authority
	NameBindings NameBindings
	Lifetime     time.Duration
	Log          *slog.Logger
}

// Issue answers a request, or says why not as an API error.
func (i Issuer) Issue(ctx context.Context, caller Caller, request trust.Request) (trust.Response, error) {
	if problems := validation.IsDNS1123Subdomain(request.Node); len(problems) > 0 {
		return trust.Response{}, apierrors.NewBadRequest(fmt.Sprintf("%q is no node name: %s", request.Node, strings.Join(problems, "; ")))
	}
	key, err := requestedKey(request.CSR)
	if err != nil {
		return trust.Response{}, apierrors.NewBadRequest("the CSR is not usable: " + err.Error())
	}
	identity := pki.Identity{Subject: pkix.Name{CommonName: trust.NodeUserPrefix + request.Node}, Lifetime: i.Lifetime}
	switch request.Usage {
	case trust.Client:
		identity.Subject.Organization = []string{trust.NodeGroup}
		err = i.allowClient(ctx, caller, request.Node, key)
	case trust.Serving:
		// With the holder's key in it, the certificate ends with the name binding.
		identity.Subject.SerialNumber = caller.Key
		identity.Hosts = []string{trust.ServerName(request.Node)}
		if !caller.Admin && (caller.Node != request.Node || caller.Expired) {
			err = refusal(request.Node, "a serving certificate is only given to that node, on a current client certificate, or to an administrator")
		}
	default:
		err = apierrors.NewBadRequest(fmt.Sprintf("the usage must be %q or %q", trust.Client, trust.Serving))
	}
	if err != nil {
		return trust.Response{}, err
	}
	der, err := i.Authority.Sign(identity, key)
	return trust.Response{Certificate: string(pki.PEM(der))}, err
}

func (i Issuer) allowClient(ctx context.Context, caller Caller, node string, key crypto.PublicKey) error {
	id, err := KeyID(key)
	switch {
	case err != nil:
		return err
	case caller.TokenID == "" && caller.Node != node:
		return refusal(node, "a client certificate is only given for a join token, or renewed for that node")
	case caller.TokenID == "" && caller.Key != id:
		return refusal(node, "a node must renew with the key that it joined with")
	case caller.TokenID == "":
		return nil
	}
	taken, err := i.NameBindings.take(ctx, node, id)
	if err != nil {
		return err
	}
	if !taken {
		return refusal(node, fmt.Sprintf("the name is taken; join under another, or free it with \"kubectl delete node %[1]s\" or \"berth-controlplane claim delete %[1]s\"", node))
	}
	i.Log.Info("node joined", "node", node, "token", caller.TokenID)
	return nil
}

func refusal(node, reason string) error {
	return apierrors.NewForbidden(schema.GroupResource{Resource: "node"}, node, errors.New(reason))
}

func requestedKey(csr string) (crypto.PublicKey, error) {
	block, _ := pem.Decode([]byte(csr))
	if block == nil {
		return nil, errors.New("it is not PEM")
	}
	request, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil {
		return nil, fmt.Errorf("parsing it: %w", err)
	}
	if err := pki.CheckStrength(request.PublicKey); err != nil {
		return nil, err
	}
	if err := request.CheckSignature(); err != nil {
		return nil, fmt.Errorf("checking its signature: %w", err)
	}
	return request.PublicKey, nil
}

// CheckServing refuses the certificate of a node's port if it was given to an earlier holder of the name.
func (b NameBindings) CheckServing(ctx context.Context, node string, certificate *x509.Certificate) error {
	holder := certificate.Subject.SerialNumber
	if holder == "" {
		// An administrator asked for it.
		return nil
	}
	holds, err := b.Holds(ctx, node, holder)
	if err == nil && !holds {
		return fmt.Errorf("the certificate belongs to an earlier holder of the name %q", node)
	}
	return err
}
