package kubeletapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"

	"berth/internal/trust"
)

// kubernetes knows the token "good", and lets the user monitor do anything.
type kubernetes struct {
	reviewer
	calls int
	err   error
}

func newKubernetes() *kubernetes {
	k := &kubernetes{}
	k.reviewToken = func(_ context.Context, review *authenticationv1.TokenReview) (*authenticationv1.TokenReview, error) {
		k.calls++
		review.Status.Authenticated = review.Spec.Token == "good"
		return review, k.err
	}
	k.reviewAccess = func(_ context.Context, review *authorizationv1.SubjectAccessReview) (*authorizationv1.SubjectAccessReview, error) {
		k.calls++
		review.Status.Allowed = review.Spec.User == "monitor"
		return review, k.err
	}
	return k
}

func TestATokensReviewIsRememberedForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := newKubernetes()
		expect := func(token string, want error, calls int) {
			t.Helper()
			k.calls = 0
			if _, err := k.userOf(t.Context(), token); !errors.Is(err, want) || k.calls != calls {
				t.Errorf("%s: got %v after %d calls, want %v after %d", token, err, k.calls, want, calls)
			}
		}
		expect("good", nil, 1)
		expect("bad", errBadToken, 1)
		expect("bad", errBadToken, 0)
		time.Sleep(refusalLife)
		expect("bad", errBadToken, 1)
		for i := range 3 * maxAnswers {
			expect(fmt.Sprint(i), errBadToken, 1)
		}
		expect("good", nil, 0)
		if kept := len(k.tokens.byHash); kept > maxAnswers {
			t.Errorf("%d answers are kept", kept)
		}
		time.Sleep(grantLife)
		k.err = errors.New("no route")
		expect("good", errCannotAsk, 1)
		k.err = nil
		expect("good", nil, 1)
	})
}

func TestOnlyTheSameReadIsAllowedFromMemory(t *testing.T) {
	k := newKubernetes()
	for _, test := range []struct {
		user, verb, subresource string
		calls                   int
	}{
		{"monitor", "get", "metrics", 1}, {"monitor", "get", "metrics", 1}, {"monitor", "get", "proxy", 2}, {"other", "get", "metrics", 3},
		{"monitor", "create", "proxy", 4}, {"monitor", "create", "proxy", 5},
	} {
		allowed, err := k.allows(t.Context(), authenticationv1.UserInfo{Username: test.user}, authorizationv1.ResourceAttributes{Verb: test.verb, Subresource: test.subresource})
		if err != nil || allowed != (test.user == "monitor") || k.calls != test.calls {
			t.Errorf("%+v: got %t (%v) after %d calls", test, allowed, err, k.calls)
		}
	}
}

func TestATokenNeverPassesForTheControlPlane(t *testing.T) {
	k := newKubernetes()
	for _, auth := range []Auth{{}, {ClientCAFile: "ca.crt"}} {
		for _, hasCertificate := range []bool{false, true} {
			who := caller{authenticationv1.UserInfo{Username: trust.ControlPlaneUser}, hasCertificate}
			// With other CAs than the cluster's, even that name in a certificate is for the API server to judge.
			want := hasCertificate && auth.ClientCAFile == ""
			if allowed, err := auth.authorize(t.Context(), &k.reviewer, who, []authorizationv1.ResourceAttributes{{}}); allowed != want || err != nil {
				t.Errorf("%+v with a certificate: %t: got %t (%v)", auth, hasCertificate, allowed, err)
			}
		}
	}
}

func TestTokensCanBeTurnedOff(t *testing.T) {
	k := newKubernetes()
	request := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "https://node/pods", nil)
	request.Header.Set("Authorization", "Bearer good")
	for _, on := range []bool{true, false} {
		if _, err := (Auth{BearerTokens: on}).authenticate(request, &k.reviewer); (err == nil) != on {
			t.Errorf("with tokens on: %t: got the error %v", on, err)
		}
	}
}

func TestARequestNeedsTheKubeletsPermission(t *testing.T) {
	for request, want := range map[string]string{
		"GET /metrics/resource":      "get metrics",
		"GET /stats/summary":         "get stats",
		"GET /pods":                  "get pods, get proxy",
		"GET /healthz":               "get healthz, get proxy",
		"GET /containerLogs/a/b/c":   "get proxy",
		"GET /metricsx":              "get proxy",
		"POST /stats/summary":        "create proxy",
		"GET /exec/a/b/c websocket":  "create proxy",
		"GET /metrics/any websocket": "create proxy",
	} {
		words := append(strings.Fields(request), "")
		r := httptest.NewRequest(words[0], words[1], nil)
		r.Header.Set("Upgrade", words[2])
		var got []string
		for _, permission := range attributesOf(r, "node") {
			got = append(got, permission.Verb+" "+permission.Subresource)
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("%s: got %q, want %q", request, got, want)
		}
	}
}
