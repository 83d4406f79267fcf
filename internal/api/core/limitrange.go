package core

import (
	"maps"
	"slices"
	"strings"

	"gopkg.in/inf.v0"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	"berth/internal/api/columns"
	"berth/internal/api/podspec"
)

// LimitRanges returns the catalogue entry.
func LimitRanges() catalog.Resource {
	type limitRange = *v1.LimitRange
	return catalog.Define(catalog.Resource{
		GroupVersionResource: v1.SchemeGroupVersion.WithResource("limitranges"),
		Kind:                 "LimitRange",
		ShortNames:           []string{"limits"},
		Namespaced:           true,
		CreateOnUpdate:       true,
		UnconditionalUpdate:  true,
		Policy:               true,
	}, &v1.LimitRange{}, &v1.LimitRangeList{}, catalog.Rules[limitRange]{
		ValidateName: apivalidation.NameIsDNSSubdomain,
		Default: func(limits limitRange) {
			for i := range limits.Spec.Limits {
				defaultLimit(&limits.Spec.Limits[i])
			}
		},
		Validate: func(c *apifield.Checker, limits limitRange) {
			seen := sets.New[string]()
			for i, limit := range limits.Spec.Limits {
				at := field.NewPath("spec", "limits").Index(i)
				c.Unique(at.Child("type"), string(limit.Type), seen)
				validateLimit(c, at, limit)
			}
		},
		Columns: []columns.Column[limitRange]{columns.Name[limitRange](), columns.CreatedAt[limitRange]()},
	})
}

func defaultLimit(limit *v1.LimitRangeItem) {
	if limit.Type == v1.LimitTypeContainer {
		limit.Default = podspec.Filled(limit.Default, limit.Max)
		limit.DefaultRequest = podspec.Filled(podspec.Filled(limit.DefaultRequest, limit.Default), limit.Min)
	}
	podspec.RoundResources(limit.Min, limit.Max, limit.Default, limit.DefaultRequest, limit.MaxLimitRequestRatio)
}

func validateLimit(c *apifield.Checker, at *field.Path, limit v1.LimitRangeItem) {
	apifield.OneOf(c, at.Child("type"), limit.Type, v1.LimitTypeContainer, v1.LimitTypePod, v1.LimitTypePersistentVolumeClaim)
	switch limit.Type {
	case v1.LimitTypePod:
		c.ForbidIf(len(limit.Default) > 0, at.Child("default"), "only the type Container has defaults")
		c.ForbidIf(len(limit.DefaultRequest) > 0, at.Child("defaultRequest"), "only the type Container has defaults")
	case v1.LimitTypePersistentVolumeClaim:
		_, hasMin := limit.Min[v1.ResourceStorage]
		_, hasMax := limit.Max[v1.ResourceStorage]
		c.RequireIf(!hasMin && !hasMax, at.Child("limits"), "set min.storage or max.storage")
	}
	lists := map[string]v1.ResourceList{
		"min": limit.Min, "max": limit.Max, "default": limit.Default, "defaultRequest": limit.DefaultRequest, "maxLimitRequestRatio": limit.MaxLimitRequestRatio,
	}
	names := sets.New[v1.ResourceName]()
	for _, list := range slices.Sorted(maps.Keys(lists)) {
		for _, name := range slices.Sorted(maps.Keys(lists[list])) {
			names.Insert(name)
			at := at.Child(list).Key(string(name))
			c.Named(at, string(name), content.IsLabelKey)
			apifield.InvalidIf(c, !canLimit(limit.Type, name), at, name, "must be a resource of a "+string(limit.Type))
		}
	}
	for _, name := range sets.List(names) {
		// inOrder reports the list named by blamed if the lower amount is above the higher.
		inOrder := func(lower, higher, blamed string) {
			low, hasLow := lists[lower][name]
			high, hasHigh := lists[higher][name]
			amount := lists[blamed][name]
			apifield.InvalidIf(c, hasLow && hasHigh && low.Cmp(high) > 0, at.Child(blamed).Key(string(name)), amount.String(), lower+" must not be above "+higher)
		}
		inOrder("min", "max", "min")
		inOrder("min", "defaultRequest", "defaultRequest")
		inOrder("defaultRequest", "max", "defaultRequest")
		inOrder("defaultRequest", "default", "defaultRequest")
		inOrder("min", "default", "default")
		inOrder("default", "max", "default")
		if podspec.IsExtended(name) || strings.HasPrefix(string(name), v1.ResourceHugePagesPrefix) {
			// These cannot be overcommitted.
			inOrder("default", "defaultRequest", "defaultRequest")
		}
		validateRatio(c, at.Child("maxLimitRequestRatio").Key(string(name)), limit, name)
	}
}

func canLimit(kind v1.LimitType, name v1.ResourceName) bool {
	hasDomain := strings.Contains(string(name), "/")
	if kind == v1.LimitTypePersistentVolumeClaim {
		return hasDomain || name == v1.ResourceStorage || isStandardAmount(name)
	}
	ofContainers := []v1.ResourceName{v1.ResourceCPU, v1.ResourceMemory, v1.ResourceEphemeralStorage}
	return hasDomain && !isRequestsName(name) || strings.HasPrefix(string(name), v1.ResourceHugePagesPrefix) || slices.Contains(ofContainers, name)
}

func validateRatio(c *apifield.Checker, at *field.Path, limit v1.LimitRangeItem, name v1.ResourceName) {
	ratio, set := limit.MaxLimitRequestRatio[name]
	if !set {
		return
	}
	apifield.InvalidIf(c, ratio.Cmp(resource.MustParse("1")) < 0, at, ratio.String(), "must be at least 1")
	least, hasMin := limit.Min[name]
	most, hasMax := limit.Max[name]
	// Floats would make 300m divided by 100m less than 3.
	unreachable := hasMin && hasMax && new(inf.Dec).Mul(ratio.AsDec(), least.AsDec()).Cmp(most.AsDec()) > 0
	apifield.InvalidIf(c, unreachable, at, ratio.String(), "must not be above max divided by min")
}
