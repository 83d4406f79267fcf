package dynamicadmission

import (
	"cmp"
	"context"
	"fmt"

	v1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"berth/controlplane/internal/apiserver/lookup"
	"berth/internal/api/apifield"
)

// A policy's message can quote its parameter. So whoever chooses the parameter must have the right to read it.

const wildcard = "*"

func (p *Plugin) checkParamKind(ctx context.Context, c *apifield.Checker, write admission.Attributes, policy *v1.ValidatingAdmissionPolicy) {
	kind := policy.Spec.ParamKind
	if old, isUpdate := write.GetOldObject().(*v1.ValidatingAdmissionPolicy); kind == nil || isUpdate && apifield.Equal(kind, old.Spec.ParamKind) {
		return
	}
	c.ForbidIf(!p.mayRead(ctx, write, kind, wildcard, wildcard), field.NewPath("spec", "paramKind"),
		fmt.Sprintf("user %s must have the right to get all objects of the kind %s", write.GetUserInfo().GetName(), kind.Kind))
}

func (p *Plugin) checkParamRef(ctx context.Context, c *apifield.Checker, write admission.Attributes, binding *v1.ValidatingAdmissionPolicyBinding) {
	ref := binding.Spec.ParamRef
	old, isUpdate := write.GetOldObject().(*v1.ValidatingAdmissionPolicyBinding)
	if ref == nil || isUpdate && apifield.Equal(ref, old.Spec.ParamRef) && binding.Spec.PolicyName == old.Spec.PolicyName {
		return
	}
	// A policy that comes later may name any kind.
	var kind *v1.ParamKind
	if policy, err := lookup.Find[*v1.ValidatingAdmissionPolicy](ctx, p.config.Stored, "", binding.Spec.PolicyName); err == nil {
		kind = policy.Spec.ParamKind
	}
	c.ForbidIf(!p.mayRead(ctx, write, kind, cmp.Or(ref.Namespace, wildcard), cmp.Or(ref.Name, wildcard)), field.NewPath("spec", "paramRef"),
		fmt.Sprintf("user %s must have the right to get the objects that it refers to", write.GetUserInfo().GetName()))
}

// mayRead takes a kind that it cannot find for any kind at all.
func (p *Plugin) mayRead(ctx context.Context, write admission.Attributes, paramKind *v1.ParamKind, namespace, name string) bool {
	asked := authorizer.AttributesRecord{
		User: write.GetUserInfo(), Verb: "get", ResourceRequest: true, APIGroup: wildcard, APIVersion: wildcard, Resource: wildcard, Namespace: namespace, Name: name,
	}
	if paramKind != nil {
		kind := schema.FromAPIVersionAndKind(paramKind.APIVersion, paramKind.Kind)
		if resource, err := p.kinds.resourceOf(ctx, kind); err == nil {
			asked.APIGroup, asked.APIVersion, asked.Resource = kind.Group, kind.Version, resource.Name
		}
	}
	// An error allows nothing.
	decision, _, _ := p.config.Authorizer.Authorize(ctx, asked)
	return decision == authorizer.DecisionAllow
}
