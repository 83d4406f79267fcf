// Package rbac has the defaults, validation and columns of the API group rbac.authorization.k8s.io.
package rbac

import (
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	"berth/internal/api/columns"
)

// The kinds that a binding can name.
const (
	KindRole        = "Role"
	KindClusterRole = "ClusterRole"
)

func entry(plural, kind string, namespaced bool) catalog.Resource {
	return catalog.Resource{
		GroupVersionResource: rbacv1.SchemeGroupVersion.WithResource(plural),
		Kind:                 kind,
		Namespaced:           namespaced,
		CreateOnUpdate:       true,
		UnconditionalUpdate:  true,
		Policy:               true,
	}
}

// isName allows names such as system:discovery.
func isName(name string, _ bool) []string { return content.IsPathSegmentName(name) }

// Roles returns the catalogue entry.
func Roles() catalog.Resource {
	type role = *rbacv1.Role
	return catalog.Define(entry("roles", KindRole, true), &rbacv1.Role{}, &rbacv1.RoleList{}, catalog.Rules[role]{
		ValidateName: isName,
		Validate:     func(c *apifield.Checker, r role) { validateRules(c, r.Rules, true) },
		Columns:      []columns.Column[role]{columns.Name[role](), columns.CreatedAt[role]()},
	})
}

// ClusterRoles returns the catalogue entry.
func ClusterRoles() catalog.Resource {
	type role = *rbacv1.ClusterRole
	return catalog.Define(entry("clusterroles", KindClusterRole, false), &rbacv1.ClusterRole{}, &rbacv1.ClusterRoleList{}, catalog.Rules[role]{
		ValidateName: isName,
		Validate: func(c *apifield.Checker, r role) {
			validateRules(c, r.Rules, false)
			if r.AggregationRule == nil {
				return
			}
			at := field.NewPath("aggregationRule", "clusterRoleSelectors")
			c.RequireIf(len(r.AggregationRule.ClusterRoleSelectors) == 0, at, "an aggregationRule needs a selector")
			for i, selector := range r.AggregationRule.ClusterRoleSelectors {
				c.Add(metavalidation.ValidateLabelSelector(&selector, metavalidation.LabelSelectorValidationOptions{}, at.Index(i))...)
			}
		},
		Columns: []columns.Column[role]{columns.Name[role](), columns.CreatedAt[role]()},
	})
}

func validateRules(c *apifield.Checker, rules []rbacv1.PolicyRule, namespaced bool) {
	for i, rule := range rules {
		at := field.NewPath("rules").Index(i)
		c.RequireIf(len(rule.Verbs) == 0, at.Child("verbs"), "")
		if len(rule.NonResourceURLs) == 0 {
			c.RequireIf(len(rule.APIGroups) == 0, at.Child("apiGroups"), `the core group is ""`)
			c.RequireIf(len(rule.Resources) == 0, at.Child("resources"), "")
			continue
		}
		c.ForbidIf(namespaced, at.Child("nonResourceURLs"), "only a ClusterRole can have them")
		c.ForbidIf(len(rule.APIGroups)+len(rule.Resources)+len(rule.ResourceNames) > 0, at.Child("nonResourceURLs"), "they need a rule of their own, without resources")
	}
}
