package admission

import (
	"context"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"

	"berth/controlplane/internal/apiserver/lookup"
	"berth/internal/api/networking"
)

// defaultIngressClass gives a new Ingress the default class, so that a later default does not move it to another controller.
type defaultIngressClass struct{ stored lookup.Reader }

func (defaultIngressClass) Handles(operation admission.Operation) bool {
	return operation == admission.Create
}

func (d defaultIngressClass) Admit(ctx context.Context, write admission.Attributes, _ admission.ObjectInterfaces) error {
	ingress, isIngress := write.GetObject().(*networkingv1.Ingress)
	if !isIngress || ingress.Spec.IngressClassName != nil || metav1.HasAnnotation(ingress.ObjectMeta, networking.ClassAnnotation) {
		return nil
	}
	// Helm makes a class just before its Ingresses, which the cache may not show yet.
	classes, err := lookup.List[*networkingv1.IngressClass](ctx, d.stored, "", true)
	if class := networking.DefaultClass(classes); class != nil {
		ingress.Spec.IngressClassName = new(class.Name)
	}
	return err
}
