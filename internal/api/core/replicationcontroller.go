package core

import (
	"fmt"
	"maps"

	v1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	"berth/internal/api/columns"
	"berth/internal/api/podspec"
	"berth/internal/api/workloadspec"
)

// ReplicationControllers returns the catalogue entry.
func ReplicationControllers() catalog.Resource {
	type controller = *v1.ReplicationController
	return catalog.Define(catalog.Resource{
		GroupVersionResource: v1.SchemeGroupVersion.WithResource("replicationcontrollers"),
		Kind:                 "ReplicationController",
		ShortNames:           []string{"rc"},
		Categories:           []string{"all"},
		Namespaced:           true,
		UnconditionalUpdate:  true,
		OrphanByDefault:      true,
		Scale: &catalog.Scale{
			Get: func(object catalog.Object) (desired, current int32, selector string) {
				rc := object.(controller)
				return *rc.Spec.Replicas, rc.Status.Replicas, labels.Set(rc.Spec.Selector).String()
			},
			Set: func(object catalog.Object, desired int32) { object.(controller).Spec.Replicas = &desired },
		},
	}, &v1.ReplicationController{}, &v1.ReplicationControllerList{}, catalog.Rules[controller]{
		ValidateName: apivalidation.NameIsDNSSubdomain,
		Default:      defaultReplicationController,
		PrepareCreate: func(rc controller) {
			rc.Status = v1.ReplicationControllerStatus{}
			rc.Generation = 1
		},
		PrepareUpdate: func(rc, old controller) {
			rc.Status = old.Status
			catalog.NextGeneration(rc, old, apifield.Equal(rc.Spec, old.Spec))
		},
		Validate: func(c *apifield.Checker, rc controller) {
			at := field.NewPath("spec")
			apifield.NonNegativeIfSet(c, at.Child("replicas"), rc.Spec.Replicas)
			if rc.Spec.Template == nil {
				c.Add(field.Required(at.Child("template"), "must describe the pods to make"))
				c.RequireIf(len(rc.Spec.Selector) == 0, at.Child("selector"), "must select the template's labels")
				return
			}
			workloadspec.ValidateLongRunning(c, &metav1.LabelSelector{MatchLabels: rc.Spec.Selector}, rc.Spec.Template, rc.Spec.MinReadySeconds)
		},
		PrepareStatus: func(rc, old controller) { rc.Spec = old.Spec },
		ValidateStatus: func(c *apifield.Checker, rc, _ controller) {
			status := rc.Status
			workloadspec.ValidateReplicaCounts(c, status.ObservedGeneration, status.Replicas, status.ReadyReplicas, status.AvailableReplicas,
				workloadspec.Count("fullyLabeledReplicas", status.FullyLabeledReplicas))
		},
		Fields: func(rc controller) fields.Set { return fields.Set{"status.replicas": fmt.Sprint(rc.Status.Replicas)} },
		Columns: append([]columns.Column[controller]{
			columns.Name[controller](),
			columns.Count("Desired", "How many pods there should be.", func(rc controller) int32 { return *rc.Spec.Replicas }),
			columns.Count("Current", "How many pods there are.", func(rc controller) int32 { return rc.Status.Replicas }),
			columns.Count("Ready", "How many pods are ready.", func(rc controller) int32 { return rc.Status.ReadyReplicas }),
			columns.Age[controller](),
		}, columns.Template(
			func(rc controller) []v1.Container {
				return ptr.Deref(rc.Spec.Template, v1.PodTemplateSpec{}).Spec.Containers
			},
			func(rc controller) string { return labels.FormatLabels(rc.Spec.Selector) })...),
	})
}

func defaultReplicationController(rc *v1.ReplicationController) {
	apifield.Fill(&rc.Spec.Replicas, new(int32(1)))
	template := rc.Spec.Template
	if template == nil {
		return
	}
	podspec.SetTemplateDefaults(&template.Spec)
	if len(rc.Spec.Selector) == 0 {
		rc.Spec.Selector = maps.Clone(template.Labels)
	}
	if len(rc.Labels) == 0 {
		rc.Labels = maps.Clone(template.Labels)
	}
}
