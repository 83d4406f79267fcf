// Package rbac decides by roles and bindings. It reads them from the server's caches, and keeps no copy.
package rbac

import (
	"context"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"berth/controlplane/internal/apiserver/lookup"
	rbacapi "berth/internal/api/rbac"
)

// Policy is the stored roles and bindings.
type Policy struct{ Stored lookup.Reader }

// Rights are what a caller's bindings give it.
type Rights struct {
	grants []grant
	// MissingRoles are bound to the caller, but do not exist.
	MissingRoles []string
}

type grant struct {
	// binding is as in RoleBinding "name".
	binding string
	role    rbacv1.RoleRef
	rules   []rbacv1.PolicyRule
}

// Rules returns them all.
func (r Rights) Rules() (rules []rbacv1.PolicyRule) {
	for _, grant := range r.grants {
		rules = append(rules, grant.rules...)
	}
	return rules
}

// RightsOf returns a caller's in a namespace, or with "" in the whole cluster. With current, the caches first catch up with etcd.
func (p Policy) RightsOf(ctx context.Context, caller user.Info, namespace string, current bool) (rights Rights, err error) {
	everywhere, err := lookup.List[*rbacv1.ClusterRoleBinding](ctx, p.Stored, "", current)
	if err != nil {
		return rights, err
	}
	for _, binding := range everywhere {
		if namesCaller(binding.Subjects, "", caller) {
			rights.grants = append(rights.grants, grant{binding: "ClusterRoleBinding " + binding.Name, role: binding.RoleRef})
		}
	}
	var here []*rbacv1.RoleBinding
	// A name that no namespace can have would be an error of the store.
	if namespace != "" && len(content.IsPathSegmentName(namespace)) == 0 {
		here, err = lookup.List[*rbacv1.RoleBinding](ctx, p.Stored, namespace, current)
		if err != nil {
			return rights, err
		}
	}
	for _, binding := range here {
		if namesCaller(binding.Subjects, namespace, caller) {
			rights.grants = append(rights.grants, grant{binding: "RoleBinding " + binding.Name, role: binding.RoleRef})
		}
	}
	for i, grant := range rights.grants {
		rights.grants[i].rules, err = p.RulesOf(ctx, grant.role, namespace, current)
		if apierrors.IsNotFound(err) {
			rights.MissingRoles = append(rights.MissingRoles, fmt.Sprintf("%s names the %s %s, which does not exist", grant.binding, grant.role.Kind, grant.role.Name))
		} else if err != nil {
			return rights, err
		}
	}
	return rights, nil
}

// RulesOf returns those of the role that a binding in a namespace names.
func (p Policy) RulesOf(ctx context.Context, named rbacv1.RoleRef, namespace string, current bool) ([]rbacv1.PolicyRule, error) {
	if named.Kind == rbacapi.KindRole {
		role, err := lookup.Get[*rbacv1.Role](ctx, p.Stored, namespace, named.Name, current)
		if err != nil {
			return nil, err
		}
		return role.Rules, nil
	}
	role, err := lookup.Get[*rbacv1.ClusterRole](ctx, p.Stored, "", named.Name, current)
	if err != nil {
		return nil, err
	}
	return role.Rules, nil
}

// Authorize allows, or has no opinion.
func (p Policy) Authorize(ctx context.Context, request authorizer.Attributes) (authorizer.Decision, string, error) {
	rights, err := p.RightsOf(ctx, request.GetUser(), request.GetNamespace(), false)
	if err != nil {
		return authorizer.DecisionNoOpinion, "", err
	}
	for _, grant := range rights.grants {
		if slices.ContainsFunc(grant.rules, func(rule rbacv1.PolicyRule) bool { return ruleAllows(rule, request) }) {
			return authorizer.DecisionAllow, fmt.Sprintf("RBAC: allowed by %s of %s %s", grant.binding, grant.role.Kind, grant.role.Name), nil
		}
	}
	return authorizer.DecisionNoOpinion, strings.Join(rights.MissingRoles, "; "), nil
}
