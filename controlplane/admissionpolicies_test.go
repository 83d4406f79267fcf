package controlplane_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"berth/controlplane"
	"berth/controlplane/controlplanetest"
	"berth/controlplane/internal/storage/datadir"
)

func podPolicy(paramKind *registrationv1.ParamKind, expression string) *registrationv1.ValidatingAdmissionPolicy {
	rules := []registrationv1.NamedRuleWithOperations{{RuleWithOperations: matching("CREATE", "", "v1", "pods")[0]}}
	return &registrationv1.ValidatingAdmissionPolicy{ObjectMeta: named("images"), Spec: registrationv1.ValidatingAdmissionPolicySpec{
		ParamKind: paramKind, MatchConstraints: &registrationv1.MatchResources{ResourceRules: rules},
		Variables:   []registrationv1.Variable{{Name: "image", Expression: "object.spec.containers[0].image"}},
		Validations: []registrationv1.Validation{{Expression: expression, MessageExpression: "variables.image + ' in ' + namespaceObject.metadata.name"}},
	}}
}

func policyBinding(action registrationv1.ValidationAction, params *registrationv1.ParamRef) *registrationv1.ValidatingAdmissionPolicyBinding {
	if params != nil {
		params.ParameterNotFoundAction = new(registrationv1.DenyAction)
	}
	return &registrationv1.ValidatingAdmissionPolicyBinding{ObjectMeta: named("images"), Spec: registrationv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: "images", ValidationActions: []registrationv1.ValidationAction{action}, ParamRef: params,
	}}
}

func TestAPolicyHoldsAtOnceAndForControllers(t *testing.T) {
	c := start(t, controlplanetest.Options{Controllers: true})
	group := c.client.AdmissionregistrationV1()
	createPod := func() error {
		return errorOf(c.client.CoreV1().Pods("default").Create(c.ctx, barePod(), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}))
	}
	create(c, group.ValidatingAdmissionPolicies(), podPolicy(&registrationv1.ParamKind{APIVersion: "v1", Kind: "ConfigMap"}, "variables.image == params.data.image"))
	c.must(createPod())
	create(c, group.ValidatingAdmissionPolicyBindings(), policyBinding(registrationv1.Deny, &registrationv1.ParamRef{Name: "allowed"}))
	c.refuses(createPod(), "no params found")
	create(c, c.client.CoreV1().ConfigMaps("default"), &v1.ConfigMap{ObjectMeta: named("allowed"), Data: map[string]string{"image": "example.test/app:1"}})
	c.must(createPod())

	c.deploy(1, template("web", v1.PodSpec{}))
	c.awaitEventWith("default", "ValidatingAdmissionPolicy 'images' with binding 'images' denied request: app in default")
	c.must(group.ValidatingAdmissionPolicyBindings().Delete(c.ctx, "images", metav1.DeleteOptions{}))
	c.awaitPods(metav1.ListOptions{}, 1)
}

type warningList []string

func (w *warningList) HandleWarningHeaderWithContext(_ context.Context, _ int, _, text string) {
	*w = append(*w, text)
}

func TestAPolicyWarnsAndItsTypesAreChecked(t *testing.T) {
	c := start(t, controlplanetest.Options{Controllers: true})
	group := c.client.AdmissionregistrationV1()
	create(c, group.ValidatingAdmissionPolicies(), podPolicy(nil, "has(object.spec.replicas)"))
	create(c, group.ValidatingAdmissionPolicyBindings(), policyBinding(registrationv1.Warn, nil))
	var heard warningList
	config := rest.CopyConfig(c.Config)
	config.WarningHandlerWithContext = &heard
	create(c, kubernetes.NewForConfigOrDie(config).CoreV1().Pods("default"), barePod())
	c.must(equal(heard, "[Validation failed for ValidatingAdmissionPolicy 'images' with binding 'images': example.test/app:1 in default]"))
	c.eventually("the status has the check", func() error {
		policy, err := group.ValidatingAdmissionPolicies().Get(c.ctx, "images", metav1.GetOptions{})
		c.must(err)
		if policy.Status.ObservedGeneration == 1 {
			c.refuses(fmt.Errorf("%v", policy.Status.TypeChecking), "undefined field 'replicas'")
		}
		return equal(policy.Status.ObservedGeneration, "1")
	})
}

