package admissionregistration

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	"berth/internal/api/columns"
)

type binding = *v1.ValidatingAdmissionPolicyBinding

// ValidatingAdmissionPolicyBindings returns the catalogue entry.
func ValidatingAdmissionPolicyBindings() catalog.Resource {
	return catalog.Define(resource("validatingadmissionpolicybindings", "ValidatingAdmissionPolicyBinding"),
		&v1.ValidatingAdmissionPolicyBinding{}, &v1.ValidatingAdmissionPolicyBindingList{}, catalog.Rules[binding]{
			ValidateName:  apivalidation.NameIsDNSSubdomain,
			Default:       func(object binding) { defaultMatchResources(object.Spec.MatchResources) },
			PrepareCreate: firstGeneration[binding],
			PrepareUpdate: func(object, old binding) { catalog.NextGeneration(object, old, apifield.Equal(object.Spec, old.Spec)) },
			Validate:      validateBinding,
			Columns: []columns.Column[binding]{
				columns.Name[binding](),
				columns.Text("PolicyName", "The policy that it puts into force.", func(object binding) string { return object.Spec.PolicyName }),
				columns.Text("ParamRef", "The policy's parameters.", describeParams),
				columns.Age[binding](),
			},
		})
}

func describeParams(object binding) string {
	switch ref := object.Spec.ParamRef; {
	case ref == nil:
		return unset
	case ref.Name != "":
		return cmp.Or(ref.Namespace, wildcard) + "/" + ref.Name
	default:
		return ref.Selector.String()
	}
}

func validateBinding(c *apifield.Checker, object binding) {
	at, spec := field.NewPath("spec"), &object.Spec
	c.Named(at.Child("policyName"), spec.PolicyName, validation.IsDNS1123Subdomain)
	if spec.ParamRef != nil {
		validateParamRef(c, at.Child("paramRef"), spec.ParamRef)
	}
	validateMatchResources(c, at.Child("matchResources"), spec.MatchResources)

	at = at.Child("validationActions")
	c.RequireIf(len(spec.ValidationActions) == 0, at, "at least one validation action is required")
	seen := sets.New[string]()
	for i, action := range spec.ValidationActions {
		apifield.OneOf(c, at.Index(i), action, v1.Audit, v1.Deny, v1.Warn)
		c.Unique(at.Index(i), string(action), seen)
	}
	if slices.Contains(spec.ValidationActions, v1.Deny) && slices.Contains(spec.ValidationActions, v1.Warn) {
		c.Add(field.Invalid(at, spec.ValidationActions, "must not contain both Deny and Warn, as a denial has the warning's message already"))
	}
}

func validateParamRef(c *apifield.Checker, at *field.Path, ref *v1.ParamRef) {
	apifield.Invalid(c, at.Child("name"), ref.Name, content.IsPathSegmentName(ref.Name)...)
	validateSelector(c, at.Child("selector"), ref.Selector)
	for _, name := range []string{"name", "selector"} {
		c.ForbidIf(ref.Name != "" && ref.Selector != nil, at.Child(name), "name and selector are mutually exclusive")
	}
	c.RequireIf(ref.Name == "" && ref.Selector == nil, at, "one of name or selector must be specified")
	if action := ptr.Deref(ref.ParameterNotFoundAction, ""); c.Require(at.Child("parameterNotFoundAction"), string(action)) {
		apifield.OneOf(c, at.Child("parameterNotFoundAction"), action, v1.DenyAction, v1.AllowAction)
	}
}
