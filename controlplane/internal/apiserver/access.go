package apiserver

import (
	"net/http"
	"slices"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/group"
	tokenunion "k8s.io/apiserver/pkg/authentication/token/union"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"

	"berth/controlplane/internal/apiserver/authn"
	"berth/controlplane/internal/bootstrap/join"
)

// bearerTokens is the union of the authenticators of tokens. Only a ServiceAccount's can be for another audience than the API.
func bearerTokens(config Config, joinTokens join.Tokens) authenticator.Token {
	forAPI := []authenticator.Token{authn.JoinTokens(joinTokens), config.Users}
	if config.Providers != nil {
		forAPI = append(forAPI, inAllAuthenticated(config.Providers))
	}
	return tokenunion.New(
		inAllAuthenticated(config.Accounts),
		authenticator.WrapAudienceAgnosticToken(authenticator.Audiences{config.Accounts.URL}, tokenunion.New(forAPI...)),
	)
}

func inAllAuthenticated(tokens authenticator.Token) authenticator.Token {
	return group.NewTokenGroupAdder(tokens, []string{user.AllAuthenticated})
}

// streamsAreCreates gives a shell or a tunnel the verb create, also when it is opened by a websocket's GET.
// A role that may get everything would otherwise be one that may run anything.
type streamsAreCreates struct{ request.RequestInfoResolver }

func (s streamsAreCreates) NewRequestInfo(r *http.Request) (*request.RequestInfo, error) {
	info, err := s.RequestInfoResolver.NewRequestInfo(r)
	if err != nil {
		return info, err //nolint:wrapcheck // The library says what was being done.
	}
	ofPod := info.Resource == "pods" && slices.Contains([]string{"exec", "attach", "portforward"}, info.Subresource)
	ofNode := info.Resource == "nodes" && info.Subresource == "proxy" && r.Header.Get("Upgrade") != ""
	if ofPod || ofNode {
		info.Verb = "create"
	}
	return info, nil
}
