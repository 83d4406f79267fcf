package interop

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"berth/test/framework/host"
)

func TestBothServersGuardRightsAlike(t *testing.T) {
	host.On(t, "", func(h *host.Host) {
		p := newPair(h, h.StartKubernetes(withoutDefaultTaints))
		p.compare(p.scripts("access/*")...)
		p.compareAccountWithoutBinding()
		p.compareImpersonation()
		p.compareStrangers()
	})
}

func (s *server) withToken(token string) *server {
	config := rest.AnonymousClientConfig(s.config)
	config.BearerToken = token
	return newServer(s.host, config)
}

// asNewAccount makes a ServiceAccount in the default namespace, and returns the servers as its token reaches them.
func (p pair) asNewAccount(name string) pair {
	const accounts = "/api/v1/namespaces/default/serviceaccounts"
	p.create(accounts, &v1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}})
	login := func(s *server) *server {
		return s.withToken(post(s, accounts+"/"+name+"/token", &authenticationv1.TokenRequest{}).Status.Token)
	}
	return pair{p.host, login(p.kubernetes), login(p.berth)}
}

func (p pair) expectGet(path string, header http.Header, kubernetes, berth int) {
	got := [2]int{p.kubernetes.send(http.MethodGet, path, header, nil).code, p.berth.send(http.MethodGet, path, header, nil).code}
	if want := [2]int{kubernetes, berth}; got != want {
		p.host.T.Errorf("GET %s with %v: Kubernetes and Berth answered %v, want %v", path, header, got, want)
	}
}

func (p pair) compareAccountWithoutBinding() {
	account := p.asNewAccount("unbound")
	for path := range strings.FieldsSeq("/api /api/v1 /apis /apis/apps/v1 /version /openapi/v3 /healthz /livez /readyz /.well-known/openid-configuration /openid/v1/jwks") {
		account.expectGet(path, http.Header{"Accept": {"*/*"}}, http.StatusOK, http.StatusOK)
	}
	for path := range strings.FieldsSeq("/ /metrics /debug/pprof/ /readyz/ping /api/v1/namespaces/default/serviceaccounts/unbound") {
		account.expectGet(path, nil, http.StatusForbidden, http.StatusForbidden)
	}
	for _, list := range p.berth.resourceLists() {
		prefix := "/apis/"
		if list.GroupVersion == "v1" {
			prefix = "/api/"
		}
		for _, resource := range list.APIResources {
			account.expectGet(prefix+list.GroupVersion+"/namespaces/default/"+strings.Replace(resource.Name, "/", "/a/", 1), nil, http.StatusForbidden, http.StatusForbidden)
		}
	}

}

func (p pair) compareStrangers() {
	anonymous := pair{p.host, p.kubernetes.withToken(""), p.berth.withToken("")}
	anonymous.expectGet("/readyz", nil, http.StatusOK, http.StatusOK)
	anonymous.expectGet("/api", nil, http.StatusForbidden, http.StatusForbidden)
	anonymous.expectGet("/version", nil, http.StatusOK, http.StatusForbidden)
	p.documented("| `anonymous` |")
	p.create(rbacPath+"/clusterrolebindings", &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "strangers"}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "system:discovery"},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.GroupKind, Name: "system:unauthenticated"}},
	})
	p.awaitAllowed(question{Groups: []string{"system:unauthenticated"}, NonResourceAttributes: &authorizationv1.NonResourceAttributes{Verb: "get", Path: "/api"}})
	anonymous.expectGet("/api", nil, http.StatusOK, http.StatusOK)
	pair{p.host, p.kubernetes.withToken("wrong"), p.berth.withToken("wrong")}.expectGet("/api", nil, http.StatusUnauthorized, http.StatusUnauthorized)
}

func (p pair) compareImpersonation() {
	account := p.asNewAccount("deputy")
	may := func(group, resource, name string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{Verbs: []string{"impersonate"}, APIGroups: []string{group}, Resources: []string{resource}, ResourceNames: []string{name}}
	}
	meta := metav1.ObjectMeta{Name: "deputy"}
	p.create(rbacPath+"/clusterroles", &rbacv1.ClusterRole{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{
		may("", "users", "ann"), may("", "groups", "staff"), may("", "serviceaccounts", "unbound"),
		may(authenticationv1.GroupName, "uids", "u1"), may(authenticationv1.GroupName, "userextras/scope", "read"),
	}})
	p.create(rbacPath+"/clusterrolebindings", &rbacv1.ClusterRoleBinding{
		ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "deputy"}, Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: "default", Name: "deputy"}},
	})
	p.awaitAllowed(question{User: "system:serviceaccount:default:deputy", ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "impersonate", Resource: "users", Name: "ann"}})

	for headers, code := range map[string]int{
		"User=ann":             http.StatusCreated,
		"User=ann Group=staff": http.StatusCreated,
		"User=ann Group=staff Uid=u1 Extra-Scope=read":           http.StatusCreated,
		"User=system:serviceaccount:default:unbound":             http.StatusCreated,
		"User=system:serviceaccount:default:unbound Group=staff": http.StatusCreated,
		"User=system:serviceaccount:default:default":             http.StatusForbidden,
		"User=bob":                          http.StatusForbidden,
		"User=system:node:a":                http.StatusForbidden,
		"User=system:anonymous":             http.StatusForbidden,
		"User=ann Group=system:masters":     http.StatusForbidden,
		"User=ann Group=staff Group=guests": http.StatusForbidden,
		"User=ann Uid=u2":                   http.StatusForbidden,
		"User=ann Extra-Scope=write":        http.StatusForbidden,
		"User=ann Extra-Other=read":         http.StatusForbidden,
	} {
		header := http.Header{}
		for field := range strings.FieldsSeq(headers) {
			name, value, _ := strings.Cut(field, "=")
			header.Add("Impersonate-"+name, value)
		}
		var identities []string
		for _, s := range account.servers() {
			response := s.send(http.MethodPost, "/apis/authentication.k8s.io/v1/selfsubjectreviews", header, []byte("{}"))
			host.Equal(p.host, s.url+" impersonating "+headers, response.code, code)
			if code == http.StatusCreated {
				var review authenticationv1.SelfSubjectReview
				p.host.Must(json.Unmarshal(response.body, &review))
				identities = append(identities, host.JSON(p.host, review.Status))
			}
		}
		if code == http.StatusCreated {
			host.Equal(p.host, "the identity with "+headers, identities[1], identities[0])
		}
	}
}
