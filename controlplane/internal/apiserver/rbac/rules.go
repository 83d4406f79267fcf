package rbac

import (
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
)

// ruleAllows is the one place that holds a request against a rule.
func ruleAllows(rule rbacv1.PolicyRule, request authorizer.Attributes) bool {
	if !lists(rule.Verbs, request.GetVerb()) {
		return false
	}
	if !request.IsResourceRequest() {
		return slices.ContainsFunc(rule.NonResourceURLs, func(pattern string) bool {
			return pattern == request.GetPath() || strings.HasSuffix(pattern, "*") && strings.HasPrefix(request.GetPath(), strings.TrimRight(pattern, "*"))
		})
	}
	resource := lists(rule.Resources, request.GetResource())
	if subresource := request.GetSubresource(); subresource != "" {
		resource = lists(rule.Resources, request.GetResource()+"/"+subresource) || slices.Contains(rule.Resources, "*/"+subresource)
	}
	return resource && lists(rule.APIGroups, request.GetAPIGroup()) && (len(rule.ResourceNames) == 0 || slices.Contains(rule.ResourceNames, request.GetName()))
}

func lists(allowed []string, value string) bool {
	return slices.Contains(allowed, "*") || slices.Contains(allowed, value)
}

// namesCaller takes the binding's namespace, which is that of a ServiceAccount that names none.
func namesCaller(subjects []rbacv1.Subject, namespace string, caller user.Info) bool {
	return slices.ContainsFunc(subjects, func(subject rbacv1.Subject) bool {
		switch subject.Kind {
		case rbacv1.UserKind:
			return subject.Name == caller.GetName()
		case rbacv1.GroupKind:
			return slices.Contains(caller.GetGroups(), subject.Name)
		case rbacv1.ServiceAccountKind:
			if subject.Namespace == "" {
				return namespace != "" && serviceaccount.MatchesUsername(namespace, subject.Name, caller.GetName())
			}
			return serviceaccount.MatchesUsername(subject.Namespace, subject.Name, caller.GetName())
		}
		return false
	})
}

// describe gives different rules different texts.
func describe(rule rbacv1.PolicyRule) string {
	if len(rule.NonResourceURLs) > 0 {
		return fmt.Sprintf("%q on the paths %q", rule.Verbs, rule.NonResourceURLs)
	}
	text := fmt.Sprintf("%q on %q in the API groups %q", rule.Verbs, rule.Resources, rule.APIGroups)
	if len(rule.ResourceNames) > 0 {
		text += fmt.Sprintf(" named %q", rule.ResourceNames)
	}
	return text
}
