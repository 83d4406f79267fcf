package authn

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/request/bearertoken"
	"k8s.io/apiserver/pkg/authentication/token/union"
	"k8s.io/apiserver/pkg/authentication/user"
)

// checkedTokens knows one join token, and remembers what it was asked.
type checkedTokens struct{ asked []string }

func (c *checkedTokens) Check(_ context.Context, token string) (string, error) {
	c.asked = append(c.asked, token)
	if token != "abcdefgh.secret" {
		return "", errors.New("the join token is unknown")
	}
	return "abcdefgh", nil
}

func TestOnlyAJoinTokenIsLookedUpAsOne(t *testing.T) {
	other := authenticator.TokenFunc(func(_ context.Context, token string) (*authenticator.Response, bool, error) {
		return &authenticator.Response{User: &user.DefaultInfo{Name: "other"}}, strings.Count(token, ".") == 2, nil
	})
	tokens := &checkedTokens{}
	all := bearertoken.New(union.New(JoinTokens(tokens), other))
	for token, want := range map[string]string{"abcdefgh.secret": "berth:token:abcdefgh", "abcdefgh.payload.signature": "other", "plain": ""} {
		request := httptest.NewRequest(http.MethodGet, "/", nil)
		request.Header.Set("Authorization", "Bearer "+token)
		response, known, err := all.AuthenticateRequest(request)
		if known != (want != "") || (err == nil) != known || known && response.User.GetName() != want {
			t.Errorf("%s: got %+v, %v, want the user %q", token, response, err, want)
		}
	}
	if !slices.Equal(tokens.asked, []string{"abcdefgh.secret"}) {
		t.Errorf("the store was asked for %v", tokens.asked)
	}
}
