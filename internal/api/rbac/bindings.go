package rbac

import (
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	"berth/internal/api/columns"
)

// RoleBindings returns the catalogue entry.
func RoleBindings() catalog.Resource {
	return catalog.Define(entry("rolebindings", "RoleBinding", true), &rbacv1.RoleBinding{}, &rbacv1.RoleBindingList{}, bindingRules[*rbacv1.RoleBinding](true))
}

// ClusterRoleBindings returns the catalogue entry.
func ClusterRoleBindings() catalog.Resource {
	return catalog.Define(entry("clusterrolebindings", "ClusterRoleBinding", false), &rbacv1.ClusterRoleBinding{}, &rbacv1.ClusterRoleBindingList{},
		bindingRules[*rbacv1.ClusterRoleBinding](false))
}

// BindingOf returns the parts of either kind of binding, or nil for another object.
func BindingOf(object runtime.Object) (*rbacv1.RoleRef, []rbacv1.Subject) {
	switch binding := object.(type) {
	case *rbacv1.RoleBinding:
		return &binding.RoleRef, binding.Subjects
	case *rbacv1.ClusterRoleBinding:
		return &binding.RoleRef, binding.Subjects
	}
	return nil, nil
}

func bindingRules[T catalog.Object](namespaced bool) catalog.Rules[T] {
	return catalog.Rules[T]{
		ValidateName: isName,
		Default: func(binding T) {
			role, subjects := BindingOf(binding)
			apifield.Fill(&role.APIGroup, rbacv1.GroupName)
			for i, subject := range subjects {
				if subject.Kind == rbacv1.UserKind || subject.Kind == rbacv1.GroupKind {
					apifield.Fill(&subjects[i].APIGroup, rbacv1.GroupName)
				}
			}
		},
		Validate: func(c *apifield.Checker, binding T) {
			role, subjects := BindingOf(binding)
			validateRoleRef(c, role, namespaced)
			for i, subject := range subjects {
				validateSubject(c, field.NewPath("subjects").Index(i), subject, namespaced)
			}
		},
		ValidateUpdate: func(c *apifield.Checker, binding, old T) {
			role, _ := BindingOf(binding)
			oldRole, _ := BindingOf(old)
			apifield.Immutable(c, field.NewPath("roleRef"), role, oldRole)
		},
		Columns: []columns.Column[T]{
			columns.Name[T](),
			columns.Text("Role", "The role that is given.", func(binding T) string {
				role, _ := BindingOf(binding)
				return role.Kind + "/" + role.Name
			}),
			columns.Age[T](),
			subjectColumn[T]("Users", rbacv1.UserKind),
			subjectColumn[T]("Groups", rbacv1.GroupKind),
			subjectColumn[T]("ServiceAccounts", rbacv1.ServiceAccountKind),
		},
	}
}

func validateRoleRef(c *apifield.Checker, role *rbacv1.RoleRef, namespaced bool) {
	at := field.NewPath("roleRef")
	apifield.OneOf(c, at.Child("apiGroup"), role.APIGroup, rbacv1.GroupName)
	kinds := []string{KindClusterRole}
	if namespaced {
		kinds = append(kinds, KindRole)
	}
	apifield.OneOf(c, at.Child("kind"), role.Kind, kinds...)
	c.Named(at.Child("name"), role.Name, content.IsPathSegmentName)
}

func validateSubject(c *apifield.Checker, at *field.Path, subject rbacv1.Subject, namespaced bool) {
	c.Require(at.Child("name"), subject.Name)
	apifield.OneOf(c, at.Child("kind"), subject.Kind, rbacv1.ServiceAccountKind, rbacv1.UserKind, rbacv1.GroupKind)
	switch subject.Kind {
	case rbacv1.ServiceAccountKind:
		c.Optional(at.Child("name"), subject.Name, validation.IsDNS1123Subdomain)
		apifield.OneOf(c, at.Child("apiGroup"), subject.APIGroup, "")
		c.RequireIf(!namespaced && subject.Namespace == "", at.Child("namespace"), "")
	case rbacv1.UserKind, rbacv1.GroupKind:
		apifield.OneOf(c, at.Child("apiGroup"), subject.APIGroup, rbacv1.GroupName)
	}
}

func subjectColumn[T catalog.Object](title, kind string) columns.Column[T] {
	return columns.Text(title, "The subjects of the kind "+kind+".", func(binding T) string {
		_, subjects := BindingOf(binding)
		var names []string
		for _, subject := range subjects {
			switch {
			case subject.Kind != kind:
			case kind == rbacv1.ServiceAccountKind:
				names = append(names, subject.Namespace+"/"+subject.Name)
			default:
				names = append(names, subject.Name)
			}
		}
		return strings.Join(names, ", ")
	}).Wide()
}
