package kinds

import (
	"fmt"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
	"berth/internal/api/podspec"
)

func daemonSetKind() Kind {
	type daemonSet = *appsv1.DaemonSet
	return rules[daemonSet]{
		name:          apivalidation.NameIsDNSSubdomain,
		prepareStored: keepHash,
		defaults:      defaultDaemonSet,
		prepareCreate: func(set daemonSet) {
			set.Status, set.Generation = appsv1.DaemonSetStatus{}, 1
			setTemplateGeneration(set, max(1, templateGeneration(set)))
			inheritHash(set, nil)
		},
		prepareUpdate: func(set, old daemonSet) {
			set.Status = old.Status
			nextGeneration(set, old, same(set.Spec, old.Spec))
			generation := templateGeneration(old)
			if !same(set.Spec.Template, old.Spec.Template) {
				generation++
			}
			setTemplateGeneration(set, generation)
			inheritHash(set, old)
		},
		check: (*checker).daemonSet,
		checkUpdate: func(c *checker, set, old daemonSet) {
			apifield.Immutable(c, field.NewPath("spec", "selector"), set.Spec.Selector, old.Spec.Selector)
		},
		prepareStatus: func(set, old daemonSet) {
			set.Spec = old.Spec
			setTemplateGeneration(set, templateGeneration(old))
			inheritHash(set, old)
		},
		checkStatus: func(c *checker, set, old daemonSet) {
			status := set.Status
			apifield.NonNegative(c, field.NewPath("status", "observedGeneration"), status.ObservedGeneration)
			c.counts(count{"currentNumberScheduled", status.CurrentNumberScheduled}, count{"numberMisscheduled", status.NumberMisscheduled},
				count{"desiredNumberScheduled", status.DesiredNumberScheduled}, count{"updatedNumberScheduled", status.UpdatedNumberScheduled},
				count{"numberReady", status.NumberReady}, count{"numberAvailable", status.NumberAvailable}, count{"numberUnavailable", status.NumberUnavailable})
			c.neverLower("collisionCount", status.CollisionCount, old.Status.CollisionCount)
		},
		columns: append([]column[daemonSet]{
			nameColumn[daemonSet](),
			countColumn("Desired", "How many nodes should run the pod.", func(set daemonSet) int32 { return set.Status.DesiredNumberScheduled }),
			countColumn("Current", "How many of them do.", func(set daemonSet) int32 { return set.Status.CurrentNumberScheduled }),
			countColumn("Ready", "How many pods are ready.", func(set daemonSet) int32 { return set.Status.NumberReady }),
			countColumn("Up-to-date", "How many pods have the newest template.", func(set daemonSet) int32 { return set.Status.UpdatedNumberScheduled }),
			countColumn("Available", "How many pods have been ready for long enough.", func(set daemonSet) int32 { return set.Status.NumberAvailable }),
			textColumn("Node Selector", "The labels of the nodes that run the pod.", func(set daemonSet) string {
				return labels.FormatLabels(set.Spec.Template.Spec.NodeSelector)
			}),
			ageColumn[daemonSet](),
		}, templateColumns(
			func(set daemonSet) []v1.Container { return set.Spec.Template.Spec.Containers },
			func(set daemonSet) string { return metav1.FormatLabelSelector(set.Spec.Selector) })...),
	}.complete(Kind{
		Resource: appsv1.SchemeGroupVersion.WithResource("daemonsets"), Name: "DaemonSet",
		ShortNames: []string{"ds"}, Categories: []string{"all"}, Namespaced: true, UnconditionalUpdate: true,
	}, &appsv1.DaemonSet{}, &appsv1.DaemonSetList{})
}

// templateGeneration counts the changes of the template alone. It is 0 if the annotation is not a number.
func templateGeneration(set *appsv1.DaemonSet) int64 {
	generation, _ := strconv.ParseInt(set.Annotations[appsv1.DeprecatedTemplateGeneration], 10, 64)
	return generation
}

func setTemplateGeneration(set *appsv1.DaemonSet, generation int64) {
	metav1.SetMetaDataAnnotation(&set.ObjectMeta, appsv1.DeprecatedTemplateGeneration, fmt.Sprint(generation))
}

func defaultDaemonSet(set *appsv1.DaemonSet) {
	strategy := &set.Spec.UpdateStrategy
	apifield.Fill(&set.Spec.RevisionHistoryLimit, new(int32(10)))
	apifield.Fill(&strategy.Type, appsv1.RollingUpdateDaemonSetStrategyType)
	if strategy.Type == appsv1.RollingUpdateDaemonSetStrategyType {
		apifield.Fill(&strategy.RollingUpdate, &appsv1.RollingUpdateDaemonSet{})
		apifield.Fill(&strategy.RollingUpdate.MaxUnavailable, new(intstr.FromInt32(1)))
		apifield.Fill(&strategy.RollingUpdate.MaxSurge, new(intstr.FromInt32(0)))
	}
	podspec.SetTemplateDefaults(&set.Spec.Template.Spec)
}

func (c *checker) daemonSet(set *appsv1.DaemonSet) {
	spec, at := &set.Spec, field.NewPath("spec")
	c.lastingPods(spec.Selector, &spec.Template, spec.MinReadySeconds)
	apifield.NonNegativeIfSet(c, at.Child("revisionHistoryLimit"), spec.RevisionHistoryLimit)
	at = at.Child("updateStrategy")
	apifield.OneOf(c, at.Child("type"), spec.UpdateStrategy.Type, appsv1.RollingUpdateDaemonSetStrategyType, appsv1.OnDeleteDaemonSetStrategyType)
	if spec.UpdateStrategy.Type == appsv1.RollingUpdateDaemonSetStrategyType {
		at, rolling := at.Child("rollingUpdate"), spec.UpdateStrategy.RollingUpdate
		unavailable := c.countOrPercent(at.Child("maxUnavailable"), rolling.MaxUnavailable, true)
		surge := c.countOrPercent(at.Child("maxSurge"), rolling.MaxSurge, true)
		c.RequireIf(unavailable == 0 && surge == 0, at.Child("maxUnavailable"), "may not be 0 when maxSurge is 0")
		apifield.InvalidIf(c, unavailable != 0 && surge != 0, at.Child("maxSurge"), rolling.MaxSurge.String(), "must be 0 unless maxUnavailable is 0")
	}
}
