package dynamicadmission

import (
	"context"
	"slices"

	v1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/policy/generic"
	"k8s.io/apiserver/pkg/admission/plugin/policy/matching"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
)

// boundPolicy is a compiled policy with its bindings.
type boundPolicy = validating.PolicyHook

func (p *Plugin) applyPolicies(ctx context.Context, write admission.Attributes, objects admission.ObjectInterfaces) error {
	policies, err := p.policies.get(ctx, p.config.Stored, bindPolicies, &v1.ValidatingAdmissionPolicy{}, &v1.ValidatingAdmissionPolicyBinding{})
	if err != nil || len(policies) == 0 {
		return err
	}
	policies = slices.Clone(policies)
	for i := range policies {
		if kind := policies[i].Policy.Spec.ParamKind; kind != nil {
			source := p.kinds.paramsOf(ctx, kind)
			policies[i].ParamInformer, policies[i].ParamScope = source, source
		}
	}
	matcher := generic.NewPolicyMatcher(matching.NewMatcher(namespaceLister{stored: p.config.Stored}, clientset{}))
	return validating.NewDispatcher(p.config.Authorizer, matcher).Dispatch(ctx, write, p.completed(objects), policies) //nolint:wrapcheck // It is the API's answer.
}

// bindPolicies leaves out a policy that has no binding, and compiles only those whose spec has changed.
func bindPolicies(objects []runtime.Object, last []boundPolicy) (all []boundPolicy, _ error) {
	bindings := map[string][]*v1.ValidatingAdmissionPolicyBinding{}
	for _, binding := range only[*v1.ValidatingAdmissionPolicyBinding](objects) {
		bindings[binding.Spec.PolicyName] = append(bindings[binding.Spec.PolicyName], binding)
	}
	for _, policy := range only[*v1.ValidatingAdmissionPolicy](objects) {
		bound := boundPolicy{Policy: policy, Bindings: bindings[policy.Name]}
		if len(bound.Bindings) == 0 {
			continue
		}
		same := slices.IndexFunc(last, func(old boundPolicy) bool {
			return old.Policy.UID == policy.UID && old.Policy.Generation == policy.Generation
		})
		if same >= 0 {
			bound.Evaluator, bound.ConfigurationError = last[same].Evaluator, last[same].ConfigurationError
		} else {
			bound.Evaluator, bound.ConfigurationError = compilePolicy(policy)
		}
		all = append(all, bound)
	}
	return all, nil
}
