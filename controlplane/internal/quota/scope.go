package quota

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"berth/internal/api/podspec"
)

// Scopes returns both ways to write them as one.
func Scopes(quota *v1.ResourceQuota) (all []v1.ScopedResourceSelectorRequirement) {
	for _, scope := range quota.Spec.Scopes {
		all = append(all, v1.ScopedResourceSelectorRequirement{ScopeName: scope, Operator: v1.ScopeSelectorOpExists})
	}
	return append(all, ptr.Deref(quota.Spec.ScopeSelector, v1.ScopeSelector{}).MatchExpressions...)
}

// InScope reports whether an object counts towards a quota.
func InScope(quota *v1.ResourceQuota, object runtime.Object) bool {
	return !slices.ContainsFunc(Scopes(quota), func(scope v1.ScopedResourceSelectorRequirement) bool { return !matches(scope, object) })
}

func matches(scope v1.ScopedResourceSelectorRequirement, object runtime.Object) bool {
	if claim, isClaim := object.(*v1.PersistentVolumeClaim); isClaim {
		return scope.ScopeName == v1.ResourceQuotaScopeVolumeAttributesClass && matchesClass(scope, ptr.Deref(claim.Spec.VolumeAttributesClassName, ""))
	}
	pod, isPod := object.(*v1.Pod)
	if !isPod {
		return false
	}
	switch scope.ScopeName {
	case v1.ResourceQuotaScopeTerminating:
		return pod.Spec.ActiveDeadlineSeconds != nil
	case v1.ResourceQuotaScopeNotTerminating:
		return pod.Spec.ActiveDeadlineSeconds == nil
	case v1.ResourceQuotaScopeBestEffort:
		return podspec.QOSClass(&pod.Spec) == v1.PodQOSBestEffort
	case v1.ResourceQuotaScopeNotBestEffort:
		return podspec.QOSClass(&pod.Spec) != v1.PodQOSBestEffort
	case v1.ResourceQuotaScopePriorityClass:
		return matchesClass(scope, pod.Spec.PriorityClassName)
	case v1.ResourceQuotaScopeCrossNamespacePodAffinity:
		return slices.ContainsFunc(podspec.AffinityTerms(&pod.Spec), func(term v1.PodAffinityTerm) bool { return len(term.Namespaces) > 0 || term.NamespaceSelector != nil })
	}
	return false
}

func matchesClass(scope v1.ScopedResourceSelectorRequirement, class string) bool {
	switch scope.Operator {
	case v1.ScopeSelectorOpExists:
		return class != ""
	case v1.ScopeSelectorOpDoesNotExist:
		return class == ""
	case v1.ScopeSelectorOpIn:
		return slices.Contains(scope.Values, class)
	}
	return !slices.Contains(scope.Values, class)
}
