package dynamicadmission

import (
	"context"
	"fmt"
	"sync"

	v1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
)

// params reads a policy's parameters for one write, from the server's watch caches. To the library it is their informer,
// lister and scope. It does nothing for a write that the policy does not match.
type params struct {
	ctx       context.Context
	kinds     *Kinds
	kind      schema.GroupVersionKind
	resource  func() (metav1.APIResource, error)
	namespace string
}

func (k *Kinds) paramsOf(ctx context.Context, paramKind *v1.ParamKind) params {
	kind := schema.FromAPIVersionAndKind(paramKind.APIVersion, paramKind.Kind)
	return params{ctx: ctx, kinds: k, kind: kind, resource: sync.OnceValues(func() (metav1.APIResource, error) { return k.resourceOf(ctx, kind) })}
}

func (params) Informer() cache.SharedIndexInformer { return syncedInformer{} }
func (p params) Lister() cache.GenericLister       { return p }

// Name gives no scope for an unknown kind, so that the library goes on to a read, which says what is wrong.
func (p params) Name() meta.RESTScopeName {
	switch resource, err := p.resource(); {
	case err != nil:
		return ""
	case resource.Namespaced:
		return meta.RESTScopeNameNamespace
	default:
		return meta.RESTScopeNameRoot
	}
}

func (p params) ByNamespace(namespace string) cache.GenericNamespaceLister {
	p.namespace = namespace
	return p
}

func (p params) objects() (dynamic.ResourceInterface, error) {
	resource, err := p.resource()
	if err != nil {
		return nil, fmt.Errorf("failed to find resource referenced by paramKind: '%s': %w", p.kind, err)
	}
	client, err := p.kinds.client()
	if err != nil {
		return nil, fmt.Errorf("making the loopback client: %w", err)
	}
	return dynamic.New(client).Resource(p.kind.GroupVersion().WithResource(resource.Name)).Namespace(p.namespace), nil
}

// Get asks etcd for an object that the cache lacks, as it may have been made just before the write.
func (p params) Get(name string) (runtime.Object, error) {
	objects, err := p.objects()
	if err != nil {
		return nil, err
	}
	found, err := objects.Get(p.ctx, name, metav1.GetOptions{ResourceVersion: "0"})
	if apierrors.IsNotFound(err) {
		found, err = objects.Get(p.ctx, name, metav1.GetOptions{})
	}
	if err != nil {
		return nil, fmt.Errorf("reading the parameter %s: %w", name, err)
	}
	return found, nil
}

func (p params) List(selector labels.Selector) (found []runtime.Object, err error) {
	objects, err := p.objects()
	if err != nil {
		return nil, err
	}
	list, err := objects.List(p.ctx, metav1.ListOptions{LabelSelector: selector.String(), ResourceVersion: "0"})
	if err != nil {
		return nil, fmt.Errorf("listing the parameters: %w", err)
	}
	for i := range list.Items {
		found = append(found, &list.Items[i])
	}
	return found, nil
}
