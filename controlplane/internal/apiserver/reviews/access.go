package reviews

import (
	"cmp"
	"context"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"

	"berth/controlplane/internal/apiserver/authn"
	"berth/internal/trust"
)

type (
	accessSpec   = authorizationv1.SubjectAccessReviewSpec
	accessStatus = authorizationv1.SubjectAccessReviewStatus
)

func invalid(kind string, problem *field.Error) error {
	return apierrors.NewInvalid(schema.GroupKind{Group: authorizationv1.GroupName, Kind: kind}, "", field.ErrorList{problem})
}

func (a API) reviewAccess(ctx context.Context, review *authorizationv1.SubjectAccessReview) (err error) {
	if _, isNode := authn.NodeFrom(ctx); isNode {
		if status, decided := decideForNode(review.Spec); decided {
			review.Status = status
			return nil
		}
	}
	review.Status, err = a.decideFor(ctx, "SubjectAccessReview", review.Spec)
	return err
}

// decideForNode answers about the two certificates that a node would judge wrongly by their names alone.
func decideForNode(spec accessSpec) (status accessStatus, decided bool) {
	switch {
	case spec.User == trust.ControlPlaneUser:
		return accessStatus{Allowed: spec.ResourceAttributes != nil && spec.ResourceAttributes.Resource == "nodes"}, true
	case slices.Contains(spec.Groups, user.SystemPrivilegedGroup):
		return accessStatus{Denied: true, Reason: "an administrator goes through the API, as a node cannot tell a credential that was replaced"}, true
	}
	return status, false
}

func (a API) reviewLocalAccess(ctx context.Context, review *authorizationv1.LocalSubjectAccessReview) (err error) {
	const kind = "LocalSubjectAccessReview"
	at := field.NewPath("spec", "resourceAttributes")
	if review.Spec.ResourceAttributes == nil {
		return invalid(kind, field.Required(at, "a local review is about a resource"))
	}
	if namespace := review.Spec.ResourceAttributes.Namespace; namespace != request.NamespaceValue(ctx) {
		return invalid(kind, field.Invalid(at.Child("namespace"), namespace, "must be the review's own namespace"))
	}
	review.Status, err = a.decideFor(ctx, kind, review.Spec)
	return err
}

func (a API) reviewOwnAccess(ctx context.Context, review *authorizationv1.SelfSubjectAccessReview) (err error) {
	caller, _ := request.UserFrom(ctx)
	spec := accessSpec{ResourceAttributes: review.Spec.ResourceAttributes, NonResourceAttributes: review.Spec.NonResourceAttributes}
	review.Status, err = a.decide(ctx, "SelfSubjectAccessReview", caller, spec)
	return err
}

func (a API) decideFor(ctx context.Context, kind string, spec accessSpec) (accessStatus, error) {
	if spec.User == "" && len(spec.Groups) == 0 {
		return accessStatus{}, invalid(kind, field.Invalid(field.NewPath("spec", "user"), "", "a user or a group must be given"))
	}
	subject := &user.DefaultInfo{Name: spec.User, UID: spec.UID, Groups: spec.Groups, Extra: map[string][]string{}}
	for key, values := range spec.Extra {
		subject.Extra[key] = values
	}
	return a.decide(ctx, kind, subject, spec)
}

func (a API) decide(ctx context.Context, kind string, subject user.Info, spec accessSpec) (accessStatus, error) {
	var asked authorizer.AttributesRecord
	switch resource, path := spec.ResourceAttributes, spec.NonResourceAttributes; {
	case (resource == nil) == (path == nil):
		return accessStatus{}, invalid(kind, field.Invalid(field.NewPath("spec", "resourceAttributes"), field.OmitValueType{}, "give either it or nonResourceAttributes"))
	case resource != nil:
		asked = attributesOf(resource)
	default:
		asked = authorizer.AttributesRecord{Verb: path.Verb, Path: path.Path}
	}
	asked.User = subject
	decision, reason, err := a.Authorizer.Authorize(ctx, asked)
	status := accessStatus{Allowed: decision == authorizer.DecisionAllow, Denied: decision == authorizer.DecisionDeny, Reason: reason}
	if err != nil {
		status.EvaluationError = err.Error()
	}
	return status, nil
}

// attributesOf drops what it cannot parse of a selector, which can only make the request a wider one.
func attributesOf(resource *authorizationv1.ResourceAttributes) authorizer.AttributesRecord {
	asked := authorizer.AttributesRecord{
		Verb: resource.Verb, Namespace: resource.Namespace, APIGroup: resource.Group, APIVersion: cmp.Or(resource.Version, "*"),
		Resource: resource.Resource, Subresource: resource.Subresource, Name: resource.Name, ResourceRequest: true,
	}
	if written := resource.FieldSelector; written != nil {
		if selector, err := fields.ParseSelector(written.RawSelector); err == nil {
			asked.FieldSelectorRequirements = selector.Requirements()
		}
		for _, requirement := range written.Requirements {
			if requirement.Operator == metav1.FieldSelectorOpIn && len(requirement.Values) == 1 {
				equal := fields.Requirement{Operator: selection.Equals, Field: requirement.Key, Value: requirement.Values[0]}
				asked.FieldSelectorRequirements = append(asked.FieldSelectorRequirements, equal)
			}
		}
	}
	if written := resource.LabelSelector; written != nil {
		asked.LabelSelectorRequirements, _ = labels.ParseToRequirements(written.RawSelector)
	}
	return asked
}

func (a API) reviewOwnRules(ctx context.Context, review *authorizationv1.SelfSubjectRulesReview) error {
	if review.Spec.Namespace == "" {
		return apierrors.NewBadRequest("spec.namespace is required")
	}
	caller, _ := request.UserFrom(ctx)
	rights, err := a.Policy.RightsOf(ctx, caller, review.Spec.Namespace, false)
	status := authorizationv1.SubjectRulesReviewStatus{EvaluationError: strings.Join(rights.MissingRoles, "; ")}
	for _, rule := range rights.Rules() {
		if len(rule.NonResourceURLs) > 0 {
			status.NonResourceRules = append(status.NonResourceRules, authorizationv1.NonResourceRule{Verbs: rule.Verbs, NonResourceURLs: rule.NonResourceURLs})
		} else {
			status.ResourceRules = append(status.ResourceRules,
				authorizationv1.ResourceRule{Verbs: rule.Verbs, APIGroups: rule.APIGroups, Resources: rule.Resources, ResourceNames: rule.ResourceNames})
		}
	}
	review.Status = status
	return err
}
