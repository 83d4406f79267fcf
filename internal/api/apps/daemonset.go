package apps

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
	"berth/internal/api/catalog"
	"berth/internal/api/columns"
	"berth/internal/api/podspec"
	"berth/internal/api/workloadspec"
)

// DaemonSets returns the catalogue entry.
func DaemonSets() catalog.Resource {
	type daemonSet = *appsv1.DaemonSet
	return catalog.Define(catalog.Resource{
		GroupVersionResource: appsv1.SchemeGroupVersion.WithResource("daemonsets"),
		Kind:                 "DaemonSet",
		ShortNames:           []string{"ds"},
		Categories:           []string{"all"},
		Namespaced:           true,
		UnconditionalUpdate:  true,
	}, &appsv1.DaemonSet{}, &appsv1.DaemonSetList{}, catalog.Rules[daemonSet]{
		ValidateName:  apivalidation.NameIsDNSSubdomain,
		PrepareStored: keepHash,
		Default:       defaultDaemonSet,
		PrepareCreate: func(set daemonSet) {
			set.Status = appsv1.DaemonSetStatus{}
			set.Generation = 1
			setTemplateGeneration(set, max(1, templateGeneration(set)))
			inheritHash(set, nil)
		},
		PrepareUpdate: func(set, old daemonSet) {
			set.Status = old.Status
			catalog.NextGeneration(set, old, apifield.Equal(set.Spec, old.Spec))
			generation := templateGeneration(old)
			if !apifield.Equal(set.Spec.Template, old.Spec.Template) {
				generation++
			}
			setTemplateGeneration(set, generation)
			inheritHash(set, old)
		},
		Validate: validateDaemonSet,
		ValidateUpdate: func(c *apifield.Checker, set, old daemonSet) {
			apifield.Immutable(c, field.NewPath("spec", "selector"), set.Spec.Selector, old.Spec.Selector)
		},
		PrepareStatus: func(set, old daemonSet) {
			set.Spec = old.Spec
			setTemplateGeneration(set, templateGeneration(old))
			inheritHash(set, old)
		},
		ValidateStatus: func(c *apifield.Checker, set, old daemonSet) {
			status := set.Status
			apifield.NonNegative(c, field.NewPath("status", "observedGeneration"), status.ObservedGeneration)
			workloadspec.ValidateCounts(c, workloadspec.Count("currentNumberScheduled", status.CurrentNumberScheduled), workloadspec.Count("numberMisscheduled", status.NumberMisscheduled),
				workloadspec.Count("desiredNumberScheduled", status.DesiredNumberScheduled), workloadspec.Count("updatedNumberScheduled", status.UpdatedNumberScheduled),
				workloadspec.Count("numberReady", status.NumberReady), workloadspec.Count("numberAvailable", status.NumberAvailable), workloadspec.Count("numberUnavailable", status.NumberUnavailable))
			workloadspec.ValidateNeverLower(c, "collisionCount", status.CollisionCount, old.Status.CollisionCount)
		},
		Columns: append([]columns.Column[daemonSet]{
			columns.Name[daemonSet](),
			columns.Count("Desired", "How many nodes should run the pod.", func(set daemonSet) int32 { return set.Status.DesiredNumberScheduled }),
			columns.Count("Current", "How many of them do.", func(set daemonSet) int32 { return set.Status.CurrentNumberScheduled }),
			columns.Count("Ready", "How many pods are ready.", func(set daemonSet) int32 { return set.Status.NumberReady }),
			columns.Count("Up-to-date", "How many pods have the newest template.", func(set daemonSet) int32 { return set.Status.UpdatedNumberScheduled }),
			columns.Count("Available", "How many pods have been ready for long enough.", func(set daemonSet) int32 { return set.Status.NumberAvailable }),
			columns.Text("Node Selector", "The labels of the nodes that run the pod.", func(set daemonSet) string {
				return labels.FormatLabels(set.Spec.Template.Spec.NodeSelector)
			}),
			columns.Age[daemonSet](),
		}, columns.Template(
			func(set daemonSet) []v1.Container { return set.Spec.Template.Spec.Containers },
			func(set daemonSet) string { return metav1.FormatLabelSelector(set.Spec.Selector) })...),
	})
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

func validateDaemonSet(c *apifield.Checker, set *appsv1.DaemonSet) {
	spec := &set.Spec
	at := field.NewPath("spec")
	workloadspec.ValidateLongRunning(c, spec.Selector, &spec.Template, spec.MinReadySeconds)
	apifield.NonNegativeIfSet(c, at.Child("revisionHistoryLimit"), spec.RevisionHistoryLimit)
	at = at.Child("updateStrategy")
	apifield.OneOf(c, at.Child("type"), spec.UpdateStrategy.Type, appsv1.RollingUpdateDaemonSetStrategyType, appsv1.OnDeleteDaemonSetStrategyType)
	if spec.UpdateStrategy.Type == appsv1.RollingUpdateDaemonSetStrategyType {
		at := at.Child("rollingUpdate")
		rolling := spec.UpdateStrategy.RollingUpdate
		unavailable := workloadspec.ValidateIntOrPercent(c, at.Child("maxUnavailable"), rolling.MaxUnavailable, true)
		surge := workloadspec.ValidateIntOrPercent(c, at.Child("maxSurge"), rolling.MaxSurge, true)
		c.RequireIf(unavailable == 0 && surge == 0, at.Child("maxUnavailable"), "may not be 0 when maxSurge is 0")
		apifield.InvalidIf(c, unavailable != 0 && surge != 0, at.Child("maxSurge"), rolling.MaxSurge.String(), "must be 0 unless maxUnavailable is 0")
	}
}
