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
	"k8s.io/apimachinery/pkg/selection"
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

func (a API) reviewAccess(ctx context.Context, review *authorizationv1.SubjectAccessReview) error {
	if err := validateAccess(review); err != nil {
		return err
	}
	if _, isNode := authn.NodeFrom(ctx); isNode {
		if status, decided := decideForNode(review.Spec); decided {
			review.Status = status
			return nil
		}
	}
	review.Status = a.decide(ctx, subjectOf(review.Spec), review.Spec)
	return nil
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

func (a API) reviewLocalAccess(ctx context.Context, review *authorizationv1.LocalSubjectAccessReview) error {
	if err := validateLocalAccess(review, request.NamespaceValue(ctx)); err != nil {
		return err
	}
	review.Status = a.decide(ctx, subjectOf(review.Spec), review.Spec)
	return nil
}

func (a API) reviewOwnAccess(ctx context.Context, review *authorizationv1.SelfSubjectAccessReview) error {
	spec := accessSpec{ResourceAttributes: review.Spec.ResourceAttributes, NonResourceAttributes: review.Spec.NonResourceAttributes}
	if err := validateOwnAccess(review.ObjectMeta, spec); err != nil {
		return err
	}
	caller, _ := request.UserFrom(ctx)
	review.Status = a.decide(ctx, caller, spec)
	return nil
}

func subjectOf(spec accessSpec) user.Info {
	subject := &user.DefaultInfo{Name: spec.User, UID: spec.UID, Groups: spec.Groups, Extra: map[string][]string{}}
	for key, values := range spec.Extra {
		subject.Extra[key] = values
	}
	return subject
}

func (a API) decide(ctx context.Context, subject user.Info, spec accessSpec) accessStatus {
	var asked authorizer.AttributesRecord
	if path := spec.NonResourceAttributes; path != nil {
		asked = authorizer.AttributesRecord{Verb: path.Verb, Path: path.Path}
	} else {
		asked = attributesOf(spec.ResourceAttributes)
	}
	asked.User = subject
	decision, reason, err := a.Authorizer.Authorize(ctx, asked)
	status := accessStatus{Allowed: decision == authorizer.DecisionAllow, Denied: decision == authorizer.DecisionDeny, Reason: reason}
	if err != nil {
		status.EvaluationError = err.Error()
	}
	return status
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
