package flowcontrol

import (
	"slices"
	"strings"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
)

const wildcard = "*"

func validateRule(c *apifield.Checker, at *field.Path, rule flowcontrolv1.PolicyRulesWithSubjects) {
	c.RequireIf(len(rule.Subjects) == 0, at.Child("subjects"), "name at least one")
	for i, subject := range rule.Subjects {
		validateSubject(c, at.Child("subjects").Index(i), subject)
	}
	c.RequireIf(len(rule.ResourceRules)+len(rule.NonResourceRules) == 0, at, "give resourceRules, nonResourceRules or both")
	for i, resources := range rule.ResourceRules {
		validateResourceRule(c, at.Child("resourceRules").Index(i), resources)
	}
	for i, paths := range rule.NonResourceRules {
		validateNonResourceRule(c, at.Child("nonResourceRules").Index(i), paths)
	}
}

func validateSubject(c *apifield.Checker, at *field.Path, subject flowcontrolv1.Subject) {
	kinds := []flowcontrolv1.SubjectKind{flowcontrolv1.SubjectKindGroup, flowcontrolv1.SubjectKindServiceAccount, flowcontrolv1.SubjectKindUser}
	if !slices.Contains(kinds, subject.Kind) {
		apifield.OneOf(c, at.Child("kind"), subject.Kind, kinds...)
		return
	}
	if unionMember(c, at.Child("user"), subject.User != nil, subject.Kind, flowcontrolv1.SubjectKindUser) {
		c.Require(at.Child("user", "name"), subject.User.Name)
	}
	if unionMember(c, at.Child("group"), subject.Group != nil, subject.Kind, flowcontrolv1.SubjectKindGroup) {
		c.Require(at.Child("group", "name"), subject.Group.Name)
	}
	if unionMember(c, at.Child("serviceAccount"), subject.ServiceAccount != nil, subject.Kind, flowcontrolv1.SubjectKindServiceAccount) {
		if subject.ServiceAccount.Name != wildcard {
			c.Named(at.Child("serviceAccount", "name"), subject.ServiceAccount.Name, validation.IsDNS1123Subdomain)
		}
		c.Named(at.Child("serviceAccount", "namespace"), subject.ServiceAccount.Namespace, validation.IsDNS1123Label)
	}
}

// unionMember checks a field that must be set if, and only if, its own type is the chosen one. It returns whether the field is in use.
func unionMember[T ~string](c *apifield.Checker, at *field.Path, isSet bool, chosen, own T) bool {
	c.RequireIf(chosen == own && !isSet, at, "is needed for "+string(own))
	c.ForbidIf(chosen != own && isSet, at, "is only for "+string(own))
	return chosen == own && isSet
}

func validateResourceRule(c *apifield.Checker, at *field.Path, rule flowcontrolv1.ResourcePolicyRule) {
	validateVerbs(c, at.Child("verbs"), rule.Verbs)
	validateList(c, at.Child("apiGroups"), rule.APIGroups)
	validateList(c, at.Child("resources"), rule.Resources)
	if rule.ClusterScope && len(rule.Namespaces) == 0 {
		return
	}
	for i, namespace := range validateList(c, at.Child("namespaces"), rule.Namespaces) {
		apifield.Invalid(c, at.Child("namespaces").Index(i), namespace, validation.IsDNS1123Label(namespace)...)
	}
}

func validateNonResourceRule(c *apifield.Checker, at *field.Path, rule flowcontrolv1.NonResourcePolicyRule) {
	validateVerbs(c, at.Child("verbs"), rule.Verbs)
	for i, path := range validateList(c, at.Child("nonResourceURLs"), rule.NonResourceURLs) {
		malformed := !strings.HasPrefix(path, "/") || strings.Contains(path, "//") || strings.ContainsAny(strings.TrimSuffix(path, "/*"), " *")
		apifield.InvalidIf(c, malformed, at.Child("nonResourceURLs").Index(i), path, "must start with /, hold no space and no //, and have * only as its last segment")
	}
}

func validateVerbs(c *apifield.Checker, at *field.Path, verbs []string) {
	known := sets.New("get", "list", "watch", "create", "update", "patch", "delete", "deletecollection", "proxy")
	if !known.HasAll(validateList(c, at, verbs)...) {
		c.Add(field.NotSupported(at, verbs, sets.List(known)))
	}
}

// validateList checks a list that holds either names or one wildcard, and returns the names.
func validateList(c *apifield.Checker, at *field.Path, list []string) []string {
	c.RequireIf(len(list) == 0, at, "name at least one, or *")
	if !slices.Contains(list, wildcard) {
		return list
	}
	apifield.InvalidIf(c, len(list) > 1, at, wildcard, "must be the only entry")
	return nil
}
