package reviews

import (
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
)

func validateAccess(review *authorizationv1.SubjectAccessReview) error {
	c := checkQuestion(review.ObjectMeta, review.Spec)
	checkSubject(c, review.Spec)
	return invalid("SubjectAccessReview", c.Errors)
}

func validateOwnAccess(meta metav1.ObjectMeta, spec accessSpec) error {
	return invalid("SelfSubjectAccessReview", checkQuestion(meta, spec).Errors)
}

func validateLocalAccess(review *authorizationv1.LocalSubjectAccessReview, namespace string) error {
	c := checkQuestion(review.ObjectMeta, review.Spec)
	checkSubject(c, review.Spec)
	c.ForbidIf(review.Spec.NonResourceAttributes != nil, field.NewPath("spec", "nonResourceAttributes"), "a local review is about a resource")
	if resource := review.Spec.ResourceAttributes; resource != nil {
		apifield.InvalidIf(c, resource.Namespace != namespace, field.NewPath("spec", "resourceAttributes", "namespace"), resource.Namespace, "must be the review's own namespace")
	}
	return invalid("LocalSubjectAccessReview", c.Errors)
}

func invalid(kind string, problems field.ErrorList) error {
	if len(problems) == 0 {
		return nil
	}
	return apierrors.NewInvalid(schema.GroupKind{Group: authorizationv1.GroupName, Kind: kind}, "", problems)
}

func checkSubject(c *apifield.Checker, spec accessSpec) {
	c.RequireIf(spec.User == "" && len(spec.Groups) == 0, field.NewPath("spec", "user"), "a user or a group must be given")
}

func checkQuestion(meta metav1.ObjectMeta, spec accessSpec) *apifield.Checker {
	c := &apifield.Checker{}
	setByServer := metav1.ObjectMeta{Namespace: meta.Namespace, ManagedFields: meta.ManagedFields}
	c.ForbidIf(!apifield.Equal(meta, setByServer), field.NewPath("metadata"), "must be empty, as a review is not stored")
	at := field.NewPath("spec", "resourceAttributes")
	resource := spec.ResourceAttributes
	if resource == nil {
		c.RequireIf(spec.NonResourceAttributes == nil, at, "give either it or nonResourceAttributes")
		return c
	}
	c.ForbidIf(spec.NonResourceAttributes != nil, field.NewPath("spec", "nonResourceAttributes"), "cannot go with resourceAttributes")
	// A newer client's operator is let through, and then left out of the question.
	if selector := resource.FieldSelector; selector != nil {
		at := at.Child("fieldSelector")
		checkOneForm(c, at, selector.RawSelector, len(selector.Requirements))
		options := metavalidation.FieldSelectorValidationOptions{AllowUnknownOperatorInRequirement: true}
		for i, requirement := range selector.Requirements {
			c.Add(metavalidation.ValidateFieldSelectorRequirement(requirement, options, at.Child("requirements").Index(i))...)
		}
	}
	if selector := resource.LabelSelector; selector != nil {
		at := at.Child("labelSelector")
		checkOneForm(c, at, selector.RawSelector, len(selector.Requirements))
		options := metavalidation.LabelSelectorValidationOptions{AllowUnknownOperatorInRequirement: true}
		for i, requirement := range selector.Requirements {
			c.Add(metavalidation.ValidateLabelSelectorRequirement(requirement, options, at.Child("requirements").Index(i))...)
		}
	}
	return c
}

func checkOneForm(c *apifield.Checker, at *field.Path, raw string, requirements int) {
	c.RequireIf(raw == "" && requirements == 0, at.Child("requirements"), "give either these or rawSelector")
	c.ForbidIf(raw != "" && requirements > 0, at.Child("rawSelector"), "cannot go with requirements")
}
