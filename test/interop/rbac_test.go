package interop

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/test/framework/host"
)

const rbacPath = "/apis/rbac.authorization.k8s.io/v1"

type question = authorizationv1.SubjectAccessReviewSpec

func (s *server) allows(asked question) bool {
	return post(s, "/apis/authorization.k8s.io/v1/subjectaccessreviews", &authorizationv1.SubjectAccessReview{Spec: asked}).Status.Allowed
}

// dice draws from few words, so that rules and requests often meet.
type dice struct{ *rand.Rand }

// one picks among words that are separated by commas.
func (d dice) one(words string) string {
	all := strings.Split(words, ",")
	return all[d.IntN(len(all))]
}

func (d dice) some(words string) (picked []string) {
	for range 1 + d.IntN(2) {
		picked = append(picked, d.one(words))
	}
	return picked
}

func (d dice) rules(namespaced bool) (rules []rbacv1.PolicyRule) {
	for range 2 + d.IntN(6) {
		rule := rbacv1.PolicyRule{Verbs: d.some("get,list,update,GET,g*,*,*,*")}
		if !namespaced && d.IntN(3) == 0 {
			rule.NonResourceURLs = d.some("/a,/a/,/a/*,/a*,/a/b,/a/**,/*/b,*")
		} else {
			rule.APIGroups = d.some(",apps,*,*")
			rule.Resources = d.some("pods,deployments,pods/log,deployments/scale,*/scale,pods/*,*/*,*,*")
			if d.IntN(3) == 0 {
				rule.ResourceNames = d.some("web,db,*,")
			}
		}
		rules = append(rules, rule)
	}
	return rules
}

func (d dice) subjects(namespaced bool) (subjects []rbacv1.Subject) {
	for range 1 + d.IntN(2) {
		subject := rbacv1.Subject{Kind: d.one("User,Group,ServiceAccount")}
		switch subject.Kind {
		case rbacv1.UserKind:
			subject.Name = d.one("ann,bob,staff,robot,*,system:serviceaccount:north:robot")
		case rbacv1.GroupKind:
			subject.Name = d.one("staff,guests,ann,*,system:serviceaccounts:south")
		default:
			subject.Name = d.one("robot,ann")
			if !namespaced || d.IntN(2) == 0 {
				subject.Namespace = d.one("north,south")
			}
		}
		subjects = append(subjects, subject)
	}
	return subjects
}

func (d dice) question() question {
	asked := question{
		User:   d.one("ann,bob,Ann,staff,robot,system:serviceaccount:north:robot,system:serviceaccount:south:robot,system:serviceaccount:south:ann,system:serviceaccount::robot"),
		Groups: d.some("staff,guests,ann,others,others,system:serviceaccounts:south"),
	}
	verb := d.one("get,list,update,delete,*")
	if d.IntN(5) == 0 {
		asked.NonResourceAttributes = &authorizationv1.NonResourceAttributes{Verb: verb, Path: d.one("/a,/a/,/ab,/a/b,/a/b/c,/c/b,/,*")}
		return asked
	}
	asked.ResourceAttributes = &authorizationv1.ResourceAttributes{
		Verb: verb, Namespace: d.one("north,north,south,south,missing,"), Group: d.one(",apps,batch,*"),
		Resource: d.one("pods,deployments,secrets,*"), Subresource: d.one(",,log,scale,*"), Name: d.one(",web,db,*"),
	}
	return asked
}

