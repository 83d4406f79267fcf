package controlplane_test

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509/pkix"
	"errors"
	"net/http"
	"testing"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"berth/controlplane/controlplanetest"
	"berth/internal/api/policyfeed"
	"berth/internal/trust"
)

// as returns a client that impersonates.
func (c *cluster) as(user string, groups ...string) *kubernetes.Clientset {
	config := rest.CopyConfig(c.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: user, Groups: groups}
	return kubernetes.NewForConfigOrDie(config)
}

// bind gives a user a ClusterRole everywhere, by a binding with the role's name.
func (c *cluster) bind(user, role string) {
	c.t.Helper()
	create(c, c.client.RbacV1().ClusterRoleBindings(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: named(user + "-" + role), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: role}, Subjects: []rbacv1.Subject{{Kind: "User", Name: user}},
	})
}

func (c *cluster) grant(user, role string, rules ...rbacv1.PolicyRule) {
	c.t.Helper()
	create(c, c.client.RbacV1().ClusterRoles(), &rbacv1.ClusterRole{ObjectMeta: named(role), Rules: rules})
	c.bind(user, role)
}

func rule(verb, group, resource string, names ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{Verbs: []string{verb}, APIGroups: []string{group}, Resources: []string{resource}, ResourceNames: names}
}

func forbidden(err error) error {
	if apierrors.IsForbidden(err) {
		return nil
	}
	return cmp.Or(err, errors.New("it was allowed"))
}

func (c *cluster) watchConfigMaps(client kubernetes.Interface) watch.Interface {
	c.t.Helper()
	stream, err := client.CoreV1().ConfigMaps("default").Watch(c.ctx, metav1.ListOptions{})
	c.must(err)
	c.t.Cleanup(stream.Stop)
	return stream
}

// awaitEvent reads on until a watch shows an object, or with "" until it ends.
func (c *cluster) awaitEvent(stream watch.Interface, name string) {
	c.t.Helper()
	for deadline := time.After(timeout); ; {
		select {
		case <-deadline:
			c.t.Fatalf("the watch has neither ended nor shown %q", name)
		case event, open := <-stream.ResultChan():
			if object, isObject := event.Object.(metav1.Object); !open && name == "" || isObject && object.GetName() == name {
				return
			} else if !open {
				c.t.Fatalf("the watch has ended before %s", name)
			}
		}
	}
}

func TestAWatchEndsWithItsRightOrCredentialAndNoOtherDoes(t *testing.T) {
	c := start(t, controlplanetest.Options{})
	for _, user := range []string{"jane", "john", "system:serviceaccount:default:app"} {
		c.bind(user, "view")
	}
	jane, john := c.watchConfigMaps(c.as("jane")), c.watchConfigMaps(c.as("john"))
	app := c.watchConfigMaps(c.withToken(c.newAccountToken("app")))

	c.must(c.client.RbacV1().ClusterRoleBindings().Delete(c.ctx, "jane-view", metav1.DeleteOptions{}))
	c.must(forbidden(errorOf(c.as("jane").CoreV1().Pods("").List(c.ctx, metav1.ListOptions{}))))
	c.awaitEvent(jane, "")
	c.must(c.client.CoreV1().ServiceAccounts("default").Delete(c.ctx, "app", metav1.DeleteOptions{}))
	c.awaitEvent(app, "")
	create(c, c.client.CoreV1().ConfigMaps("default"), &v1.ConfigMap{ObjectMeta: named("later")})
	c.awaitEvent(john, "later")
}

func TestNoRoleOpensWhatIsNotForRoles(t *testing.T) {
	c := start(t, controlplanetest.Options{})
	const reader = "system:serviceaccount:default:reader"
	c.grant(reader, "reader", rule("get", "*", "*"), rbacv1.PolicyRule{Verbs: []string{"*"}, NonResourceURLs: []string{"*"}})
	caller := rest.AnonymousClientConfig(c.Config)
	token := "Bearer " + c.newAccountToken("reader")
	for path, want := range map[string]int{
		"/metrics":                                         http.StatusOK,
		"/berth/v1/snapshot":                               http.StatusForbidden,
		"/berth/v1/users":                                  http.StatusForbidden,
		policyfeed.Path:                                    http.StatusForbidden,
		policyfeed.RevisionPath + "default":                http.StatusForbidden,
		"/api/v1/namespaces/default/pods/none/log":         http.StatusNotFound,
		"/api/v1/namespaces/default/pods/none/exec":        http.StatusForbidden,
		"/api/v1/namespaces/default/pods/none/attach":      http.StatusForbidden,
		"/api/v1/namespaces/default/pods/none/portforward": http.StatusForbidden,
	} {
		if got := c.statusOf(caller, token, path); got != want {
			t.Errorf("%s: got %d, want %d", path, got, want)
		}
	}
	c.bind(trust.NodeUserPrefix+"a", "cluster-admin")
	c.must(forbidden(errorOf(c.as(trust.NodeUserPrefix+"a", trust.NodeGroup).CoreV1().Secrets("").List(c.ctx, metav1.ListOptions{}))))
}

