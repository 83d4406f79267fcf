package admissionregistration

import (
	"strings"

	v1 "k8s.io/api/admissionregistration/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	"berth/internal/api/columns"
)

const (
	maxAuditAnnotations     = 20
	maxValueExpressionBytes = 5 << 10
	unset                   = "<unset>"
)

type policy = *v1.ValidatingAdmissionPolicy

// ValidatingAdmissionPolicies returns the catalogue entry.
func ValidatingAdmissionPolicies() catalog.Resource {
	return catalog.Define(resource("validatingadmissionpolicies", "ValidatingAdmissionPolicy"),
		&v1.ValidatingAdmissionPolicy{}, &v1.ValidatingAdmissionPolicyList{}, catalog.Rules[policy]{
			ValidateName: apivalidation.NameIsDNSSubdomain,
			Default: func(object policy) {
				apifield.Fill(&object.Spec.FailurePolicy, new(v1.Fail))
				defaultMatchResources(object.Spec.MatchConstraints)
			},
			PrepareCreate: func(object policy) {
				object.Generation = 1
				object.Status = v1.ValidatingAdmissionPolicyStatus{}
			},
			PrepareUpdate: func(object, old policy) {
				object.Status = old.Status
				catalog.NextGeneration(object, old, apifield.Equal(object.Spec, old.Spec))
			},
			Validate: validatePolicy,
			PrepareStatus: func(object, old policy) {
				object.Spec = old.Spec
				metav1.ResetObjectMetaForStatus(object, old)
			},
			ValidateStatus: validatePolicyStatus,
			Columns: []columns.Column[policy]{
				columns.Name[policy](),
				columns.Count("Validations", "How many validations it has.", func(object policy) int32 { return int32(len(object.Spec.Validations)) }),
				columns.Text("ParamKind", "The kind of its parameters.", func(object policy) string {
					if kind := object.Spec.ParamKind; kind != nil {
						return kind.APIVersion + "/" + kind.Kind
					}
					return unset
				}),
				columns.Age[policy](),
			},
		})
}

func validatePolicy(c *apifield.Checker, object policy) {
	at, spec := field.NewPath("spec"), &object.Spec
	apifield.OneOfIfSet(c, at.Child("failurePolicy"), spec.FailurePolicy, v1.Fail, v1.Ignore)
	if spec.ParamKind != nil {
		validateParamKind(c, at.Child("paramKind"), spec.ParamKind)
	}
	c.RequireIf(spec.MatchConstraints == nil, at.Child("matchConstraints"), "")
	c.RequireIf(spec.MatchConstraints != nil && len(spec.MatchConstraints.ResourceRules) == 0, at.Child("matchConstraints", "resourceRules"), "")
	validateMatchResources(c, at.Child("matchConstraints"), spec.MatchConstraints)
	validateConditions(c, at.Child("matchConditions"), spec.MatchConditions)
	for i, variable := range spec.Variables {
		c.Require(at.Child("variables").Index(i).Child("name"), strings.TrimSpace(variable.Name))
		c.Require(at.Child("variables").Index(i).Child("expression"), strings.TrimSpace(variable.Expression))
	}
	for _, list := range []string{"validations", "auditAnnotations"} {
		c.RequireIf(len(spec.Validations)+len(spec.AuditAnnotations) == 0, at.Child(list), "validations or auditAnnotations must contain at least one item")
	}
	for i, rule := range spec.Validations {
		validateValidation(c, at.Child("validations").Index(i), rule)
	}
	validateAuditAnnotations(c, at.Child("auditAnnotations"), object)
}

func validateParamKind(c *apifield.Checker, at *field.Path, kind *v1.ParamKind) {
	c.Named(at.Child("apiVersion"), kind.APIVersion, func(text string) []string {
		parsed, err := schema.ParseGroupVersion(text)
		if err != nil {
			return []string{err.Error()}
		}
		complaints := validation.IsDNS1035Label(parsed.Version)
		if parsed.Group != "" {
			complaints = append(complaints, validation.IsDNS1123Subdomain(parsed.Group)...)
		}
		return complaints
	})
	c.Named(at.Child("kind"), strings.ToLower(kind.Kind), validation.IsDNS1035Label)
}

func validateValidation(c *apifield.Checker, at *field.Path, rule v1.Validation) {
	c.Require(at.Child("expression"), strings.TrimSpace(rule.Expression))
	isBlank := func(text string) bool { return text != "" && strings.TrimSpace(text) == "" }
	apifield.InvalidIf(c, isBlank(rule.MessageExpression), at.Child("messageExpression"), rule.MessageExpression, "must be non-empty if specified")
	apifield.InvalidIf(c, isBlank(rule.Message), at.Child("message"), rule.Message, "must be non-empty if specified")
	apifield.InvalidIf(c, strings.ContainsAny(strings.TrimSpace(rule.Message), "\r\n"), at.Child("message"), rule.Message, "must not contain line breaks")
	apifield.OneOfIfSet(c, at.Child("reason"), rule.Reason, metav1.StatusReasonForbidden, metav1.StatusReasonInvalid, metav1.StatusReasonRequestEntityTooLarge)
}

func validateAuditAnnotations(c *apifield.Checker, at *field.Path, object policy) {
	if count := len(object.Spec.AuditAnnotations); count > maxAuditAnnotations {
		c.Add(field.Invalid(at, count, "must not have more than 20 auditAnnotations"))
	}
	keys := sets.New[string]()
	for i, annotation := range object.Spec.AuditAnnotations {
		key := object.Name + "/" + annotation.Key
		apifield.Invalid(c, at.Index(i).Child("key"), key, validation.IsQualifiedName(key)...)
		c.Unique(at.Index(i).Child("key"), annotation.Key, keys)
		value := strings.TrimSpace(annotation.ValueExpression)
		c.RequireIf(value == "" || len(value) > maxValueExpressionBytes, at.Index(i).Child("valueExpression"), "must have from 1 to 5120 bytes")
	}
}

func validatePolicyStatus(c *apifield.Checker, object, _ policy) {
	at := field.NewPath("status")
	c.Add(metavalidation.ValidateConditions(object.Status.Conditions, at.Child("conditions"))...)
	if object.Status.TypeChecking == nil {
		return
	}
	for i, warning := range object.Status.TypeChecking.ExpressionWarnings {
		at := at.Child("typeChecking", "expressionWarnings").Index(i)
		c.Require(at.Child("warning"), warning.Warning)
		c.Require(at.Child("fieldRef"), strings.TrimSpace(warning.FieldRef))
	}
}
