package quota

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"gopkg.in/inf.v0"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	resourcehelper "k8s.io/component-helpers/resource"

	"berth/internal/api/podspec"
)

// ApplyDefaults gives each container the requests and limits that it lacks, and notes that on the pod.
func ApplyDefaults(pod *v1.Pod, limits *v1.LimitRange) {
	var notes []string
	fill := func(list *v1.ResourceList, defaults v1.ResourceList, what string) {
		var added []string
		for _, name := range sortedNames(defaults) {
			if _, set := (*list)[name]; !set {
				added = append(added, string(name))
			}
		}
		if len(added) > 0 {
			*list = podspec.Filled(*list, defaults)
			notes = append(notes, strings.Join(added, ", ")+" "+what)
		}
	}
	for _, limit := range limits.Spec.Limits {
		fillAll := func(sort string, containers []v1.Container) {
			for i := range containers {
				fill(&containers[i].Resources.Requests, limit.DefaultRequest, "request for "+sort+" "+containers[i].Name)
				fill(&containers[i].Resources.Limits, limit.Default, "limit for "+sort+" "+containers[i].Name)
			}
		}
		if limit.Type == v1.LimitTypeContainer {
			fillAll("container", pod.Spec.Containers)
			fillAll("init container", pod.Spec.InitContainers)
		}
	}
	if len(notes) > 0 {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, podspec.LimitRangerAnnotation, "LimitRanger plugin set: "+strings.Join(notes, "; "))
	}
}

// CheckBounds returns each bound that a pod or a claim breaks.
func CheckBounds(object runtime.Object, limits *v1.LimitRange) (broken []error) {
	pod, isPod := object.(*v1.Pod)
	claim, isClaim := object.(*v1.PersistentVolumeClaim)
	for _, limit := range limits.Spec.Limits {
		switch {
		case isPod && limit.Type == v1.LimitTypeContainer:
			for container := range podspec.Containers(&pod.Spec) {
				broken = append(broken, checkAmounts(limit, container.Resources.Requests, container.Resources.Limits)...)
			}
		case isPod && limit.Type == v1.LimitTypePod:
			options := resourcehelper.PodResourcesOptions{ExcludeOverhead: true}
			broken = append(broken, checkAmounts(limit, resourcehelper.PodRequests(pod, options), resourcehelper.PodLimits(pod, options))...)
		case isClaim && limit.Type == v1.LimitTypePersistentVolumeClaim:
			// A claim's request is all that it gets.
			limit.MaxLimitRequestRatio = nil
			broken = append(broken, checkAmounts(limit, claim.Spec.Resources.Requests, claim.Spec.Resources.Requests)...)
		}
	}
	return broken
}

func checkAmounts(bounds v1.LimitRangeItem, requests, limits v1.ResourceList) (broken []error) {
	report := func(bound string, name v1.ResourceName, amounts v1.ResourceList, found string) {
		broken = append(broken, fmt.Errorf("the %s of %s per %s is %s, but %s", bound, name, bounds.Type, new(amounts[name]), found))
	}
	for _, name := range sortedNames(bounds.Min) {
		if request, set := requests[name]; !set {
			report("minimum", name, bounds.Min, "no request is set")
		} else if request.Cmp(bounds.Min[name]) < 0 {
			report("minimum", name, bounds.Min, "the request is "+request.String())
		} else if limit, set := limits[name]; set && limit.Cmp(bounds.Min[name]) < 0 {
			report("minimum", name, bounds.Min, "the limit is "+limit.String())
		}
	}
	for _, name := range sortedNames(bounds.Max) {
		if limit, set := limits[name]; !set {
			report("maximum", name, bounds.Max, "no limit is set")
		} else if request := requests[name]; request.Cmp(bounds.Max[name]) > 0 {
			report("maximum", name, bounds.Max, "the request is "+request.String())
		} else if limit.Cmp(bounds.Max[name]) > 0 {
			report("maximum", name, bounds.Max, "the limit is "+limit.String())
		}
	}
	for _, name := range sortedNames(bounds.MaxLimitRequestRatio) {
		const bound = "highest ratio of limit to request"
		request, limit, ratio := requests[name], limits[name], bounds.MaxLimitRequestRatio[name]
		if request.IsZero() || limit.IsZero() {
			report(bound, name, bounds.MaxLimitRequestRatio, "the request or the limit is not set")
		} else if limit.AsDec().Cmp(new(inf.Dec).Mul(request.AsDec(), ratio.AsDec())) > 0 {
			report(bound, name, bounds.MaxLimitRequestRatio, fmt.Sprintf("they are %s and %s", new(limits[name]), new(requests[name])))
		}
	}
	return broken
}

func sortedNames(list v1.ResourceList) []v1.ResourceName { return slices.Sorted(maps.Keys(list)) }