func TestAnAggregateFollowsItsParts(t *testing.T) {
	c := start(t, controlplanetest.Options{Controllers: true})
	c.bind("jane", "admin")
	listNodes := func() error { return errorOf(c.as("jane").CoreV1().Nodes().List(c.ctx, metav1.ListOptions{})) }
	c.must(forbidden(listNodes()))
	meta := metav1.ObjectMeta{Name: "nodes", Labels: map[string]string{"rbac.authorization.k8s.io/aggregate-to-view": "true"}}
	create(c, c.client.RbacV1().ClusterRoles(), &rbacv1.ClusterRole{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{rule("list", "", "nodes")}})
	c.eventually("admin has the new right", listNodes)
	c.must(c.client.RbacV1().ClusterRoles().Delete(c.ctx, "nodes", metav1.DeleteOptions{}))
	c.eventually("it has lost it", func() error { return forbidden(listNodes()) })
}

func TestAnApprovedRequestGivesACertificateThatLogsIn(t *testing.T) {
	c := start(t, controlplanetest.Options{Controllers: true})
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	c.must(err)
	requestFor := func(subject pkix.Name) *certificatesv1.CertificateSigningRequest {
		request, err := cert.MakeCSR(key, &subject, nil, nil)
		c.must(err)
		return &certificatesv1.CertificateSigningRequest{ObjectMeta: metav1.ObjectMeta{GenerateName: "user-"}, Spec: certificatesv1.CertificateSigningRequestSpec{
			Request: request, SignerName: certificatesv1.KubeAPIServerClientSignerName, Usages: []certificatesv1.KeyUsage{certificatesv1.UsageClientAuth},
			Username: "forged", ExpirationSeconds: new(int32(600)),
		}}
	}
	c.grant("clerk", "requests", rule("*", certificatesv1.GroupName, "certificatesigningrequests"), rule("update", certificatesv1.GroupName, "certificatesigningrequests/approval"))
	requests := c.as("clerk").CertificatesV1().CertificateSigningRequests()
	approve := func(request *certificatesv1.CertificateSigningRequest) error {
		request.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{Type: certificatesv1.CertificateApproved, Status: v1.ConditionTrue}}
		return errorOf(requests.UpdateApproval(c.ctx, request.Name, request, metav1.UpdateOptions{}))
	}
	outcome := func(request *certificatesv1.CertificateSigningRequest) (status certificatesv1.CertificateSigningRequestStatus) {
		c.must(approve(request))
		c.eventually("the signer has answered", func() error {
			stored, err := requests.Get(c.ctx, request.Name, metav1.GetOptions{})
			status = stored.Status
			return cmp.Or(err, equal(len(status.Certificate) > 0 || len(status.Conditions) > 1, "true"))
		})
		return status
	}

	c.must(forbidden(errorOf(requests.Create(c.ctx, requestFor(pkix.Name{CommonName: "jane", Organization: []string{"system:masters"}}), metav1.CreateOptions{}))))
	jane := create(c, requests, requestFor(pkix.Name{CommonName: "jane"}))
	c.must(equal(jane.Spec.Username, "clerk"))
	c.must(forbidden(approve(jane)))
	c.bind("clerk", "system:certificates.k8s.io:kube-apiserver-client-approver")
	config := rest.AnonymousClientConfig(c.Config)
	config.CertData = outcome(jane).Certificate
	config.KeyData, err = keyutil.MarshalPrivateKeyToPEM(key)
	c.must(err)
	c.must(equal(c.whoIs(kubernetes.NewForConfigOrDie(config)), "jane"))
	certificates, err := cert.ParseCertsPEM(config.CertData)
	c.must(cmp.Or(err, equal(certificates[0].NotAfter.Sub(certificates[0].NotBefore), "11m0s")))

	refused := outcome(create(c, requests, requestFor(pkix.Name{CommonName: trust.ControlPlaneUser})))
	c.must(cmp.Or(equal(len(refused.Certificate), "0"), equal(refused.Conditions[1].Type, "Failed")))
}
