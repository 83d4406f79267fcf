package kinds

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
	"berth/internal/api/podspec"
)

func replicationControllerKind() Kind {
	type controller = *v1.ReplicationController
	return rules[controller]{
		name:          apivalidation.NameIsDNSSubdomain,
		defaults:      defaultReplicationController,
		prepareCreate: func(rc controller) { rc.Status, rc.Generation = v1.ReplicationControllerStatus{}, 1 },
		prepareUpdate: func(rc, old controller) {
			rc.Status = old.Status
			nextGeneration(rc, old, same(rc.Spec, old.Spec))
		},
		check: func(c *checker, rc controller) {
			at := field.NewPath("spec")
			apifield.NonNegativeIfSet(c, at.Child("replicas"), rc.Spec.Replicas)
			if rc.Spec.Template == nil {
				c.Add(field.Required(at.Child("template"), "must describe the pods to make"))
				c.RequireIf(len(rc.Spec.Selector) == 0, at.Child("selector"), "must select the template's labels")
				return
			}
			c.lastingPods(&metav1.LabelSelector{MatchLabels: rc.Spec.Selector}, rc.Spec.Template, rc.Spec.MinReadySeconds)
		},
		prepareStatus: func(rc, old controller) { rc.Spec = old.Spec },
		checkStatus: func(c *checker, rc, _ controller) {
			status := rc.Status
			c.replicaCounts(status.ObservedGeneration, status.Replicas, status.ReadyReplicas, status.AvailableReplicas,
				count{"fullyLabeledReplicas", status.FullyLabeledReplicas})
		},
		fields: func(rc controller) fields.Set { return fields.Set{"status.replicas": fmt.Sprint(rc.Status.Replicas)} },
		columns: append([]column[controller]{
			nameColumn[controller](),
			countColumn("Desired", "How many pods there should be.", func(rc controller) int32 { return *rc.Spec.Replicas }),
			countColumn("Current", "How many pods there are.", func(rc controller) int32 { return rc.Status.Replicas }),
			countColumn("Ready", "How many pods are ready.", func(rc controller) int32 { return rc.Status.ReadyReplicas }),
			ageColumn[controller](),
		}, templateColumns(
			func(rc controller) []v1.Container {
				return ptr.Deref(rc.Spec.Template, v1.PodTemplateSpec{}).Spec.Containers
			},
			func(rc controller) string { return labels.FormatLabels(rc.Spec.Selector) })...),
	}.complete(Kind{
		Resource: v1.SchemeGroupVersion.WithResource("replicationcontrollers"), Name: "ReplicationController",
		ShortNames: []string{"rc"}, Categories: []string{"all"}, Namespaced: true, UnconditionalUpdate: true,
		Scale: &Scale{
			Get: func(object Object) (wanted, current int32, selector string) {
				rc := object.(controller)
				return *rc.Spec.Replicas, rc.Status.Replicas, labels.Set(rc.Spec.Selector).String()
			},
			Set: func(object Object, wanted int32) { object.(controller).Spec.Replicas = &wanted },
		},
	}, &v1.ReplicationController{}, &v1.ReplicationControllerList{})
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
