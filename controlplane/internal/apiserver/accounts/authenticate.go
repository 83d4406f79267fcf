package accounts

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"berth/controlplane/internal/apiserver/authn"
	"berth/controlplane/internal/apiserver/lookup"
	"berth/internal/api/catalog"
)

// leeway allows for the clocks of several servers, and for a pod that takes a moment to go after its grace period.
const leeway = time.Minute

// AuthenticateToken implements authenticator.Token.
func (i *Issuer) AuthenticateToken(ctx context.Context, token string) (*authenticator.Response, bool, error) {
	content, err := i.verify(token)
	if errors.Is(err, errNotOurs) {
		return nil, false, nil
	}
	if err != nil {
		return nil, false, err
	}
	// This comes before the expiry, which unlike a revocation ends no open watch or shell.
	if err := i.checkBinding(ctx, content.Kubernetes); err != nil {
		return nil, false, fmt.Errorf("the token of %s: %w", content.Subject, err)
	}
	now := time.Now()
	if content.ExpiresAt != nil && now.After(content.ExpiresAt.Add(leeway)) {
		return nil, false, fmt.Errorf("the token of %s has expired", content.Subject)
	}
	// The issuer is also an audience, so that tokens outlast a change of its URL.
	wanted, asked := authenticator.AudiencesFrom(ctx)
	if !asked {
		wanted = slices.Compact(authenticator.Audiences{i.URL, content.Issuer})
	}
	audiences := authenticator.Audiences(content.Audience).Intersect(wanted)
	if len(audiences) == 0 {
		return nil, false, fmt.Errorf("the token of %s is for the audiences %q, not %q", content.Subject, content.Audience, wanted[0])
	}
	return &authenticator.Response{User: infoOf(content).UserInfo(), Audiences: audiences}, true, nil
}

func infoOf(content *claims) *serviceaccount.ServiceAccountInfo {
	bound := content.Kubernetes
	info := &serviceaccount.ServiceAccountInfo{Namespace: bound.Namespace, Name: bound.Account.Name, UID: string(bound.Account.UID)}
	if content.ID != "" {
		info.CredentialID = "JTI=" + content.ID
	}
	if bound.Pod != nil {
		info.PodName, info.PodUID = bound.Pod.Name, string(bound.Pod.UID)
	}
	if bound.Node != nil {
		info.NodeName, info.NodeUID = bound.Node.Name, string(bound.Node.UID)
	}
	return info
}

func (i *Issuer) checkBinding(ctx context.Context, bound binding) error {
	if err := requireAlive[*v1.ServiceAccount](ctx, i.Stored, bound.Namespace, bound.Account); err != nil {
		return err
	}
	switch {
	case bound.Pod != nil:
		return requireAlive[*v1.Pod](ctx, i.Stored, bound.Namespace, *bound.Pod)
	case bound.Secret != nil:
		return requireAlive[*v1.Secret](ctx, i.Stored, bound.Namespace, *bound.Secret)
	case bound.Node != nil:
		return requireAlive[*v1.Node](ctx, i.Stored, "", *bound.Node)
	}
	return nil
}

// requireAlive has only a refusal wait for etcd. A pod's deletion time is the end of its grace period, so its token lasts through its shutdown.
func requireAlive[T catalog.Object](ctx context.Context, stored lookup.Reader, namespace string, named reference) error {
	object, err := lookup.Get[T](ctx, stored, namespace, named.Name, false)
	if err != nil || object.GetUID() != named.UID {
		object, err = lookup.Get[T](ctx, stored, namespace, named.Name, true)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	if err != nil || object.GetUID() != named.UID || object.GetDeletionTimestamp() != nil && time.Since(object.GetDeletionTimestamp().Time) > leeway {
		return fmt.Errorf("%s, which it is bound to, has been deleted: %w", named.Name, authn.ErrRevoked)
	}
	return nil
}
