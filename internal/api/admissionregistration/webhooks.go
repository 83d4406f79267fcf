// Package admissionregistration has the defaults, validation and columns of the API group admissionregistration.k8s.io.
// The server compiles the CEL expressions in admission, as this package does not link the library that it takes.
package admissionregistration

import (
	"slices"

	v1 "k8s.io/api/admissionregistration/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	"berth/internal/api/columns"
)

const (
	defaultTimeoutSeconds = 10
	maxTimeoutSeconds     = 30
	defaultPort           = 443
)

// resource has what all kinds of the group share.
func resource(plural, kind string) catalog.Resource {
	return catalog.Resource{GroupVersionResource: v1.SchemeGroupVersion.WithResource(plural), Kind: kind, Categories: []string{"api-extensions"}, Policy: true}
}

func firstGeneration[T catalog.Object](object T) { object.SetGeneration(1) }

// ValidatingWebhookConfigurations returns the catalogue entry.
func ValidatingWebhookConfigurations() catalog.Resource {
	type configuration = *v1.ValidatingWebhookConfiguration
	return catalog.Define(resource("validatingwebhookconfigurations", "ValidatingWebhookConfiguration"),
		&v1.ValidatingWebhookConfiguration{}, &v1.ValidatingWebhookConfigurationList{}, catalog.Rules[configuration]{
			ValidateName: apivalidation.NameIsDNSSubdomain,
			Default: func(object configuration) {
				for i := range object.Webhooks {
					hook := &object.Webhooks[i]
					defaultCall(&hook.ClientConfig, hook.Rules, &hook.FailurePolicy, &hook.TimeoutSeconds)
					defaultMatch(&hook.MatchPolicy, &hook.NamespaceSelector, &hook.ObjectSelector)
				}
			},
			PrepareCreate: firstGeneration[configuration],
			PrepareUpdate: func(object, old configuration) {
				catalog.NextGeneration(object, old, apifield.Equal(object.Webhooks, old.Webhooks))
			},
			Validate: func(c *apifield.Checker, object configuration) {
				names := sets.New[string]()
				for i, hook := range object.Webhooks {
					validateWebhook(c, field.NewPath("webhooks").Index(i), hook, names)
				}
			},
			Columns: webhookColumns(func(object configuration) int32 { return int32(len(object.Webhooks)) }),
		})
}

// MutatingWebhookConfigurations returns the catalogue entry.
func MutatingWebhookConfigurations() catalog.Resource {
	type configuration = *v1.MutatingWebhookConfiguration
	return catalog.Define(resource("mutatingwebhookconfigurations", "MutatingWebhookConfiguration"),
		&v1.MutatingWebhookConfiguration{}, &v1.MutatingWebhookConfigurationList{}, catalog.Rules[configuration]{
			ValidateName: apivalidation.NameIsDNSSubdomain,
			Default: func(object configuration) {
				for i := range object.Webhooks {
					hook := &object.Webhooks[i]
					defaultCall(&hook.ClientConfig, hook.Rules, &hook.FailurePolicy, &hook.TimeoutSeconds)
					defaultMatch(&hook.MatchPolicy, &hook.NamespaceSelector, &hook.ObjectSelector)
					apifield.Fill(&hook.ReinvocationPolicy, new(v1.NeverReinvocationPolicy))
				}
			},
			PrepareCreate: firstGeneration[configuration],
			PrepareUpdate: func(object, old configuration) {
				catalog.NextGeneration(object, old, apifield.Equal(object.Webhooks, old.Webhooks))
			},
			Validate: func(c *apifield.Checker, object configuration) {
				names := sets.New[string]()
				for i, hook := range object.Webhooks {
					at := field.NewPath("webhooks").Index(i)
					validateWebhook(c, at, sharedFields(hook), names)
					apifield.OneOfIfSet(c, at.Child("reinvocationPolicy"), hook.ReinvocationPolicy, v1.IfNeededReinvocationPolicy, v1.NeverReinvocationPolicy)
				}
			},
			Columns: webhookColumns(func(object configuration) int32 { return int32(len(object.Webhooks)) }),
		})
}

