package controlplane_test

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"

	"berth/controlplane"
	"berth/controlplane/controlplanetest"
	"berth/controlplane/internal/apiserver/audit"
)

const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- {level: None, resources: [{resources: [services]}]}
- {level: RequestResponse}
`

func TestAnAuditPolicyWithAMistakeIsRefused(t *testing.T) {
	for content, want := range map[string]string{
		strings.Replace(auditPolicy, "None, resources", "None, resource", 1): `unknown field "rules[0].resource"`,
		strings.Replace(auditPolicy, "None", "Nothing", 1):                   "rules[0].level",
		"": "kind: Policy",
	} {
		policy := filepath.Join(t.TempDir(), "policy.yaml")
		if err := cmp.Or(os.WriteFile(policy, []byte(content), 0o600), audit.CheckPolicy(policy)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestTheAuditLogFollowsItsPolicyAndHoldsNoSecret(t *testing.T) {
	policy := filepath.Join(t.TempDir(), "policy.yaml")
	if err := os.WriteFile(policy, []byte(auditPolicy), 0o600); err != nil {
		t.Fatal(err)
	}
	c := start(t, controlplanetest.Options{Configure: func(config *controlplane.Config) { config.Audit.PolicyFile = policy }})
	core := c.client.CoreV1()
	c.must(errorOf(core.Services("default").List(c.ctx, metav1.ListOptions{})))
	create(c, core.Secrets("default"), &v1.Secret{ObjectMeta: named("login"), StringData: map[string]string{"password": "hunter2"}})
	create(c, core.ConfigMaps("default"), &v1.ConfigMap{ObjectMeta: named("settings"), Data: map[string]string{"colour": "magenta"}})
	token := c.newAccountToken("app")
	create(c, c.client.AuthenticationV1().TokenReviews(), &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}})
	c.must(forbidden(errorOf(c.withToken(token).CoreV1().Secrets("default").Get(c.ctx, "login", metav1.GetOptions{}))))
	c.must(equal(c.whoIs(c.withToken("wrong")), "Unauthorized"))

	admin, err := controlplane.NewAdmin(c.DataDir)
	c.must(err)
	c.must(errorOf(admin.CreateUser(c.ctx, controlplane.User{Name: "jane", Role: "view", Expires: time.Now().Add(time.Hour)})))

	var log []byte
	c.eventually("the log has them", func() (err error) {
		log, err = os.ReadFile(filepath.Join(c.DataDir, "audit.log"))
		var entries []string
		for line := range strings.Lines(string(log)) {
			var event auditv1.Event
			if json.Unmarshal([]byte(line), &event) == nil && event.ObjectRef != nil {
				entries = append(entries, fmt.Sprint(event.User.Username, " ", event.Verb, " ", event.ObjectRef.Resource, " ", event.ResponseStatus.Code))
			}
		}
		for _, want := range []string{"berth:admin create secrets 201", "berth:admin create tokenreviews 201", "system:serviceaccount:default:app get secrets 403", " create selfsubjectreviews 401"} {
			if !slices.Contains(entries, want) {
				return fmt.Errorf("%q is not among %q (%v)", want, entries, err)
			}
		}
		return equal(strings.Contains(string(log), `"berth.io/user":"jane"`), "true")
	})
	for part, want := range map[string]bool{"magenta": true, "/services": false, "hunter2": false, "berth_user_": false, base64.StdEncoding.EncodeToString([]byte("hunter2")): false, token: false} {
		if strings.Contains(string(log), part) != want {
			t.Errorf("whether the log has %q: want %t", part, want)
		}
	}
}
