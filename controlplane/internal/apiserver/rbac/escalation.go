package rbac

import (
	"context"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/component-helpers/auth/rbac/validation"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	rbacapi "berth/internal/api/rbac"
)

// maxRightsInRole bounds the combinations of verbs, groups, resources and names that are compared one by one.
const maxRightsInRole = 100_000

// NoEscalation is the admission plugin that lets a caller give only the rights that it holds, unless it may escalate or bind.
type NoEscalation struct {
	Policy     Policy
	Authorizer authorizer.UnconditionalAuthorizer
}

// Handles implements admission.Interface.
func (NoEscalation) Handles(operation admission.Operation) bool {
	return operation == admission.Create || operation == admission.Update
}

// Validate implements admission.ValidationInterface.
func (n NoEscalation) Validate(ctx context.Context, write admission.Attributes, _ admission.ObjectInterfaces) error {
	switch object := write.GetObject().(type) {
	case *rbacv1.Role:
		return n.checkRole(ctx, write, object.Rules)
	case *rbacv1.ClusterRole:
		if old, _ := write.GetOldObject().(*rbacv1.ClusterRole); object.AggregationRule != nil || old != nil && old.AggregationRule != nil {
			// A selector can gather any right.
			return n.checkRole(ctx, write, []rbacv1.PolicyRule{allow("*", "*", "*"), allowPaths("*", "*")})
		}
		return n.checkRole(ctx, write, object.Rules)
	case *rbacv1.RoleBinding, *rbacv1.ClusterRoleBinding:
		return n.checkBinding(ctx, write)
	}
	return nil
}

func (n NoEscalation) checkRole(ctx context.Context, write admission.Attributes, rules []rbacv1.PolicyRule) error {
	// As for authorization, a create has no name.
	name := ""
	if write.GetOperation() == admission.Update {
		name = write.GetName()
	}
	if n.may(ctx, write, "escalate", write.GetResource().Resource, name) || changesOnlyOwnership(write) {
		return nil
	}
	return n.requireHeld(ctx, write, rules)
}

func (n NoEscalation) checkBinding(ctx context.Context, write admission.Attributes) error {
	role, _ := rbacapi.BindingOf(write.GetObject())
	if n.may(ctx, write, "bind", strings.ToLower(role.Kind)+"s", role.Name) || changesOnlyOwnership(write) {
		return nil
	}
	rules, err := n.Policy.RulesOf(ctx, *role, write.GetNamespace(), true)
	if err != nil {
		return err
	}
	return n.requireHeld(ctx, write, rules)
}

func (n NoEscalation) may(ctx context.Context, write admission.Attributes, verb, resource, name string) bool {
	// After an error the caller has to hold the rights.
	decision, _, _ := n.Authorizer.Authorize(ctx, authorizer.AttributesRecord{
		User: write.GetUserInfo(), Verb: verb, Namespace: write.GetNamespace(), APIGroup: rbacv1.GroupName, APIVersion: "v1",
		Resource: resource, Name: name, ResourceRequest: true,
	})
	return decision == authorizer.DecisionAllow
}

// changesOnlyOwnership picks an update that gives no right, such as the removal of a finalizer.
func changesOnlyOwnership(write admission.Attributes) bool {
	if write.GetOperation() != admission.Update {
		return false
	}
	withoutOwnership := func(object runtime.Object) runtime.Object {
		copied := object.DeepCopyObject().(catalog.Object)
		copied.SetOwnerReferences(nil)
		copied.SetFinalizers(nil)
		copied.SetManagedFields(nil)
		copied.GetObjectKind().SetGroupVersionKind(write.GetKind())
		return copied
	}
	return apifield.Equal(withoutOwnership(write.GetObject()), withoutOwnership(write.GetOldObject()))
}

//nolint:wrapcheck // It is the API's answer.
func (n NoEscalation) requireHeld(ctx context.Context, write admission.Attributes, rules []rbacv1.PolicyRule) error {
	if countRights(rules) > maxRightsInRole {
		return admission.NewForbidden(write, fmt.Errorf("the role has more than %d rights, which takes the verb escalate or bind", maxRightsInRole))
	}
	var missing []rbacv1.PolicyRule
	// The caller may just have got the rights through another server.
	for _, current := range []bool{false, true} {
		rights, err := n.Policy.RightsOf(ctx, write.GetUserInfo(), write.GetNamespace(), current)
		if err != nil {
			return err
		}
		_, missing = validation.Covers(rights.Rules(), rules)
		if len(missing) == 0 {
			return nil
		}
	}
	const shown = 5
	var texts []string
	for _, rule := range missing[:min(len(missing), shown)] {
		texts = append(texts, describe(rule))
	}
	if len(missing) > shown {
		texts = append(texts, fmt.Sprintf("and %d more", len(missing)-shown))
	}
	return admission.NewForbidden(write, fmt.Errorf("user %q is attempting to grant RBAC permissions not currently held: %s",
		write.GetUserInfo().GetName(), strings.Join(slices.Compact(texts), ", ")))
}

func countRights(rules []rbacv1.PolicyRule) (count float64) {
	for _, rule := range rules {
		objects := float64(len(rule.APIGroups)) * float64(len(rule.Resources)) * float64(max(len(rule.ResourceNames), 1))
		count += float64(len(rule.Verbs)) * (objects + float64(len(rule.NonResourceURLs)))
	}
	return count
}