func webhookColumns[T metav1.Object](count func(T) int32) []columns.Column[T] {
	return []columns.Column[T]{columns.Name[T](), columns.Count("Webhooks", "How many webhooks it has.", count), columns.Age[T]()}
}

func defaultCall(client *v1.WebhookClientConfig, rules []v1.RuleWithOperations, onFailure **v1.FailurePolicyType, timeout **int32) {
	if client.Service != nil {
		apifield.Fill(&client.Service.Port, new(int32(defaultPort)))
	}
	for i := range rules {
		defaultRule(&rules[i])
	}
	apifield.Fill(onFailure, new(v1.Fail))
	apifield.Fill(timeout, new(int32(defaultTimeoutSeconds)))
}

// sharedFields are all but the reinvocation policy.
func sharedFields(hook v1.MutatingWebhook) v1.ValidatingWebhook {
	return v1.ValidatingWebhook{
		Name: hook.Name, ClientConfig: hook.ClientConfig, Rules: hook.Rules, FailurePolicy: hook.FailurePolicy, MatchPolicy: hook.MatchPolicy,
		NamespaceSelector: hook.NamespaceSelector, ObjectSelector: hook.ObjectSelector, SideEffects: hook.SideEffects,
		TimeoutSeconds: hook.TimeoutSeconds, AdmissionReviewVersions: hook.AdmissionReviewVersions, MatchConditions: hook.MatchConditions,
	}
}

func validateWebhook(c *apifield.Checker, at *field.Path, hook v1.ValidatingWebhook, names sets.Set[string]) {
	c.Add(validation.IsFullyQualifiedName(at.Child("name"), hook.Name)...)
	if hook.Name != "" {
		c.Unique(at.Child("name"), hook.Name, names)
	}
	for i, rule := range hook.Rules {
		validateRule(c, at.Child("rules").Index(i), rule)
	}
	apifield.OneOfIfSet(c, at.Child("failurePolicy"), hook.FailurePolicy, v1.Fail, v1.Ignore)
	validateMatch(c, at, hook.MatchPolicy, hook.NamespaceSelector, hook.ObjectSelector)
	c.RequireIf(hook.SideEffects == nil, at.Child("sideEffects"), "must specify one of None, NoneOnDryRun")
	apifield.OneOfIfSet(c, at.Child("sideEffects"), hook.SideEffects, v1.SideEffectClassNone, v1.SideEffectClassNoneOnDryRun)
	if seconds := hook.TimeoutSeconds; seconds != nil {
		apifield.InvalidIf(c, *seconds < 1 || *seconds > maxTimeoutSeconds, at.Child("timeoutSeconds"), *seconds, "the timeout value must be between 1 and 30 seconds")
	}
	validateClient(c, at.Child("clientConfig"), hook.ClientConfig)
	validateReviewVersions(c, at.Child("admissionReviewVersions"), hook.AdmissionReviewVersions)
	validateConditions(c, at.Child("matchConditions"), hook.MatchConditions)
}

func validateReviewVersions(c *apifield.Checker, at *field.Path, versions []string) {
	if len(versions) == 0 {
		c.Add(field.Required(at, "must specify one of v1, v1beta1"))
		return
	}
	for i, version := range versions {
		apifield.InvalidIf(c, slices.Contains(versions[:i], version), at.Index(i), version, "duplicate version")
		apifield.Invalid(c, at.Index(i), version, validation.IsDNS1035Label(version)...)
	}
	if !slices.Contains(versions, "v1") && !slices.Contains(versions, "v1beta1") {
		c.Add(field.Invalid(at, versions, "must include at least one of v1, v1beta1"))
	}
}
