package controlplane_test

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/authentication/user"

	"berth/controlplane/controlplanetest"
)

type reviewer func(context.Context, *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse

// serveWebhook fails the test if a call comes with a credential.
func (c *cluster) serveWebhook(review reviewer) registrationv1.WebhookClientConfig {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			c.t.Error("a webhook has received a token")
		}
		var asked admissionv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&asked) != nil {
			return
		}
		answer := review(r.Context(), asked.Request)
		answer.UID = asked.Request.UID
		w.Header().Set("Content-Type", "application/json")
		// The caller may have given up.
		_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: asked.TypeMeta, Response: &answer})
	}))
	c.t.Cleanup(server.Close)
	return registrationv1.WebhookClientConfig{URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})}
}

func patching(patch string) admissionv1.AdmissionResponse {
	return admissionv1.AdmissionResponse{Allowed: true, Patch: []byte(patch), PatchType: new(admissionv1.PatchTypeJSONPatch)}
}

func hanging(ctx context.Context, _ *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
	<-ctx.Done()
	return admissionv1.AdmissionResponse{}
}

func matching(operation registrationv1.OperationType, group, version string, resources ...string) []registrationv1.RuleWithOperations {
	rule := registrationv1.Rule{APIGroups: []string{group}, APIVersions: []string{version}, Resources: resources}
	return []registrationv1.RuleWithOperations{{Operations: []registrationv1.OperationType{operation}, Rule: rule}}
}

func (c *cluster) addMutating(name string, hook registrationv1.MutatingWebhook) {
	c.t.Helper()
	hook.Name, hook.SideEffects, hook.AdmissionReviewVersions = name+".example.test", new(registrationv1.SideEffectClassNone), []string{"v1"}
	create(c, c.client.AdmissionregistrationV1().MutatingWebhookConfigurations(),
		&registrationv1.MutatingWebhookConfiguration{ObjectMeta: named(name), Webhooks: []registrationv1.MutatingWebhook{hook}})
}

func (c *cluster) addValidating(name string, hook registrationv1.ValidatingWebhook) {
	c.t.Helper()
	hook.Name, hook.SideEffects, hook.AdmissionReviewVersions = name+".example.test", new(registrationv1.SideEffectClassNone), []string{"v1"}
	create(c, c.client.AdmissionregistrationV1().ValidatingWebhookConfigurations(),
		&registrationv1.ValidatingWebhookConfiguration{ObjectMeta: named(name), Webhooks: []registrationv1.ValidatingWebhook{hook}})
}

func (c *cluster) removeValidating(name string) {
	c.t.Helper()
	c.must(c.client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Delete(c.ctx, name, metav1.DeleteOptions{}))
}

func (c *cluster) addReadyNode() {
	create(c, c.client.CoreV1().Nodes(), &v1.Node{ObjectMeta: named("a"), Status: v1.NodeStatus{
		Capacity:   v1.ResourceList{v1.ResourcePods: resource.MustParse("500")},
		Conditions: []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}},
	}})
}

func (c *cluster) awaitEventWith(namespace, part string) {
	c.t.Helper()
	c.eventually("an Event says "+part, func() error {
		events, err := c.client.CoreV1().Events(namespace).List(c.ctx, metav1.ListOptions{})
		c.must(err)
		return equal(strings.Contains(events.String(), part), "true")
	})
}

func TestAControllersPodIsMutatedDefaultedAndSeenAgain(t *testing.T) {
	c := start(t, controlplanetest.Options{Controllers: true})
	pods := matching(registrationv1.Create, "", "v1", "pods")
	c.addMutating("a-count", registrationv1.MutatingWebhook{
		Rules: pods, ReinvocationPolicy: new(registrationv1.IfNeededReinvocationPolicy),
		ClientConfig: c.serveWebhook(func(_ context.Context, asked *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
			var pod v1.Pod
			if err := json.Unmarshal(asked.Object.Raw, &pod); err != nil {
				t.Error(err)
			}
			return patching(fmt.Sprintf(`[{"op": "add", "path": "/metadata/labels/seen", "value": "%s-%s-%d"}]`, pod.APIVersion, pod.Kind, len(pod.Spec.Containers)))
		}),
	})
	c.addMutating("b-inject", registrationv1.MutatingWebhook{
		Rules: pods, ObjectSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}},
		ClientConfig: c.serveWebhook(func(context.Context, *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
			return patching(`[{"op": "add", "path": "/spec/containers/-", "value": {"name": "proxy", "image": "proxy:1"}}]`)
		}),
	})
	c.createDeployment()
	c.awaitPods(metav1.ListOptions{LabelSelector: "seen=v1-Pod-2"}, 1)
	created, err := c.client.CoreV1().Pods("default").List(c.ctx, metav1.ListOptions{})
	c.must(err)
	added := created.Items[0].Spec.Containers[1]
	c.must(equal([]any{added.Name, added.ImagePullPolicy, len(added.VolumeMounts)}, "[proxy IfNotPresent 1]"))

	dryRun, err := c.client.CoreV1().Pods("default").Create(c.ctx, &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "other", Labels: map[string]string{"app": "other"}}, Spec: barePod().Spec,
	}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	c.must(err)
	c.must(equal(dryRun.Labels["seen"], "v1-Pod-1"))
}

