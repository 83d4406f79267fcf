package controlplane_test

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/controlplane"
	"berth/controlplane/controlplanetest"
	"berth/controlplane/internal/bootstrap/pki"
)

// startProvider serves what an identity provider publishes.
func startProvider(t *testing.T, key *rsa.PublicKey) *httptest.Server {
	provider := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.URL.Path == "/keys" {
			_, _ = fmt.Fprintf(w, `{"keys": [{"kty": "RSA", "e": "AQAB", "n": %q}]}`, base64.RawURLEncoding.EncodeToString(key.N.Bytes()))
		} else {
			_, _ = fmt.Fprintf(w, `{"issuer": "https://%s", "jwks_uri": "https://%[1]s/keys"}`, r.Host)
		}
	}))
	t.Cleanup(provider.Close)
	return provider
}

func TestAnIdentityProvidersTokenLogsInAsTheFileSays(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	provider := startProvider(t, &key.PublicKey)
	file := filepath.Join(t.TempDir(), "authentication.yaml")
	configure := func(prefix string) error {
		return os.WriteFile(file, fmt.Appendf(nil, "\ufeff# Our provider.\r\n"+`apiVersion: apiserver.config.k8s.io/v1
kind: AuthenticationConfiguration
jwt:
- issuer: {url: %q, audiences: [berth], certificateAuthority: %q}
  claimValidationRules: [{expression: "claims.team == 'web'"}]
  claimMappings:
    username: {claim: sub, prefix: %q}
    groups: {claim: roles, prefix: "oidc:"}
`, provider.URL, pki.PEM(provider.Certificate().Raw), prefix), 0o600)
	}
	if err := configure(""); err != nil {
		t.Fatal(err)
	}
	c := start(t, controlplanetest.Options{Configure: func(config *controlplane.Config) { config.AuthenticationConfig = file }})
	token := func(changes jwt.MapClaims) string {
		claims := jwt.MapClaims{"iss": provider.URL, "aud": "berth", "sub": "jane", "team": "web", "roles": []string{"ops"}, "exp": time.Now().Add(time.Hour).Unix()}
		maps.Copy(claims, changes)
		signed, err := jwt.NewWithClaims(jwt.SigningMethodRS256, claims).SignedString(key)
		c.must(err)
		return signed
	}
	jane := c.withToken(token(nil))
	c.eventually("the provider is known", func() error { return equal(c.whoIs(jane), "jane") })
	review := create(c, jane.AuthenticationV1().SelfSubjectReviews(), &authenticationv1.SelfSubjectReview{})
	c.must(equal(review.Status.UserInfo.Groups, "[oidc:ops system:authenticated]"))
	c.must(forbidden(errorOf(jane.CoreV1().Pods("").List(c.ctx, metav1.ListOptions{}))))
	for _, changes := range []jwt.MapClaims{{"aud": "other"}, {"exp": time.Now().Add(-time.Hour).Unix()}, {"team": "other"}, {"iss": "https://other.test"}, {"sub": "system:serviceaccount:default:app"}} {
		if got := c.whoIs(c.withToken(token(changes))); got != "Unauthorized" {
			t.Errorf("a token with %v: got %s", changes, got)
		}
	}
	c.must(configure("oidc:"))
	c.eventually("the changed file is in force", func() error { return equal(c.whoIs(jane), "oidc:jane") })
}
