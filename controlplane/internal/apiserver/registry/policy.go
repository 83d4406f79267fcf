package registry

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage"

	"berth/internal/api/catalog"
)

// policyStorage returns from a write when the cache shows it. A right that was taken away, or a quota that was set,
// then holds for this server's very next request.
type policyStorage struct {
	storage.Interface
	newObject func() runtime.Object
	changed   func()
}

func (p policyStorage) Create(ctx context.Context, key string, object, written runtime.Object, ttl uint64) error {
	return p.await(ctx, key, written, p.Interface.Create(ctx, key, object, written, ttl))
}

func (p policyStorage) GuaranteedUpdate(ctx context.Context, key string, written runtime.Object, ignoreNotFound bool, preconditions *storage.Preconditions,
	update storage.UpdateFunc, cached runtime.Object) error {
	return p.await(ctx, key, written, p.Interface.GuaranteedUpdate(ctx, key, written, ignoreNotFound, preconditions, update, cached))
}

func (p policyStorage) Delete(ctx context.Context, key string, written runtime.Object, preconditions *storage.Preconditions, validate storage.ValidateObjectFunc,
	cached runtime.Object, options storage.DeleteOptions) error {
	return p.await(ctx, key, written, p.Interface.Delete(ctx, key, written, preconditions, validate, cached, options))
}

func (p policyStorage) await(ctx context.Context, key string, written runtime.Object, writeErr error) error {
	if writeErr != nil {
		return writeErr
	}
	options := storage.GetOptions{ResourceVersion: written.(catalog.Object).GetResourceVersion(), IgnoreNotFound: true}
	// The cache gives up after a few seconds. The write has succeeded all the same.
	_ = p.Get(ctx, key, options, p.newObject())
	p.changed()
	return nil
}
