package workloadspec

import (
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// TemplateOf returns an object's pod template and its place, or nil for a kind that makes no pods.
func TemplateOf(object metav1.Object) (*v1.PodTemplateSpec, *field.Path) {
	at := field.NewPath("spec", "template")
	switch object := object.(type) {
	case *v1.ReplicationController:
		return object.Spec.Template, at
	case *appsv1.Deployment:
		return &object.Spec.Template, at
	case *appsv1.ReplicaSet:
		return &object.Spec.Template, at
	case *appsv1.StatefulSet:
		return &object.Spec.Template, at
	case *appsv1.DaemonSet:
		return &object.Spec.Template, at
	case *batchv1.Job:
		return &object.Spec.Template, at
	case *batchv1.CronJob:
		return &object.Spec.JobTemplate.Spec.Template, field.NewPath("spec", "jobTemplate", "spec", "template")
	}
	return nil, nil
}
