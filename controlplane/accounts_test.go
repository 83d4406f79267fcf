package controlplane_test

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	gooidc "github.com/coreos/go-oidc"
	"github.com/golang-jwt/jwt/v5"
	authenticationv1 "k8s.io/api/authentication/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"berth/controlplane"
	"berth/controlplane/controlplanetest"
	"berth/internal/trust"
)

func (c *cluster) createPod(name, node string, change func(*v1.PodSpec)) *v1.Pod {
	c.t.Helper()
	pod := &v1.Pod{ObjectMeta: named(name), Spec: v1.PodSpec{NodeName: node, Containers: []v1.Container{{Name: "main", Image: "example.test/app:1"}}}}
	change(&pod.Spec)
	return create(c, c.client.CoreV1().Pods("default"), pod)
}

func asItIs(*v1.PodSpec) {}

func boundTo(pod *v1.Pod, audiences ...string) *authenticationv1.TokenRequest {
	return &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		Audiences: audiences, BoundObjectRef: &authenticationv1.BoundObjectReference{Kind: "Pod", APIVersion: "v1", Name: pod.Name, UID: pod.UID},
	}}
}

func (c *cluster) token(account string, request *authenticationv1.TokenRequest) string {
	c.t.Helper()
	issued, err := c.client.CoreV1().ServiceAccounts("default").CreateToken(c.ctx, account, request, metav1.CreateOptions{})
	c.must(err)
	return issued.Status.Token
}

func (c *cluster) newAccountToken(name string) string {
	c.t.Helper()
	create(c, c.client.CoreV1().ServiceAccounts("default"), &v1.ServiceAccount{ObjectMeta: named(name)})
	return c.token(name, &authenticationv1.TokenRequest{})
}

func (c *cluster) withToken(token string) *kubernetes.Clientset {
	config := rest.AnonymousClientConfig(c.Config)
	config.BearerToken = token
	return kubernetes.NewForConfigOrDie(config)
}

// whoIs returns a client's user name, or why it has none.
func (c *cluster) whoIs(client kubernetes.Interface) string {
	review, err := client.AuthenticationV1().SelfSubjectReviews().Create(c.ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return string(apierrors.ReasonForError(err))
	}
	return review.Status.UserInfo.Username
}

func TestATokenDiesWithItsPodOrAccount(t *testing.T) {
	c := start(t, controlplanetest.Options{})
	unbound := c.withToken(c.newAccountToken("app"))
	asApp := func(spec *v1.PodSpec) { spec.ServiceAccountName = "app" }
	ofPod := c.withToken(c.token("app", boundTo(c.createPod("web", "a", asApp))))
	const app = "system:serviceaccount:default:app"
	c.must(equal(c.whoIs(ofPod), app))

	pods := c.client.CoreV1().Pods("default")
	c.must(pods.Delete(c.ctx, "web", metav1.DeleteOptions{}))
	if c.whoIs(ofPod) != app {
		t.Error("a pod has lost its token during its grace period")
	}
	c.must(pods.Delete(c.ctx, "web", *metav1.NewDeleteOptions(0)))
	c.createPod("web", "a", asApp)
	c.eventually("the pod's token is refused", func() error { return equal(c.whoIs(ofPod), "Unauthorized") })

	c.must(equal(c.whoIs(unbound), app))
	c.must(c.client.CoreV1().ServiceAccounts("default").Delete(c.ctx, "app", metav1.DeleteOptions{}))
	c.must(equal(c.whoIs(unbound), "Unauthorized"))
	c.newAccountToken("app")
	c.must(equal(c.whoIs(unbound), "Unauthorized"))
}

func TestATokenIsOnlyGoodUnchangedAndForItsAudience(t *testing.T) {
	c := start(t, controlplanetest.Options{})
	good := c.newAccountToken("app")
	forVault := c.token("app", &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{Audiences: []string{"vault"}}})
	other := strings.Split(c.newAccountToken("other"), ".")
	parts := strings.Split(good, ".")
	unsigned := jwt.NewWithClaims(jwt.SigningMethodNone, jwt.MapClaims{})
	unsignedHeader, err := unsigned.SigningString()
	c.must(err)
	for name, token := range map[string]string{
		"another audience":      forVault,
		"another one's claims":  parts[0] + "." + other[1] + "." + parts[2],
		"no signature":          strings.Split(unsignedHeader, ".")[0] + "." + parts[1] + ".",
		"a signature cut short": good[:len(good)-4],
	} {
		if got := c.whoIs(c.withToken(token)); got != "Unauthorized" {
			t.Errorf("a token with %s: got %s", name, got)
		}
	}
	for _, test := range []struct{ token, audience, want string }{{forVault, "vault", "true [vault]"}, {good, "vault", "false []"}, {good, "", "true [" + controlplane.DefaultIssuer + "]"}} {
		review := create(c, c.client.AuthenticationV1().TokenReviews(), &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: test.token, Audiences: strings.Fields(test.audience)}})
		c.must(equal(fmt.Sprint(review.Status.Authenticated, review.Status.Audiences), test.want))
	}
}

