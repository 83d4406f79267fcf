// Package warnings finds the values that the API accepts, but that are deprecated, have no effect, or are probably a mistake.
// A warning names a field, and never repeats a Secret's or a variable's value.
package warnings

import (
	"crypto/tls"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	nodev1 "k8s.io/api/node/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"berth/internal/api/apifield"
	"berth/internal/api/workloadspec"
)

type list []string

func (l *list) addIf(holds bool, at *field.Path, text string) {
	if holds {
		*l = append(*l, fmt.Sprintf("%s: %s", at, text))
	}
}

// For returns the warnings of a write whose object has its defaults. On a create, old is nil. A pod or a template has them only when it is new or has changed.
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
			found.podName(object)
		}
	case *v1.Service:
		found.service(object)
	case *v1.Secret:
		if object.Type == v1.SecretTypeTLS {
			_, err := tls.X509KeyPair(object.Data[v1.TLSCertKey], object.Data[v1.TLSPrivateKeyKey])
			found.addIf(err != nil, field.NewPath("data"), "tls.crt and tls.key are not a certificate and its key in PEM")
		}
	case *networkingv1.Ingress:
		found.ingress(object, old == nil)
	case *v1.ServiceAccount:
		const key = "kubernetes.io/enforce-mountable-secrets"
		_, annotated := object.Annotations[key]
		found.addIf(annotated, field.NewPath("metadata", "annotations").Key(key), "deprecated; keep the Secrets that a pod must not have in another namespace")
	case *v1.PersistentVolume:
		found.volume(object)
	case *v1.PersistentVolumeClaim:
		found.classAnnotation(object.Annotations)
		found.claim(spec, object.Spec)
	case *appsv1.StatefulSet:
		if old == nil {
			for i, template := range object.Spec.VolumeClaimTemplates {
				found.claim(spec.Child("volumeClaimTemplates").Index(i).Child("spec"), template.Spec)
			}
		}
	case *storagev1.StorageClass:
		found.storageClass(object)
	case *nodev1.RuntimeClass:
		for _, key := range slices.Sorted(maps.Keys(ptr.Deref(object.Scheduling, nodev1.Scheduling{}).NodeSelector)) {
			found.nodeLabel(field.NewPath("scheduling", "nodeSelector").Key(key), key)
		}
	}
	return found
}

func templateOf(object runtime.Object) (*v1.PodTemplateSpec, *field.Path) {
	switch object := object.(type) {
	case *v1.PodTemplate:
		return &object.Template, field.NewPath("template")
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

// podName passes over a mirror pod, whose name nobody chose.
func (l *list) podName(pod *v1.Pod) {
	_, isMirror := pod.Annotations[v1.MirrorPodAnnotationKey]
	l.addIf(!isMirror && len(validation.IsDNS1123Label(pod.Name)) > 0, field.NewPath("metadata", "name"), "its host name comes from it, so it should have no dot and at most 63 characters")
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
