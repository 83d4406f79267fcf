package dynamicadmission

import (
	"fmt"

	v1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/matchconditions"
	"k8s.io/apiserver/pkg/cel/environment"
)

// expressions are those of a policy or a webhook, each in the type that tells the compiler what it must return.
type expressions struct {
	variables []cel.NamedExpressionAccessor
	// messages has an entry for each validation, which is nil for one without a messageExpression.
	conditions, validations, messages, annotations []cel.ExpressionAccessor
	declared                                       cel.OptionalVariableDeclarations
}

func expressionsOf(spec *v1.ValidatingAdmissionPolicySpec) expressions {
	all := expressions{
		conditions: conditionsOf(spec.MatchConditions),
		messages:   make([]cel.ExpressionAccessor, len(spec.Validations)),
		declared:   cel.OptionalVariableDeclarations{HasParams: spec.ParamKind != nil, HasAuthorizer: true},
	}
	for _, variable := range spec.Variables {
		all.variables = append(all.variables, &validating.Variable{Name: variable.Name, Expression: variable.Expression})
	}
	for i, rule := range spec.Validations {
		all.validations = append(all.validations, &validating.ValidationCondition{Expression: rule.Expression, Message: rule.Message, Reason: rule.Reason})
		if rule.MessageExpression != "" {
			all.messages[i] = &validating.MessageExpressionCondition{MessageExpression: rule.MessageExpression}
		}
	}
	for _, annotation := range spec.AuditAnnotations {
		all.annotations = append(all.annotations, &validating.AuditAnnotationCondition{Key: annotation.Key, ValueExpression: annotation.ValueExpression})
	}
	return all
}

func conditionsOf(conditions []v1.MatchCondition) (all []cel.ExpressionAccessor) {
	for _, condition := range conditions {
		all = append(all, new(matchconditions.MatchCondition(condition)))
	}
	return all
}

// forMessages keeps the authorizer from a message, as Kubernetes does.
func (e expressions) forMessages() cel.OptionalVariableDeclarations {
	return cel.OptionalVariableDeclarations{HasParams: e.declared.HasParams}
}

func baseEnvironment() *environment.EnvSet {
	return environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion())
}

func newPolicyCompiler() (*cel.CompositedCompiler, error) {
	compiler, err := cel.NewCompositedCompiler(baseEnvironment())
	if err != nil {
		return nil, fmt.Errorf("making a CEL compiler: %w", err)
	}
	return compiler, nil
}

// compilePolicy leaves an expression's own error to its evaluation, where the failure policy decides.
func compilePolicy(policy *v1.ValidatingAdmissionPolicy) (validating.Validator, error) {
	const mode = environment.StoredExpressions
	compiler, err := newPolicyCompiler()
	if err != nil {
		return nil, err
	}
	all, onFailure := expressionsOf(&policy.Spec), policy.Spec.FailurePolicy
	compiler.CompileAndStoreVariables(all.variables, all.declared, mode)
	var matcher matchconditions.Matcher
	if len(all.conditions) > 0 {
		matcher = matchconditions.NewMatcher(compiler.CompileCondition(all.conditions, all.declared, mode), onFailure, "policy", "validate", policy.Name)
	}
	validations := compiler.CompileCondition(all.validations, all.declared, mode)
	annotations := compiler.CompileCondition(all.annotations, all.declared, mode)
	messages := compiler.CompileCondition(all.messages, all.forMessages(), mode)
	return validating.NewValidator(validations, matcher, annotations, messages, onFailure, nil), nil
}