func TestAPolicysAuthorMustHaveTheRightToItsParameters(t *testing.T) {
	c := start(t, controlplanetest.Options{})
	c.grant("ada", "policies", rule("create", registrationv1.GroupName, "*"))
	group := c.as("ada").AdmissionregistrationV1()
	policy := podPolicy(&registrationv1.ParamKind{APIVersion: "v1", Kind: "Secret"}, "true")
	binding := policyBinding(registrationv1.Deny, &registrationv1.ParamRef{Namespace: "default", Name: "own"})
	c.refuses(errorOf(group.ValidatingAdmissionPolicies().Create(c.ctx, policy, metav1.CreateOptions{})), "spec.paramKind: Forbidden")
	c.grant("ada", "own", rule("get", "", "secrets", "own"))
	// Until the policy is there, the kind could be any.
	c.refuses(errorOf(group.ValidatingAdmissionPolicyBindings().Create(c.ctx, binding, metav1.CreateOptions{})), "spec.paramRef: Forbidden")
	create(c, c.client.AdmissionregistrationV1().ValidatingAdmissionPolicies(), policy)
	create(c, group.ValidatingAdmissionPolicyBindings(), binding)
}

func TestACustomResourceIsMutatedAndCanBeAPolicysParameter(t *testing.T) {
	auditFile := filepath.Join(t.TempDir(), "policy.yaml")
	if err := os.WriteFile(auditFile, []byte(auditPolicy), 0o600); err != nil {
		t.Fatal(err)
	}
	c := start(t, controlplanetest.Options{Controllers: true, Configure: func(config *controlplane.Config) { config.Audit.PolicyFile = auditFile }})
	group := c.client.AdmissionregistrationV1()
	createPod := func() error {
		return errorOf(c.client.CoreV1().Pods("default").Create(c.ctx, barePod(), metav1.CreateOptions{}))
	}
	policy := podPolicy(&registrationv1.ParamKind{APIVersion: widgetGroup + "/v1", Kind: "Widget"}, "params.spec.size < 5")
	create(c, group.ValidatingAdmissionPolicies(), policy)
	binding := policyBinding(registrationv1.Deny, &registrationv1.ParamRef{Selector: &metav1.LabelSelector{}})
	binding.Spec.ValidationActions = append(binding.Spec.ValidationActions, registrationv1.Audit)
	create(c, group.ValidatingAdmissionPolicyBindings(), binding)
	c.refuses(createPod(), "failed to find resource referenced by paramKind")

	c.defineWidgets()
	c.createWidget("default", newWidget("v1", "small"))
	c.eventually("the parameter allows the pod", createPod)
	c.addMutating("grow", registrationv1.MutatingWebhook{
		Rules: matching("CREATE", widgetGroup, "v1", "widgets"),
		ClientConfig: c.serveWebhook(func(context.Context, *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
			return patching(`[{"op": "replace", "path": "/spec/size", "value": 7}]`)
		}),
	})
	c.createWidget("default", newWidget("v1", "large"))
	c.eventually("the mutated parameter refuses it", func() error { return contains(fmt.Sprint(createPod()), "example.test/app:1 in default") })
	c.eventually("the audit log has the failure", func() error {
		log, err := os.ReadFile(datadir.Dir(c.DataDir).AuditLog())
		c.must(err)
		return contains(string(log), "validation.policy.admission.k8s.io/validation_failure")
	})

	policy.Name, policy.Spec.Validations[0].Expression = "misspelt", "params.spec.sise < 5"
	create(c, group.ValidatingAdmissionPolicies(), policy)
	c.eventually("the parameter's type is checked", func() error {
		return contains(c.raw("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies/misspelt"), "undefined field 'sise'")
	})
}
