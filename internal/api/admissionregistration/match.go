package admissionregistration

import (
	"slices"
	"strings"

	v1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
)

const (
	wildcard           = "*"
	maxMatchConditions = 64
)

func defaultRule(rule *v1.RuleWithOperations) { apifield.Fill(&rule.Scope, new(v1.AllScopes)) }

func defaultMatch(policy **v1.MatchPolicyType, namespaces, objects **metav1.LabelSelector) {
	apifield.Fill(policy, new(v1.Equivalent))
	apifield.Fill(namespaces, &metav1.LabelSelector{})
	apifield.Fill(objects, &metav1.LabelSelector{})
}

func defaultMatchResources(match *v1.MatchResources) {
	if match == nil {
		return
	}
	defaultMatch(&match.MatchPolicy, &match.NamespaceSelector, &match.ObjectSelector)
	for _, rules := range [][]v1.NamedRuleWithOperations{match.ResourceRules, match.ExcludeResourceRules} {
		for i := range rules {
			defaultRule(&rules[i].RuleWithOperations)
		}
	}
}

func validateMatch(c *apifield.Checker, at *field.Path, policy *v1.MatchPolicyType, namespaces, objects *metav1.LabelSelector) {
	apifield.OneOfIfSet(c, at.Child("matchPolicy"), policy, v1.Equivalent, v1.Exact)
	validateSelector(c, at.Child("namespaceSelector"), namespaces)
	validateSelector(c, at.Child("objectSelector"), objects)
}

func validateSelector(c *apifield.Checker, at *field.Path, selector *metav1.LabelSelector) {
	c.Add(metavalidation.ValidateLabelSelector(selector, metavalidation.LabelSelectorValidationOptions{}, at)...)
}

func validateMatchResources(c *apifield.Checker, at *field.Path, match *v1.MatchResources) {
	if match == nil {
		return
	}
	validateMatch(c, at, match.MatchPolicy, match.NamespaceSelector, match.ObjectSelector)
	validateNamedRules(c, at.Child("resourceRules"), match.ResourceRules)
	validateNamedRules(c, at.Child("excludeResourceRules"), match.ExcludeResourceRules)
}

func validateNamedRules(c *apifield.Checker, at *field.Path, rules []v1.NamedRuleWithOperations) {
	for i, rule := range rules {
		names := sets.New[string]()
		for j, name := range rule.ResourceNames {
			at := at.Index(i).Child("resourceNames").Index(j)
			apifield.Invalid(c, at, name, content.IsPathSegmentName(name)...)
			c.Unique(at, name, names)
		}
		validateRule(c, at.Index(i), rule.RuleWithOperations)
	}
}

func validateRule(c *apifield.Checker, at *field.Path, rule v1.RuleWithOperations) {
	validateChoices(c, at.Child("operations"), rule.Operations)
	for i, operation := range rule.Operations {
		apifield.OneOf(c, at.Child("operations").Index(i), operation, v1.OperationAll, v1.Connect, v1.Create, v1.Delete, v1.Update)
	}
	validateChoices(c, at.Child("apiGroups"), rule.APIGroups)
	validateChoices(c, at.Child("apiVersions"), rule.APIVersions)
	for i, version := range rule.APIVersions {
		c.Require(at.Child("apiVersions").Index(i), version)
	}
	validateResources(c, at.Child("resources"), rule.Resources)
	apifield.OneOfIfSet(c, at.Child("scope"), rule.Scope, v1.AllScopes, v1.ClusterScope, v1.NamespacedScope)
}

// validateChoices wants either the wildcard or some values.
func validateChoices[T ~string](c *apifield.Checker, at *field.Path, choices []T) {
	c.RequireIf(len(choices) == 0, at, "")
	if len(choices) > 1 && slices.Contains(choices, wildcard) {
		c.Add(field.Invalid(at, choices, "if '*' is present, it must be the only one"))
	}
}

// validateResources refuses an entry that a wildcard before it covers. As in Kubernetes, one after it mostly passes.
func validateResources(c *apifield.Checker, at *field.Path, resources []string) {
	c.RequireIf(len(resources) == 0, at, "")
	lastPlain := wildcard
	for i, entry := range resources {
		if !c.Require(at.Index(i), entry) {
			continue
		}
		name, subresource, hasSubresource := strings.Cut(entry, "/")
		if !hasSubresource {
			lastPlain = name
			continue
		}
		for _, wider := range []string{name + "/*", "*/" + subresource} {
			apifield.InvalidIf(c, slices.Contains(resources[:i], wider), at.Index(i), entry, "'"+wider+"' covers it already")
		}
	}
	if len(resources) > 1 && slices.Contains(resources, "*/*") {
		c.Add(field.Invalid(at, resources, "if '*/*' is present, it must be the only one"))
	}
	if lastPlain != wildcard && slices.Contains(resources, wildcard) {
		c.Add(field.Invalid(at, resources, "if '*' is present, the others must be subresources"))
	}
}

func validateConditions(c *apifield.Checker, at *field.Path, conditions []v1.MatchCondition) {
	c.MaxItems(at, len(conditions), maxMatchConditions)
	names := sets.New[string]()
	for i, condition := range conditions {
		c.Require(at.Index(i).Child("expression"), strings.TrimSpace(condition.Expression))
		c.Named(at.Index(i).Child("name"), condition.Name, validation.IsQualifiedName)
		if condition.Name != "" {
			c.Unique(at.Index(i).Child("name"), condition.Name, names)
		}
	}
}