func TestAWebhookSeesSubresourcesAndEquivalentVersions(t *testing.T) {
	c := start(t, controlplanetest.Options{Controllers: true})
	var mu sync.Mutex
	seen := sets.New[string]()
	record := c.serveWebhook(func(_ context.Context, asked *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		var object, old metav1.TypeMeta
		// One of them may be missing.
		_, _ = json.Unmarshal(asked.Object.Raw, &object), json.Unmarshal(asked.OldObject.Raw, &old)
		mu.Lock()
		defer mu.Unlock()
		seen.Insert(fmt.Sprint(asked.Operation, " ", asked.RequestResource.Version, "/", asked.SubResource, " ", object.APIVersion, " ", object.Kind, " ", old.Kind))
		return admissionv1.AdmissionResponse{Allowed: true}
	})
	rules := append(matching("*", "", "v1", "pods", "pods/binding", "pods/exec"), matching("*", "autoscaling", "v1", "*/*")...)
	rules = append(append(rules, matching("*", "apps", "v1", "deployments/scale")...), matching("CREATE", "events.k8s.io", "v1", "events")...)
	c.addMutating("record", registrationv1.MutatingWebhook{ClientConfig: record, Rules: rules})
	c.addReadyNode()
	c.createDeployment()
	c.awaitPods(metav1.ListOptions{FieldSelector: "spec.nodeName=a"}, 1)
	create(c, c.client.AutoscalingV2().HorizontalPodAutoscalers("default"), &autoscalingv2.HorizontalPodAutoscaler{ObjectMeta: named("web"), Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
		MaxReplicas: 2, ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Name: "missing"},
	}})
	c.must(errorOf(c.client.AppsV1().Deployments("default").Patch(c.ctx, "web", types.MergePatchType, []byte(`{"spec": {"replicas": 0}}`), metav1.PatchOptions{}, "scale")))
	c.refuses(c.client.CoreV1().RESTClient().Post().AbsPath("/api/v1/namespaces/default/pods/missing/exec").Param("command", "ls").Do(c.ctx).Error(), "not found")
	want := sets.New("CREATE v1/ v1 Pod ", "CREATE v1/binding v1 Binding ", "DELETE v1/   Pod", "CONNECT v1/exec v1 PodExecOptions ", "UPDATE v1/scale autoscaling/v1 Scale Scale",
		"CREATE v2/ autoscaling/v1 HorizontalPodAutoscaler ", "UPDATE v2/status autoscaling/v1 HorizontalPodAutoscaler HorizontalPodAutoscaler", "CREATE v1/ events.k8s.io/v1 Event ")
	c.eventually("the webhook has seen each", func() error {
		mu.Lock()
		defer mu.Unlock()
		return equal(sets.List(want.Difference(seen)), "[]")
	})
}

func TestABrokenWebhookNamesItselfAndCanBeDeleted(t *testing.T) {
	c := start(t, controlplanetest.Options{Controllers: true})
	missing := registrationv1.WebhookClientConfig{Service: &registrationv1.ServiceReference{Namespace: "default", Name: "gone"}}
	c.addValidating("pods", registrationv1.ValidatingWebhook{ClientConfig: missing, Rules: matching("CREATE", "", "v1", "pods")})
	c.deploy(1, template("web", v1.PodSpec{}))
	c.awaitReplicaFailure("FailedCreate")
	c.awaitEventWith("default", `failed calling webhook "pods.example.test"`)
	c.awaitEventWith("default", `services "gone" not found`)
	c.removeValidating("pods")
	c.awaitPods(metav1.ListOptions{}, 1)

	c.addValidating("all", registrationv1.ValidatingWebhook{ClientConfig: missing, Rules: matching("*", "*", "*", "*/*")})
	lease := &coordinationv1.Lease{ObjectMeta: named("election")}
	c.refuses(errorOf(c.client.CoordinationV1().Leases("kube-system").Create(c.ctx, lease, metav1.CreateOptions{})), "all.example.test")
	create(c, c.as(user.APIServerUser, user.SystemPrivilegedGroup).CoordinationV1().Leases("kube-system"), lease)
	c.must(equal(c.whoIs(c.as("ada")) != "", "true"))
	c.removeValidating("all")
	create(c, c.client.CoreV1().ConfigMaps("default"), &v1.ConfigMap{ObjectMeta: named("after")})
}

