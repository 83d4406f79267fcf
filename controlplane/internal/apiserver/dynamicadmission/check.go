package dynamicadmission

import (
	"context"
	"regexp"
	"slices"
	"strings"

	v1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/cel/environment"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
)

// reservedWords cannot be identifiers in CEL.
const reservedWords = "true false null in as break const continue else for function if import let loop package namespace return var void while"

// checkConfiguration is the part of this group's validation that needs a compiler or an authorizer.
func (p *Plugin) checkConfiguration(ctx context.Context, write admission.Attributes) error {
	object, hasObject := write.GetObject().(catalog.Object)
	// What has been accepted stays valid, so that its labels and finalizers can always be changed.
	if old, isUpdate := write.GetOldObject().(catalog.Object); !hasObject || isUpdate && old.GetGeneration() == object.GetGeneration() {
		return nil
	}
	c := &apifield.Checker{}
	switch object := object.(type) {
	case *v1.MutatingWebhookConfiguration:
		for i, hook := range object.Webhooks {
			checkWebhook(c, i, hook.MatchConditions)
		}
	case *v1.ValidatingWebhookConfiguration:
		for i, hook := range object.Webhooks {
			checkWebhook(c, i, hook.MatchConditions)
		}
	case *v1.ValidatingAdmissionPolicy:
		if err := checkPolicy(c, &object.Spec); err != nil {
			return err
		}
		p.checkParamKind(ctx, c, write, object)
	case *v1.ValidatingAdmissionPolicyBinding:
		p.checkParamRef(ctx, c, write, object)
	}
	if len(c.Errors) > 0 {
		return apierrors.NewInvalid(write.GetKind().GroupKind(), object.GetName(), c.Errors)
	}
	return nil
}

func checkWebhook(c *apifield.Checker, index int, conditions []v1.MatchCondition) {
	if len(conditions) > 0 {
		at := field.NewPath("webhooks").Index(index).Child("matchConditions")
		checkEach(c, cel.NewCompiler(baseEnvironment()), cel.OptionalVariableDeclarations{HasAuthorizer: true}, conditionsOf(conditions), at, "expression")
	}
}

func checkPolicy(c *apifield.Checker, spec *v1.ValidatingAdmissionPolicySpec) error {
	compiler, err := newPolicyCompiler()
	if err != nil {
		return err
	}
	at, all := field.NewPath("spec"), expressionsOf(spec)
	// A condition cannot use a variable, so it comes before they are declared.
	checkEach(c, compiler, all.declared, all.conditions, at.Child("matchConditions"), "expression")
	identifier := regexp.MustCompile(`^[_a-zA-Z][_a-zA-Z0-9]*$`)
	for i, variable := range all.variables {
		at, name := at.Child("variables").Index(i), variable.GetName()
		isValid := identifier.MatchString(name) && !slices.Contains(strings.Fields(reservedWords), name)
		apifield.InvalidIf(c, !isValid, at.Child("name"), name, "name is not a valid CEL identifier")
		report(c, at.Child("expression"), variable, compiler.CompileAndStoreVariable(variable, all.declared, environment.NewExpressions))
	}
	checkEach(c, compiler, all.declared, all.validations, at.Child("validations"), "expression")
	checkEach(c, compiler, all.forMessages(), all.messages, at.Child("validations"), "messageExpression")
	checkEach(c, compiler, all.declared, all.annotations, at.Child("auditAnnotations"), "valueExpression")
	return nil
}

// checkEach compiles the expressions that are in one field of a list's items.
func checkEach(c *apifield.Checker, compiler cel.Compiler, declared cel.OptionalVariableDeclarations, list []cel.ExpressionAccessor, at *field.Path, name string) {
	for i, expression := range list {
		if expression != nil {
			report(c, at.Index(i).Child(name), expression, compiler.CompileCELExpression(expression, declared, environment.NewExpressions))
		}
	}
}

func report(c *apifield.Checker, at *field.Path, expression cel.ExpressionAccessor, result cel.CompilationResult) {
	if result.Error != nil {
		apifield.Invalid(c, at, expression.GetExpression(), result.Error.Detail)
	}
}
