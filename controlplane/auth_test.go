package controlplane_test

import (
	"crypto/x509/pkix"
	"net/http"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"berth/controlplane"
	"berth/controlplane/controlplanetest"
	"berth/controlplane/internal/bootstrap/pki"
	"berth/internal/trust"
)

// statusOf returns the code of a caller's GET.
func (c *cluster) statusOf(caller *rest.Config, authorization, path string) int {
	c.t.Helper()
	client, err := rest.HTTPClientFor(caller)
	c.must(err)
	request, err := http.NewRequestWithContext(c.ctx, http.MethodGet, caller.Host+path, nil)
	c.must(err)
	if authorization != "" {
		request.Header.Set("Authorization", authorization)
	}
	response, err := client.Do(request)
	c.must(err)
	c.must(response.Body.Close())
	return response.StatusCode
}

func TestEachCallerGetsItsOwnRightsAndNoMore(t *testing.T) {
	c := start(t, controlplanetest.Options{})
	keys, err := pki.Load(controlplane.KeysFolder(c.DataDir))
	c.must(err)
	anonymous := rest.AnonymousClientConfig(c.Config)
	withCertificate := func(name string, groups ...string) *rest.Config {
		config := rest.CopyConfig(anonymous)
		config.CertData, config.KeyData, err = keys.Authority.Issue(pki.Identity{Subject: pkix.Name{CommonName: name, Organization: groups}, Lifetime: time.Hour})
		c.must(err)
		return config
	}
	node := rest.CopyConfig(c.Config)
	node.Impersonate = rest.ImpersonationConfig{UserName: trust.NodeUserPrefix + "a", Groups: []string{trust.NodeGroup}}
	admin, err := controlplane.NewAdmin(c.DataDir)
	c.must(err)
	invitation, err := admin.CreateToken(c.ctx, time.Hour)
	c.must(err)

	paths := []string{"/livez/ping", "/livez", "/version", "/api/v1/nodes", "/api/v1/secrets"}
	const healthOnly = "[403 200 403 403 403]"
	const discoveryOnly = "[403 200 200 403 403]"
	const unauthorized = "[401 401 401 401 401]"
	for _, test := range []struct {
		name                string
		caller              *rest.Config
		authorization, want string
	}{
		{"an administrator", c.Config, "", "[200 200 200 200 200]"},
		{"a node", node, "", "[403 200 200 200 403]"},
		{"nobody", anonymous, "", healthOnly},
		{"a join token", anonymous, "Bearer " + invitation.Token, healthOnly},
		{"a user who is neither", withCertificate("jane", "developers"), "", discoveryOnly},
		{"a node's name without its group", withCertificate(trust.NodeUserPrefix + "a"), "", discoveryOnly},
		{"a node whose name is not bound to its key", withCertificate(trust.NodeUserPrefix+"a", trust.NodeGroup), "", healthOnly},
		{"a wrong join token", anonymous, "Bearer " + invitation.Token + "x", unauthorized},
		{"a token of another sort", anonymous, "Bearer header.payload.signature", unauthorized},
		{"a wrong token with an administrator's certificate", c.Config, "Bearer wrong", unauthorized},
		{"another scheme with an administrator's certificate", c.Config, "Basic YTpi", unauthorized},
	} {
		var codes []int
		for _, path := range paths {
			codes = append(codes, c.statusOf(test.caller, test.authorization, path))
		}
		if err := equal(codes, test.want); err != nil {
			t.Errorf("%s on %v: %v", test.name, paths, err)
		}
	}
}
