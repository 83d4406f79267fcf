package dynamicadmission

import (
	"context"
	"slices"

	v1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/informers/admissionregistration"
	admissioninformers "k8s.io/client-go/informers/admissionregistration/v1"
	"k8s.io/client-go/informers/core"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	admissionlisters "k8s.io/client-go/listers/admissionregistration/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"berth/controlplane/internal/apiserver/lookup"
)

// The types here answer the few calls that the library's plugins make of an informer factory and a clientset. The real ones would
// keep a second copy of the objects, and add the clients of every kind to the program. Each embedded interface is nil.

// informerFactory has the current namespaces, and webhook configurations that never change.
type informerFactory struct {
	informers.SharedInformerFactory
	namespaces     namespaceLister
	configurations []runtime.Object
}

func (f informerFactory) Core() core.Interface { return coreGroup{namespaces: f.namespaces} }
func (f informerFactory) Admissionregistration() admissionregistration.Interface {
	return admissionGroup{configurations: f.configurations}
}

type coreGroup struct {
	core.Interface
	namespaces namespaceLister
}

func (g coreGroup) V1() coreinformers.Interface { return coreVersion{namespaces: g.namespaces} }

type coreVersion struct {
	coreinformers.Interface
	namespaces namespaceLister
}

func (v coreVersion) Namespaces() coreinformers.TypedNamespaceInformer {
	return namespaceInformer{namespaces: v.namespaces}
}

type namespaceInformer struct {
	coreinformers.TypedNamespaceInformer
	namespaces namespaceLister
}

func (namespaceInformer) Informer() cache.SharedIndexInformer   { return syncedInformer{} }
func (i namespaceInformer) Lister() corelisters.NamespaceLister { return i.namespaces }

type namespaceLister struct {
	corelisters.NamespaceLister
	stored lookup.Reader
}

func (l namespaceLister) Get(name string) (*corev1.Namespace, error) {
	ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
	defer cancel()
	return lookup.Find[*corev1.Namespace](ctx, l.stored, "", name)
}

type admissionGroup struct {
	admissionregistration.Interface
	configurations []runtime.Object
}

func (g admissionGroup) V1() admissioninformers.Interface {
	return admissionVersion{configurations: g.configurations}
}

type admissionVersion struct {
	admissioninformers.Interface
	configurations []runtime.Object
}

func (v admissionVersion) MutatingWebhookConfigurations() admissioninformers.TypedMutatingWebhookConfigurationInformer {
	return mutatingInformer{all: only[*v1.MutatingWebhookConfiguration](v.configurations)}
}

func (v admissionVersion) ValidatingWebhookConfigurations() admissioninformers.TypedValidatingWebhookConfigurationInformer {
	return validatingInformer{all: only[*v1.ValidatingWebhookConfiguration](v.configurations)}
}

type mutatingInformer struct {
	admissioninformers.TypedMutatingWebhookConfigurationInformer
	all fixedLister[*v1.MutatingWebhookConfiguration]
}

func (mutatingInformer) Informer() cache.SharedIndexInformer                           { return syncedInformer{} }
func (i mutatingInformer) Lister() admissionlisters.MutatingWebhookConfigurationLister { return i.all }

type validatingInformer struct {
	admissioninformers.TypedValidatingWebhookConfigurationInformer
	all fixedLister[*v1.ValidatingWebhookConfiguration]
}

func (validatingInformer) Informer() cache.SharedIndexInformer { return syncedInformer{} }
func (i validatingInformer) Lister() admissionlisters.ValidatingWebhookConfigurationLister {
	return i.all
}

type fixedLister[T metav1.Object] []T

// List returns a copy, which the library sorts. It never has a selector.
func (l fixedLister[T]) List(labels.Selector) ([]T, error) { return slices.Clone(l), nil }

func (l fixedLister[T]) Get(name string) (missing T, err error) {
	for _, object := range l {
		if object.GetName() == name {
			return object, nil
		}
	}
	return missing, apierrors.NewNotFound(v1.Resource("webhookconfigurations"), name)
}

// syncedInformer has no events.
type syncedInformer struct{ cache.SharedIndexInformer }

func (syncedInformer) HasSynced() bool { return true }
func (syncedInformer) AddEventHandler(cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	return syncedHandler{}, nil
}

type syncedHandler struct {
	cache.ResourceEventHandlerRegistration
}

func (syncedHandler) HasSynced() bool { return true }

// clientset is asked for a namespace that the lister has not found. That has asked etcd already.
type clientset struct{ kubernetes.Interface }

func (clientset) CoreV1() coreclient.CoreV1Interface { return coreClient{} }

type coreClient struct{ coreclient.CoreV1Interface }

func (coreClient) Namespaces() coreclient.NamespaceInterface { return missingNamespaces{} }

type missingNamespaces struct{ coreclient.NamespaceInterface }

func (missingNamespaces) Get(_ context.Context, name string, _ metav1.GetOptions) (*corev1.Namespace, error) {
	return nil, apierrors.NewNotFound(corev1.Resource("namespaces"), name)
}
