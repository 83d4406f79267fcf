package registry

import (
	"context"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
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
	"k8s.io/apiserver/pkg/storage/value"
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

func (r *Registry) storageOptions(s *store) generic.RESTOptions {
	config := storagebackend.Config{Codec: storageCodec(s.resource, r.Codecs), EncodeVersioner: s.resource.GroupVersion()}
	return r.restOptions(config.ForResource(s.resource.GroupResource()), s.resource.StoragePath(), r.transformer(s.resource), func(config cacher.Config) (storage.Interface, func(), error) {
		s.uncached = config.Storage
		if s.resource.Ephemeral {
			s.awaitCache = func(context.Context) error { return nil }
			return noFutureWatches{s.uncached}, func() {}, nil
		}
		config.GetAttrsFunc = s.noticeFirstObject(config.GetAttrsFunc)
		cached, err := newWatchCache(config.GroupResource.String(), config)
		if err != nil {
			return nil, nil, err
		}
		s.awaitCache = cached.awaitFilled
		var served storage.Interface = noFutureWatches{cached}
		if s.resource.Policy {
			served = policyStorage{Interface: served, newObject: config.NewFunc, changed: r.config.OnPolicyChange}
		}
		return served, cached.stop, nil
	})
}

// noticeFirstObject keeps cacheUnused. A cache asks for the attributes of each object before it shows it.
func (s *store) noticeFirstObject(attributes storage.AttrFunc) storage.AttrFunc {
	s.cacheUnused.Store(true)
	return func(object runtime.Object) (labels.Set, fields.Set, error) {
		s.cacheUnused.Store(false)
		return attributes(object)
	}
}

// cacheOpener takes what a cache needs, with the store in etcd, and returns what is to be served.
type cacheOpener func(cacher.Config) (served storage.Interface, stop func(), err error)

// restOptions put a store on the shared etcd client, where the library would open a connection for each kind.
func (r *Registry) restOptions(config *storagebackend.ConfigForResource, path string, transformer value.Transformer, open cacheOpener) generic.RESTOptions {
	decorate := func(config *storagebackend.ConfigForResource, prefix string, key func(runtime.Object) (string, error), newObject, newList func() runtime.Object,
		attributes storage.AttrFunc, triggers storage.IndexerFuncs, indexers *cache.Indexers) (storage.Interface, factory.DestroyFunc, error) {
		versioner := storage.APIObjectVersioner{}
		uncached, err := etcd3.New(r.config.Etcd.Client, r.compactor, config.Codec, newObject, newList, keyPrefix, prefix, config.GroupResource,
			transformer, etcd3.NewDefaultLeaseManagerConfig(), etcd3.NewDefaultDecoder(config.Codec, versioner), versioner)
		if err != nil {
			return nil, nil, fmt.Errorf("making the etcd store: %w", err)
		}
		served, stop, err := open(cacher.Config{
			Storage:             uncached,
			Versioner:           versioner,
			GroupResource:       config.GroupResource,
			EventsHistoryWindow: cacher.DefaultEventFreshDuration,
			ResourcePrefix:      prefix,
			KeyFunc:             key,
			NewFunc:             newObject,
			NewListFunc:         newList,
			GetAttrsFunc:        attributes,
			IndexerFuncs:        triggers,
			Indexers:            indexers,
			Codec:               config.Codec,
			Clock:               alignedClock{},
		})
		if err != nil {
			uncached.Close()
			return nil, nil, err
		}
		return served, sync.OnceFunc(func() {
			stop()
			uncached.Close()
		}), nil
	}
	return generic.RESTOptions{StorageConfig: config, Decorator: decorate, ResourcePrefix: path, DeleteCollectionWorkers: 8, EnableGarbageCollection: true}
}

// protobufMessage is a type with a generated protobuf encoding, as all of Kubernetes' have.
type protobufMessage interface {
	Marshal() ([]byte, error)
	Size() int
}

// storageCodec writes protobuf.
func storageCodec(resource *catalog.Resource, codecs serializer.CodecFactory) runtime.Codec {
	encoding, _ := runtime.SerializerInfoForMediaType(codecs.SupportedMediaTypes(), runtime.ContentTypeProtobuf)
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
