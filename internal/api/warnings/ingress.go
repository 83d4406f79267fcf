package warnings

import (
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/ingressspec"
	"berth/internal/api/networking"
)

// ingress knows that a class other than the built-in one is Berth's only once the controller has said so.
func (l *list) ingress(ingress *networkingv1.Ingress, isNew bool) {
	byAnnotation := metav1.HasAnnotation(ingress.ObjectMeta, networking.ClassAnnotation) && ingress.Spec.IngressClassName == nil
	l.addIf(isNew && byAnnotation, field.NewPath("metadata", "annotations").Key(networking.ClassAnnotation), "deprecated; use spec.ingressClassName")
	if networking.ClassOf(ingress) == networking.BuiltInClass || len(networking.StateOf(ingress).Hosts) > 0 {
		*l = append(*l, ingressspec.Of(ingress).Findings()...)
	}
}
