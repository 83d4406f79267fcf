package authn

import (
	"context"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"

	"berth/controlplane/internal/bootstrap/join"
)

// TokenChecker is join.Tokens.
type TokenChecker interface {
	Check(ctx context.Context, token string) (id string, err error)
}

// JoinTokens authenticates the bearer tokens that have the form of a join token.
func JoinTokens(tokens TokenChecker) authenticator.Token {
	return authenticator.TokenFunc(func(ctx context.Context, token string) (*authenticator.Response, bool, error) {
		if !join.IsToken(token) {
			return nil, false, nil
		}
		id, err := tokens.Check(ctx, token)
		if err != nil {
			return nil, false, err
		}
		return &authenticator.Response{User: &user.DefaultInfo{
			Name:   "berth:token:" + id,
			Groups: []string{user.AllAuthenticated},
			Extra:  map[string][]string{extraToken: {id}},
		}}, true, nil
	})
}
