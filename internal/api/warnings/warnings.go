// Package warnings finds the values that the API accepts, but that are deprecated, have no effect, or are probably a mistake.
// A warning names a field, and never repeats a Secret's or a variable's value.
package warnings

import (
	"crypto/tls"
	"fmt"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
	"berth/internal/api/workloadspec"
)

type list []string

func (l *list) addIf(holds bool, at *field.Path, text string) {
	if holds {
		*l = append(*l, fmt.Sprintf("%s: %s", at, text))
	}
}

// For returns the warnings of a write. On a create, old is nil. A pod or a template has them only when it is new or has changed.
func For(object, old runtime.Object) []string {
	var found list
	if template, at := templateOf(object); template != nil {
		if before, _ := templateOf(old); !apifield.Equal(template, before) {
			found.pod(at, template)
		}
		found.workloadName(object, old)
	}
	spec := field.NewPath("spec")
	switch object := object.(type) {
	case *v1.Pod:
		if old == nil {
			found.pod(nil, &v1.PodTemplateSpec{ObjectMeta: object.ObjectMeta, Spec: object.Spec})
		}
	case *v1.Service:
		found.service(object)
	case *v1.Secret:
		if object.Type == v1.SecretTypeTLS {
			_, err := tls.X509KeyPair(object.Data[v1.TLSCertKey], object.Data[v1.TLSPrivateKeyKey])
			found.addIf(err != nil, field.NewPath("data"), "tls.crt and tls.key are not a certificate and its key in PEM")
		}
	case *v1.PersistentVolume:
		found.addIf(object.Spec.PersistentVolumeReclaimPolicy == v1.PersistentVolumeReclaimRecycle, spec.Child("persistentVolumeReclaimPolicy"), "Recycle is deprecated; use Retain or Delete")
		found.wholeBytes(spec.Child("capacity"), object.Spec.Capacity)
	case *v1.PersistentVolumeClaim:
		_, annotated := object.Annotations[v1.BetaStorageClassAnnotation]
		found.addIf(annotated, field.NewPath("metadata", "annotations").Key(v1.BetaStorageClassAnnotation), "deprecated; use spec.storageClassName")
		found.wholeBytes(spec.Child("resources", "requests"), object.Spec.Resources.Requests)
	}
	return found
}

func templateOf(object runtime.Object) (*v1.PodTemplateSpec, *field.Path) {
	switch object := object.(type) {
	case *v1.PodTemplate:
		return &object.Template, field.NewPath("template")
	case *v1.ReplicationController:
		return object.Spec.Template, field.NewPath("spec", "template")
	case metav1.Object:
		return workloadspec.TemplateOf(object)
	}
	return nil, nil
}

func (l *list) workloadName(object, old runtime.Object) {
	if _, makesNoPods := object.(*v1.PodTemplate); makesNoPods || old != nil {
		return
	}
	name := object.(metav1.Object).GetName()
	l.addIf(len(validation.IsDNS1123Label(name)) > 0, field.NewPath("metadata", "name"), "its pods' host names come from it, so it should have no dot and at most 63 characters")
}

func (l *list) service(service *v1.Service) {
	at := field.NewPath("spec")
	spec := service.Spec
	if spec.ClusterIP == v1.ClusterIPNone {
		const ignored = "is ignored, as the Service is headless"
		l.addIf(spec.LoadBalancerIP != "", at.Child("loadBalancerIP"), ignored)
		l.addIf(len(spec.ExternalIPs) > 0, at.Child("externalIPs"), ignored)
		l.addIf(spec.SessionAffinity == v1.ServiceAffinityClientIP, at.Child("sessionAffinity"), ignored)
	}
	isAlias := spec.Type == v1.ServiceTypeExternalName
	l.addIf(isAlias && len(spec.ExternalIPs) > 0, at.Child("externalIPs"), "is ignored with the type ExternalName")
	l.addIf(!isAlias && spec.ExternalName != "", at.Child("externalName"), "is ignored unless the type is ExternalName")
}
