package core

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	"berth/internal/api/columns"
	"berth/internal/api/podspec"
)

// ResourceQuotas returns the catalogue entry.
func ResourceQuotas() catalog.Resource {
	type quota = *v1.ResourceQuota
	return catalog.Define(catalog.Resource{
		GroupVersionResource: v1.SchemeGroupVersion.WithResource("resourcequotas"),
		Kind:                 "ResourceQuota",
		ShortNames:           []string{"quota"},
		Namespaced:           true,
		UnconditionalUpdate:  true,
		ReturnDeletedObject:  true,
		Policy:               true,
	}, &v1.ResourceQuota{}, &v1.ResourceQuotaList{}, catalog.Rules[quota]{
		ValidateName:  apivalidation.NameIsDNSSubdomain,
		Default:       func(q quota) { podspec.RoundResources(q.Spec.Hard, q.Status.Hard, q.Status.Used) },
		PrepareCreate: func(q quota) { q.Status = v1.ResourceQuotaStatus{} },
		PrepareUpdate: func(q, old quota) { q.Status = old.Status },
		Validate:      validateQuota,
		ValidateUpdate: func(c *apifield.Checker, q, old quota) {
			apifield.Immutable(c, field.NewPath("spec", "scopes"), sets.New(q.Spec.Scopes...), sets.New(old.Spec.Scopes...))
		},
		PrepareStatus: func(q, old quota) { q.Spec = old.Spec },
		ValidateStatus: func(c *apifield.Checker, q, _ quota) {
			validateQuotaAmounts(c, field.NewPath("status", "hard"), q.Status.Hard)
			validateQuotaAmounts(c, field.NewPath("status", "used"), q.Status.Used)
		},
		Columns: []columns.Column[quota]{
			columns.Name[quota](),
			columns.Text("Request", "What is used of each amount but the limits.", func(q quota) string { return quotaUse(q, false) }),
			columns.Text("Limit", "What is used of the limits.", func(q quota) string { return quotaUse(q, true) }),
			columns.Age[quota](),
		},
	})
}

func quotaUse(quota *v1.ResourceQuota, ofLimits bool) string {
	var uses []string
	for _, name := range slices.Sorted(maps.Keys(quota.Status.Hard)) {
		if strings.HasPrefix(string(name), "limits.") == ofLimits {
			used, hard := quota.Status.Used[name], quota.Status.Hard[name]
			uses = append(uses, fmt.Sprintf("%s: %s/%s", name, &used, &hard))
		}
	}
	return strings.Join(uses, ", ")
}

func isCountName(name v1.ResourceName) bool {
	return slices.Contains([]v1.ResourceName{
		v1.ResourcePods, v1.ResourceServices, v1.ResourceServicesNodePorts, v1.ResourceServicesLoadBalancers, v1.ResourceReplicationControllers,
		v1.ResourceQuotas, v1.ResourceSecrets, v1.ResourceConfigMaps, v1.ResourcePersistentVolumeClaims,
	}, name)
}

// isRequestsName picks a quota's name for the requests of a resource, which is not itself a resource.
func isRequestsName(name v1.ResourceName) bool {
	return strings.HasPrefix(string(name), v1.DefaultResourceRequestsPrefix)
}

// IsComputeQuota reports whether a quota's name is for processors or memory.
func IsComputeQuota(name v1.ResourceName) bool {
	return slices.Contains([]v1.ResourceName{
		v1.ResourceCPU, v1.ResourceRequestsCPU, v1.ResourceLimitsCPU, v1.ResourceMemory, v1.ResourceRequestsMemory, v1.ResourceLimitsMemory,
	}, name)
}

// isStandardAmount reports whether a name without a domain means something in a quota.
func isStandardAmount(name v1.ResourceName) bool {
	disk := []v1.ResourceName{v1.ResourceEphemeralStorage, v1.ResourceRequestsEphemeralStorage, v1.ResourceLimitsEphemeralStorage, v1.ResourceRequestsStorage}
	return isCountName(name) || IsComputeQuota(name) || slices.Contains(disk, name) ||
		strings.HasPrefix(strings.TrimPrefix(string(name), v1.DefaultResourceRequestsPrefix), v1.ResourceHugePagesPrefix)
}