func TestAWebhookThatHangsStallsOnlyWhatItMatches(t *testing.T) {
	for name, rules := range map[string][]registrationv1.RuleWithOperations{
		"creates":  matching("CREATE", "", "v1", "pods", "services", "configmaps", "events"),
		"bindings": matching("CREATE", "", "v1", "pods/binding", "services", "configmaps", "events"),
	} {
		t.Run(name, func(t *testing.T) {
			c := start(t, controlplanetest.Options{Controllers: true})
			c.addReadyNode()
			create(c, c.client.CoreV1().Namespaces(), &v1.Namespace{ObjectMeta: named("stuck")})
			var mu sync.Mutex
			waiting := map[string]int{}
			c.addValidating("hangs", registrationv1.ValidatingWebhook{
				Rules: rules, TimeoutSeconds: new(int32(30)), NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{v1.LabelMetadataName: "stuck"}},
				ClientConfig: c.serveWebhook(func(ctx context.Context, asked *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
					mu.Lock()
					waiting[asked.Resource.Resource]++
					mu.Unlock()
					return hanging(ctx, asked)
				}),
			})
			service := func() *v1.Service {
				return &v1.Service{ObjectMeta: named("web"), Spec: v1.ServiceSpec{Ports: []v1.ServicePort{{Port: 80}}}}
			}
			large := func() *v1.ConfigMap {
				return &v1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "large-"}, Data: map[string]string{"a": strings.Repeat("a", 100<<10)}}
			}
			// They end with the test.
			go func() { _, _ = c.client.CoreV1().Services("stuck").Create(c.ctx, service(), metav1.CreateOptions{}) }()
			for range 4 {
				go func() { _, _ = c.client.CoreV1().ConfigMaps("stuck").Create(c.ctx, large(), metav1.CreateOptions{}) }()
			}
			// They are more than a controller has workers.
			const many = 70
			for i := range many {
				pods := template(fmt.Sprint("app-", i), v1.PodSpec{})
				create(c, c.client.AppsV1().Deployments("stuck"), &appsv1.Deployment{
					ObjectMeta: named(pods.Labels["app"]), Spec: appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{MatchLabels: pods.Labels}, Template: pods},
				})
			}
			c.eventually("all wait for the webhook", func() error {
				mu.Lock()
				defer mu.Unlock()
				return equal([]any{waiting["pods"], waiting["services"], waiting["configmaps"] >= 4, waiting["events"] > 0}, fmt.Sprint([]any{many, 1, true, true}))
			})
			ctx, cancel := context.WithTimeout(c.ctx, timeout)
			defer cancel()
			c.must(errorOf(c.client.CoreV1().Services("default").Create(ctx, service(), metav1.CreateOptions{})))
			c.must(errorOf(c.client.CoreV1().ConfigMaps("default").Create(ctx, large(), metav1.CreateOptions{})))
			c.createDeployment()
			c.awaitPods(metav1.ListOptions{FieldSelector: "spec.nodeName=a"}, 1)
			c.awaitEventWith("default", "SuccessfulCreate")
		})
	}
}

func TestAControllersWriteOutlastsAWebhookThatMayFail(t *testing.T) {
	c := start(t, controlplanetest.Options{Controllers: true})
	// Its default timeout is as long as a controller waits for the store.
	c.addMutating("optional", registrationv1.MutatingWebhook{
		ClientConfig: c.serveWebhook(hanging), Rules: matching("CREATE", "", "v1", "pods"), FailurePolicy: new(registrationv1.Ignore),
	})
	c.createDeployment()
	c.awaitPods(metav1.ListOptions{}, 1)
}

func TestAWebhookWithAWrongPatchMakesNoPodsAndSaysWhy(t *testing.T) {
	for patch, want := range map[string]string{
		`[{"op": "add", "path": "/metadata/labels", "value": {"only": "this"}}]`: "its labels no longer match app=web",
		`[{"op": "replace", "path": "/no/such", "value": 1}]`:                    "wrong.example.test",
	} {
		t.Run(want, func(t *testing.T) {
			c := start(t, controlplanetest.Options{Controllers: true})
			c.addMutating("wrong", registrationv1.MutatingWebhook{
				Rules: matching(registrationv1.Create, "", "v1", "pods"),
				ClientConfig: c.serveWebhook(func(context.Context, *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
					return patching(patch)
				}),
			})
			c.createDeployment()
			c.awaitEventWith("default", want)
			c.awaitPods(metav1.ListOptions{}, 0)
		})
	}
}
