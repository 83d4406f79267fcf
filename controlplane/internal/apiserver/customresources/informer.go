package customresources

import (
	"fmt"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	listers "k8s.io/apiextensions-apiserver/pkg/client/listers/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// informer has the few methods that the library calls. Unlike client-go's, it has run every handler when replace returns,
// so a request that follows is served by the new definition.
type informer struct {
	cache.SharedIndexInformer
	indexer cache.Indexer
	// handlers are all added before the first replace.
	handlers []cache.ResourceEventHandler
}

func newInformer() *informer {
	return &informer{indexer: cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{})}
}

func (i *informer) Informer() cache.SharedIndexInformer { return i }
func (i *informer) HasSynced() bool                     { return true }
func (i *informer) GetIndexer() cache.Indexer           { return i.indexer }

func (i *informer) Lister() listers.CustomResourceDefinitionLister {
	return listers.NewCustomResourceDefinitionLister(i.indexer)
}

func (i *informer) AddEventHandler(handler cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	i.handlers = append(i.handlers, handler)
	return nil, nil
}

func (i *informer) AddEventHandlerWithOptions(handler cache.ResourceEventHandler, _ cache.HandlerOptions) (cache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandler(handler)
}

// replace tells the definitions that have changed by their pointers.
func (i *informer) replace(before, now map[string]*definition) error {
	var all []any
	for _, d := range now {
		all = append(all, d)
	}
	if err := i.indexer.Replace(all, ""); err != nil {
		return fmt.Errorf("indexing the CustomResourceDefinitions: %w", err)
	}
	for _, handler := range i.handlers {
		for name, old := range before {
			if now[name] == nil || now[name].UID != old.UID {
				handler.OnDelete(old)
			}
		}
		for name, d := range now {
			switch old := before[name]; {
			case old == nil || old.UID != d.UID:
				handler.OnAdd(d, false)
			case old != d:
				handler.OnUpdate(old, d)
			}
		}
	}
	return nil
}

func (i *informer) resync(d *definition) {
	for _, handler := range i.handlers {
		handler.OnUpdate(d, d)
	}
}

// longEstablished hides from the handler when a definition was established. In the two seconds after, it would
// hold each create back for two more, to give other servers time.
type longEstablished struct{ *informer }

func (l longEstablished) Lister() listers.CustomResourceDefinitionLister {
	return timelessLister{l.informer.Lister()}
}

type timelessLister struct {
	listers.CustomResourceDefinitionLister
}

func (l timelessLister) Get(name string) (*apiextensionsv1.CustomResourceDefinition, error) {
	stored, err := l.CustomResourceDefinitionLister.Get(name)
	if err != nil {
		return nil, err //nolint:wrapcheck // The library reads the error by its type.
	}
	timeless := *stored
	timeless.Status.Conditions = slices.Clone(stored.Status.Conditions)
	for i := range timeless.Status.Conditions {
		timeless.Status.Conditions[i].LastTransitionTime = metav1.Time{}
	}
	return &timeless, nil
}
