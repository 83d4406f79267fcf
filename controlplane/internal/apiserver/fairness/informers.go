package fairness

import (
	"context"
	"time"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/informers"
	groupinformers "k8s.io/client-go/informers/flowcontrol"
	v1informers "k8s.io/client-go/informers/flowcontrol/v1"
	listers "k8s.io/client-go/listers/flowcontrol/v1"
	"k8s.io/client-go/tools/cache"

	"berth/controlplane/internal/apiserver/lookup"
	"berth/controlplane/internal/apiserver/registry"
)

const (
	schemasResource = "flowschemas"
	levelsResource  = "prioritylevelconfigurations"
	// rewatchAfter spaces out the watches of a cache that is not ready.
	rewatchAfter = time.Second
)

func resource(name string) schema.GroupResource {
	return schema.GroupResource{Group: flowcontrolv1.GroupName, Resource: name}
}

// The types here have only the methods that the library calls. client-go's own would link its full clientset.

type factory struct {
	informers.SharedInformerFactory
	controller *Controller
}

func (f factory) Flowcontrol() groupinformers.Interface { return group{controller: f.controller} }

type group struct {
	groupinformers.Interface
	controller *Controller
}

func (g group) V1() v1informers.Interface { return g }

func (g group) FlowSchemas() v1informers.TypedFlowSchemaInformer {
	return schemaInformer{controller: g.controller}
}

func (g group) PriorityLevelConfigurations() v1informers.TypedPriorityLevelConfigurationInformer {
	return levelInformer{controller: g.controller}
}

type schemaInformer struct {
	v1informers.TypedFlowSchemaInformer
	controller *Controller
}

func (i schemaInformer) Informer() cache.SharedIndexInformer { return i.controller.schemas }

func (i schemaInformer) Lister() listers.FlowSchemaLister {
	return lister[*flowcontrolv1.FlowSchema]{i.controller.stores}
}

type levelInformer struct {
	v1informers.TypedPriorityLevelConfigurationInformer
	controller *Controller
}

func (i levelInformer) Informer() cache.SharedIndexInformer { return i.controller.levels }

func (i levelInformer) Lister() listers.PriorityLevelConfigurationLister {
	return lister[*flowcontrolv1.PriorityLevelConfiguration]{i.controller.stores}
}

// lister reads the watch cache, so nothing is held twice.
type lister[T runtime.Object] struct{ stores lookup.Reader }

// List ignores the selector, as the library asks for everything.
func (l lister[T]) List(labels.Selector) ([]T, error) {
	return lookup.List[T](context.Background(), l.stores, "", false)
}

func (l lister[T]) Get(name string) (T, error) {
	return lookup.Get[T](context.Background(), l.stores, "", name, false)
}

// informer tells the library to list again.
type informer struct {
	cache.SharedIndexInformer
	handler cache.ResourceEventHandler
}

// HasSynced is true from the start, as the registry fills its caches before anything is served.
func (i *informer) HasSynced() bool { return true }

func (i *informer) AddEventHandler(handler cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	i.handler = handler
	return nil, nil //nolint:nilnil // The library never removes its handler.
}

// follow signals each change of a resource to the library and to changed, until the context ends.
func (i *informer) follow(ctx context.Context, source registry.Direct, name string, changed chan<- struct{}) {
	signal := func() {
		// The library lists everything after any event, and this is the event that needs no object.
		i.handler.OnDelete(cache.DeletedFinalStateUnknown{Key: name})
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		stream, err := source.Watch(ctx, resource(name), "0")
		if err != nil {
			return
		}
		defer stream.Stop()
		defer context.AfterFunc(ctx, stream.Stop)()
		// An object may have gone between two watches.
		signal()
		for event := range stream.ResultChan() {
			if event.Type != watch.Bookmark {
				signal()
			}
		}
	}, rewatchAfter)
}