func validateQuotaAmounts(c *apifield.Checker, at *field.Path, amounts v1.ResourceList) {
	for _, name := range slices.Sorted(maps.Keys(amounts)) {
		at := at.Key(string(name))
		amount := amounts[name]
		c.Named(at, string(name), content.IsLabelKey)
		apifield.InvalidIf(c, !strings.Contains(string(name), "/") && !isStandardAmount(name), at, name, "must be a name such as requests.cpu, pods or count/jobs.batch")
		apifield.InvalidIf(c, amount.Sign() < 0, at, amount.String(), "must be greater than or equal to 0")
		apifield.InvalidIf(c, (isCountName(name) || podspec.IsExtended(name) && !isRequestsName(name)) && amount.MilliValue()%1000 != 0, at, amount.String(), "must be a whole number")
	}
}

func validateQuota(c *apifield.Checker, quota *v1.ResourceQuota) {
	at := field.NewPath("spec")
	validateQuotaAmounts(c, at.Child("hard"), quota.Spec.Hard)
	validateScopes(c, at.Child("scopes"), at.Child("scopes"), quota.Spec.Scopes, quota.Spec.Hard)
	if quota.Spec.ScopeSelector == nil {
		return
	}
	at = at.Child("scopeSelector", "matchExpressions")
	var scopes []v1.ResourceQuotaScope
	for _, requirement := range quota.Spec.ScopeSelector.MatchExpressions {
		scopes = append(scopes, requirement.ScopeName)
		operators := []v1.ScopeSelectorOperator{v1.ScopeSelectorOpExists}
		if requirement.ScopeName == v1.ResourceQuotaScopePriorityClass || requirement.ScopeName == v1.ResourceQuotaScopeVolumeAttributesClass {
			operators = append(operators, v1.ScopeSelectorOpDoesNotExist, v1.ScopeSelectorOpIn, v1.ScopeSelectorOpNotIn)
		}
		apifield.OneOf(c, at.Child("operator"), requirement.Operator, operators...)
		switch requirement.Operator {
		case v1.ScopeSelectorOpIn, v1.ScopeSelectorOpNotIn:
			c.RequireIf(len(requirement.Values) == 0, at.Child("values"), "In and NotIn need values")
		case v1.ScopeSelectorOpExists, v1.ScopeSelectorOpDoesNotExist:
			c.ForbidIf(len(requirement.Values) > 0, at.Child("values"), "Exists and DoesNotExist take no values")
		}
	}
	validateScopes(c, at, at.Child("scopeName"), scopes, quota.Spec.Hard)
}

func validateScopes(c *apifield.Checker, at, nameAt *field.Path, scopes []v1.ResourceQuotaScope, hard v1.ResourceList) {
	scopes = slices.Compact(slices.Sorted(slices.Values(scopes)))
	known := []v1.ResourceQuotaScope{
		v1.ResourceQuotaScopeTerminating, v1.ResourceQuotaScopeNotTerminating, v1.ResourceQuotaScopeBestEffort, v1.ResourceQuotaScopeNotBestEffort,
		v1.ResourceQuotaScopePriorityClass, v1.ResourceQuotaScopeCrossNamespacePodAffinity, v1.ResourceQuotaScopeVolumeAttributesClass,
	}
	for _, scope := range scopes {
		if !slices.Contains(known, scope) {
			apifield.OneOf(c, nameAt, scope, known...)
			continue
		}
		apifield.InvalidIf(c, slices.Contains(scopes, "Not"+scope), at, scope, "cannot go with its opposite")
		for _, name := range slices.Sorted(maps.Keys(hard)) {
			apifield.InvalidIf(c, isStandardAmount(name) && !scopeLimits(scope, name), at, scope, "cannot limit "+string(name)+"; give that a ResourceQuota of its own")
		}
	}
}

func scopeLimits(scope v1.ResourceQuotaScope, name v1.ResourceName) bool {
	switch scope {
	case v1.ResourceQuotaScopeBestEffort:
		return name == v1.ResourcePods
	case v1.ResourceQuotaScopeVolumeAttributesClass:
		return name == v1.ResourcePersistentVolumeClaims || name == v1.ResourceRequestsStorage
	}
	return name == v1.ResourcePods || IsComputeQuota(name)
}