// installPolicy replaces the random roles and bindings. Its last binding of each kind shows when the caches have them all.
func (p pair) installPolicy(d dice, marker string) {
	const roles = "role-0,role-1,role-2,role-3,missing"
	meta := func(name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Name: name, Labels: map[string]string{"random": "true"}}
	}
	p.deleteAll(rbacPath+"/clusterroles", rbacPath+"/clusterrolebindings")
	for i := range 4 {
		p.create(rbacPath+"/clusterroles", &rbacv1.ClusterRole{ObjectMeta: meta(fmt.Sprint("role-", i)), Rules: d.rules(false)})
		p.create(rbacPath+"/clusterrolebindings", &rbacv1.ClusterRoleBinding{
			ObjectMeta: meta(fmt.Sprint("binding-", i)), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: d.one(roles)}, Subjects: d.subjects(false),
		})
	}
	for _, namespace := range []string{"north", "south"} {
		in := rbacPath + "/namespaces/" + namespace
		p.deleteAll(in+"/roles", in+"/rolebindings")
		for i := range 3 {
			p.create(in+"/roles", &rbacv1.Role{ObjectMeta: meta(fmt.Sprint("role-", i)), Rules: d.rules(true)})
		}
		for i := range 10 {
			p.create(in+"/rolebindings", &rbacv1.RoleBinding{
				ObjectMeta: meta(fmt.Sprint("binding-", i)), RoleRef: rbacv1.RoleRef{Kind: d.one("Role,ClusterRole"), Name: d.one(roles)}, Subjects: d.subjects(true),
			})
		}
	}

	subjects := []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: marker}}
	may := func(verb string) []rbacv1.PolicyRule {
		return []rbacv1.PolicyRule{{Verbs: []string{verb}, APIGroups: []string{""}, Resources: []string{"markers"}}}
	}
	p.create(rbacPath+"/clusterroles", &rbacv1.ClusterRole{ObjectMeta: meta(marker), Rules: may("get")})
	p.create(rbacPath+"/clusterrolebindings", &rbacv1.ClusterRoleBinding{ObjectMeta: meta(marker), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: marker}, Subjects: subjects})
	p.create(rbacPath+"/namespaces/north/roles", &rbacv1.Role{ObjectMeta: meta(marker), Rules: may("list")})
	p.create(rbacPath+"/namespaces/north/rolebindings", &rbacv1.RoleBinding{ObjectMeta: meta(marker), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: marker}, Subjects: subjects})
	for _, verb := range []string{"get", "list"} {
		p.awaitAllowed(question{User: marker, ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: verb, Namespace: "north", Resource: "markers"}})
	}
}

func (p pair) deleteAll(collections ...string) {
	for _, s := range p.servers() {
		for _, collection := range collections {
			host.Equal(p.host, "deleting "+collection, s.send(http.MethodDelete, collection+"?labelSelector=random", nil, nil).code, http.StatusOK)
		}
	}
}

func (p pair) awaitAllowed(asked question) {
	for _, s := range p.servers() {
		p.host.Eventually(func() error {
			if !s.allows(asked) {
				return fmt.Errorf("%s does not allow %s", s.url, host.JSON(p.host, asked))
			}
			return nil
		})
	}
}

func TestBothServersDecideAlikeOnRandomPolicies(t *testing.T) {
	const policies, questionsEach = 10, 400
	host.On(t, "", func(h *host.Host) {
		p := newPair(h, h.StartKubernetes())
		for _, name := range []string{"north", "south"} {
			p.create("/api/v1/namespaces", &v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
		}
		allowed := 0
		for seed := range uint64(policies) {
			d := dice{rand.New(rand.NewPCG(seed, 0))}
			p.installPolicy(d, fmt.Sprint("marker-", seed))
			for range questionsEach {
				asked := d.question()
				want := p.kubernetes.allows(asked)
				if p.berth.allows(asked) != want {
					h.T.Fatalf("seed %d: Kubernetes answers %t to %s, and Berth the opposite", seed, want, host.JSON(h, asked))
				}
				if want {
					allowed++
				}
			}
		}
		const total = policies * questionsEach
		h.T.Logf("%d reviews, %d allowed", total, allowed)
		if min(allowed, total-allowed) < total/5 {
			h.T.Errorf("%d of %d reviews were allowed, so one outcome is hardly tested", allowed, total)
		}
	})
}