func TestAnotherSystemChecksATokenByThePublishedKeys(t *testing.T) {
	c := start(t, controlplanetest.Options{})
	client, err := rest.HTTPClientFor(c.Config)
	c.must(err)
	toServer := client.Transport
	client.Transport = roundTripper(func(r *http.Request) (*http.Response, error) {
		r.URL.Host = strings.TrimPrefix(c.Config.Host, "https://")
		return toServer.RoundTrip(r)
	})
	ctx := gooidc.ClientContext(c.ctx, client)
	provider, err := gooidc.NewProvider(ctx, controlplane.DefaultIssuer)
	c.must(err)
	verified, err := provider.Verifier(&gooidc.Config{ClientID: controlplane.DefaultIssuer}).Verify(ctx, c.newAccountToken("app"))
	c.must(err)
	c.must(equal(verified.Subject, "system:serviceaccount:default:app"))
	c.must(equal(verified.Expiry.Sub(verified.IssuedAt), "1h0m0s"))
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestANodeGetsOnlyTheTokensThatItsPodsMount(t *testing.T) {
	c := start(t, controlplanetest.Options{})
	c.newAccountToken("mighty")
	own, foreign := c.createPod("own", "a", asItIs), c.createPod("foreign", "b", asItIs)
	without := c.createPod("without", "a", func(spec *v1.PodSpec) { spec.AutomountServiceAccountToken = new(false) })
	node := c.as(trust.NodeUserPrefix+"a", trust.NodeGroup).CoreV1().ServiceAccounts("default")
	for _, test := range []struct {
		name, account string
		request       *authenticationv1.TokenRequest
		want          metav1.StatusReason
	}{
		{"its pod's", "default", boundTo(own), ""},
		{"one bound to nothing", "default", &authenticationv1.TokenRequest{}, metav1.StatusReasonForbidden},
		{"that of another node's pod", "default", boundTo(foreign), metav1.StatusReasonForbidden},
		{"that of a pod which mounts none", "default", boundTo(without), metav1.StatusReasonForbidden},
		{"one for another audience", "default", boundTo(own, "vault"), metav1.StatusReasonForbidden},
		{"another account's", "mighty", boundTo(own), metav1.StatusReasonBadRequest},
	} {
		_, err := node.CreateToken(c.ctx, test.account, test.request, metav1.CreateOptions{})
		if apierrors.ReasonForError(err) != test.want || (err == nil) != (test.want == "") {
			t.Errorf("%s: got %v, want %q", test.name, err, test.want)
		}
	}
}

func TestASecretGetsATokenThatEndsWithIt(t *testing.T) {
	c := start(t, controlplanetest.Options{Controllers: true})
	secrets := c.client.CoreV1().Secrets("default")
	tokenSecret := func(name, account string, data map[string]string) {
		meta := metav1.ObjectMeta{Name: name, Annotations: map[string]string{v1.ServiceAccountNameKey: account}}
		create(c, secrets, &v1.Secret{ObjectMeta: meta, Type: v1.SecretTypeServiceAccountToken, StringData: data})
	}
	filled := func(name string) (client *kubernetes.Clientset) {
		c.eventually("the Secret has a token", func() error {
			secret, err := secrets.Get(c.ctx, name, metav1.GetOptions{})
			client = c.withToken(string(secret.Data[v1.ServiceAccountTokenKey]))
			return cmp.Or(err, equal(c.whoIs(client), "system:serviceaccount:default:ci"))
		})
		return client
	}
	tokenSecret("of-another-cluster", "ci", map[string]string{v1.ServiceAccountTokenKey: "theirs"})
	tokenSecret("first", "ci", nil)
	c.eventually("an Event says what it waits for", func() error {
		events, err := c.client.CoreV1().Events("default").List(c.ctx, metav1.ListOptions{FieldSelector: "involvedObject.name=first,reason=MissingServiceAccount"})
		return cmp.Or(err, equal(len(events.Items), "1"))
	})
	c.newAccountToken("ci")
	tokenSecret("second", "ci", nil)
	first := filled("first")
	filled("second")
	c.must(secrets.Delete(c.ctx, "first", metav1.DeleteOptions{}))
	c.eventually("its token is refused", func() error { return equal(c.whoIs(first), "Unauthorized") })
	c.must(c.client.CoreV1().ServiceAccounts("default").Delete(c.ctx, "ci", metav1.DeleteOptions{}))
	c.eventually("the account's Secret is gone", func() error { return notFound(secrets.Get(c.ctx, "second", metav1.GetOptions{})) })
	kept, err := secrets.Get(c.ctx, "of-another-cluster", metav1.GetOptions{})
	c.must(cmp.Or(err, equal(string(kept.Data[v1.ServiceAccountTokenKey]), "theirs")))
}

func TestWhatEveryClusterHasComesBack(t *testing.T) {
	c := start(t, controlplanetest.Options{Controllers: true})
	core := c.client.CoreV1()
	for name, remove := range map[string]func(context.Context, string, metav1.DeleteOptions) error{
		"default": core.ServiceAccounts("default").Delete, "kube-root-ca.crt": core.ConfigMaps("default").Delete, "kubernetes": core.Services("default").Delete,
	} {
		for range 2 {
			c.eventually(name+" is there to delete", func() error { return remove(c.ctx, name, metav1.DeleteOptions{}) })
		}
	}
	c.eventually("the CA is changed", func() error {
		return errorOf(core.ConfigMaps("default").Update(c.ctx, &v1.ConfigMap{ObjectMeta: named("kube-root-ca.crt")}, metav1.UpdateOptions{}))
	})
	c.eventually("the CA and the Service are as they were", func() error {
		rootCA, err := core.ConfigMaps("default").Get(c.ctx, "kube-root-ca.crt", metav1.GetOptions{})
		service, serviceErr := core.Services("default").Get(c.ctx, "kubernetes", metav1.GetOptions{})
		return cmp.Or(err, serviceErr, equal(rootCA.Data["ca.crt"], string(c.Config.CAData)), equal(service.Spec.ClusterIP, "10.96.0.1"))
	})
}
