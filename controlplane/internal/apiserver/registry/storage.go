package registry

import (
	"context"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/features"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/cacher"
	"k8s.io/apiserver/pkg/storage/etcd3"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/storagebackend/factory"
	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/tools/cache"

	"berth/internal/api/catalog"
)

// dropCacheSnapshots leaves the later pages of a list to etcd. For them, and to check itself, a cache would
// copy a part of its tree at every write. The library has only this switch for the whole process.
func dropCacheSnapshots() error {
	err := feature.DefaultMutableFeatureGate.SetFromMap(map[string]bool{
		string(features.ListFromCacheSnapshot): false, string(features.DetectCacheInconsistency): false,
	})
	if err != nil {
		return fmt.Errorf("turning the caches' snapshots off: %w", err)
	}
	return nil
}

// storageOptions put a store on the shared etcd client, where the library would open a connection for each kind.
func (r *Registry) storageOptions(s *store, codecs serializer.CodecFactory) generic.RESTOptions {
	resource := s.resource.GroupResource()
	version := s.resource.GroupVersion()
	codec := storageCodec(s.resource, codecs)
	transformer := r.transformer(s.resource)
	decorate := func(_ *storagebackend.ConfigForResource, prefix string, key func(runtime.Object) (string, error), newObject, newList func() runtime.Object,
		attributes storage.AttrFunc, triggers storage.IndexerFuncs, indexers *cache.Indexers) (storage.Interface, factory.DestroyFunc, error) {
		versioner := storage.APIObjectVersioner{}
		uncached, err := etcd3.New(r.config.Etcd.Client, r.compactor, codec, newObject, newList, keyPrefix, prefix, resource,
			transformer, etcd3.NewDefaultLeaseManagerConfig(), etcd3.NewDefaultDecoder(codec, versioner), versioner)
		if err != nil {
			return nil, nil, fmt.Errorf("making the etcd store: %w", err)
		}
		s.uncached = uncached
		if s.resource.Ephemeral {
			s.awaitCache = func(context.Context) error { return nil }
			return noFutureWatches{uncached}, sync.OnceFunc(uncached.Close), nil
		}
		cached, err := newWatchCache(cacher.Config{
			Storage:             uncached,
			Versioner:           versioner,
			GroupResource:       resource,
			EventsHistoryWindow: cacher.DefaultEventFreshDuration,
			ResourcePrefix:      prefix,
			KeyFunc:             key,
			NewFunc:             newObject,
			NewListFunc:         newList,
			GetAttrsFunc:        attributes,
			IndexerFuncs:        triggers,
			Indexers:            indexers,
			Codec:               codec,
		})
		if err != nil {
			uncached.Close()
			return nil, nil, err
		}
		s.awaitCache = cached.awaitFilled
		var served storage.Interface = noFutureWatches{cached}
		if s.resource.Policy {
			served = policyStorage{Interface: served, newObject: newObject, changed: r.config.OnPolicyChange}
		}
		return served, sync.OnceFunc(func() {
			cached.stop()
			uncached.Close()
		}), nil
	}
	config := storagebackend.Config{Codec: codec, EncodeVersioner: version}
	return generic.RESTOptions{
		StorageConfig:           config.ForResource(resource),
		Decorator:               decorate,
		ResourcePrefix:          s.resource.StoragePath(),
		DeleteCollectionWorkers: 8,
		EnableGarbageCollection: true,
	}
}

// protobufMessage is a type with a generated protobuf encoding, as all of Kubernetes' have.
type protobufMessage interface {
	Marshal() ([]byte, error)
	Size() int
}

// storageCodec writes protobuf if the resource has that encoding, and otherwise JSON. It reads both.
func storageCodec(resource *catalog.Resource, codecs serializer.CodecFactory) runtime.Codec {
	mediaType := runtime.ContentTypeJSON
	if _, isProtobuf := resource.New().(protobufMessage); isProtobuf {
		mediaType = runtime.ContentTypeProtobuf
	}
	encoding, _ := runtime.SerializerInfoForMediaType(codecs.SupportedMediaTypes(), mediaType)
	decoder := storedDecoder{Decoder: codecs.UniversalDeserializer(), resource: resource}
	return codecs.CodecForVersions(encoding.Serializer, decoder, resource.GroupVersion(), runtime.InternalGroupVersioner)
}

// storedDecoder lets a resource's rules see what was stored. The codec around it then fills in today's defaults.
type storedDecoder struct {
	runtime.Decoder
	resource *catalog.Resource
}

func (d storedDecoder) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	object, found, err := d.Decoder.Decode(data, defaults, into)
	if err == nil && *found == d.resource.GroupVersion().WithKind(d.resource.Kind) {
		d.resource.PrepareStored(object.(catalog.Object))
	}
	return object, found, err //nolint:wrapcheck // The library reads the error by its type.
}

// noFutureWatches refuses a watch from a revision that etcd has not reached, as after the whole machine
// was set back. The cache would accept it and say nothing until the revision came round again.
type noFutureWatches struct{ storage.Interface }

//nolint:wrapcheck // The library reads the error by its type.
func (s noFutureWatches) Watch(ctx context.Context, key string, options storage.ListOptions) (watch.Interface, error) {
	wanted, err := s.Versioner().ParseResourceVersion(options.ResourceVersion)
	if err != nil {
		return nil, err
	}
	if wanted > 0 {
		current, err := s.GetCurrentResourceVersion(ctx)
		if err != nil {
			return nil, err
		}
		if wanted > current {
			return nil, apierrors.NewResourceExpired(fmt.Sprintf("resource version %d is ahead of the store, which is at %d; list again", wanted, current))
		}
	}
	return s.Interface.Watch(ctx, key, options)
}
