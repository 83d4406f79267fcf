package registry

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	clientv3 "go.etcd.io/etcd/client/v3"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/value"
	"k8s.io/apiserver/pkg/storage/value/encrypt/aes"
	"k8s.io/apiserver/pkg/storage/value/encrypt/identity"

	"berth/controlplane/internal/bootstrap/pki"
	"berth/internal/api/catalog"
)

const secretsPrefix = keyPrefix + "/secrets/"

func (r *Registry) transformer(resource *catalog.Resource) value.Transformer {
	if !resource.Encrypted {
		return identity.NewEncryptCheckTransformer()
	}
	return &rotatingTransformer{ring: r.config.Keys}
}

// secretsTransformer writes with the current key, and reads with any.
func secretsTransformer(keys pki.Keys) (value.Transformer, error) {
	var transformers []value.PrefixTransformer
	for _, key := range keys.SecretsKeys() {
		// It derives a key for each write, so a key never wears out as a plain AES-GCM key would.
		cipher, err := aes.NewHKDFExtendedNonceGCMTransformer(key.Secret)
		if err != nil {
			return nil, fmt.Errorf("preparing a key of the Secrets: %w", err)
		}
		transformers = append(transformers, value.PrefixTransformer{Prefix: valuePrefix(key), Transformer: cipher})
	}
	return value.NewPrefixTransformers(errors.New("this server lacks the Secret's key"), transformers...), nil
}

func valuePrefix(key pki.Key) []byte {
	if key.ID == "" {
		return []byte("k8s:enc:berth:v1:")
	}
	return []byte("k8s:enc:berth:v2:" + key.ID + ":")
}

// rotatingTransformer follows the keyring.
type rotatingTransformer struct {
	ring    *pki.Keyring
	current atomic.Pointer[keyedTransformer]
}

type keyedTransformer struct {
	value.Transformer
	keys *pki.Keys
}

func (r *rotatingTransformer) get() (value.Transformer, error) {
	keys := r.ring.Keys()
	if current := r.current.Load(); current != nil && current.keys == keys {
		return current, nil
	}
	transformer, err := secretsTransformer(*keys)
	if err == nil {
		r.current.Store(&keyedTransformer{transformer, keys})
	}
	return transformer, err
}

func (r *rotatingTransformer) TransformFromStorage(ctx context.Context, data []byte, about value.Context) (plain []byte, stale bool, err error) {
	transformer, err := r.get()
	if err != nil {
		return nil, false, err
	}
	return transformer.TransformFromStorage(ctx, data, about) //nolint:wrapcheck // The library names the key.
}

func (r *rotatingTransformer) TransformToStorage(ctx context.Context, data []byte, about value.Context) ([]byte, error) {
	transformer, err := r.get()
	if err != nil {
		return nil, err
	}
	return transformer.TransformToStorage(ctx, data, about) //nolint:wrapcheck // The library names the key.
}

// OpensSecret reports whether a Secret in etcd was encrypted with one of the keys.
func OpensSecret(ctx context.Context, keys pki.Keys, etcdKey, etcdValue []byte) bool {
	transformer, err := secretsTransformer(keys)
	if err == nil {
		_, _, err = transformer.TransformFromStorage(ctx, etcdValue, value.DefaultContext(etcdKey))
	}
	return err == nil
}

// checkSecretsKey turns what would be a cache that never fills into an error with a remedy. The last Secret written has the newest key.
func (r *Registry) checkSecretsKey(ctx context.Context) error {
	response, err := r.config.Etcd.KV.Get(ctx, secretsPrefix, clientv3.WithLastRev()...)
	if err != nil {
		return fmt.Errorf("reading a Secret to check the key: %w", err)
	}
	for _, secret := range response.Kvs {
		if !OpensSecret(ctx, *r.config.Keys.Keys(), secret.Key, secret.Value) {
			return errors.New("the Secrets in etcd were encrypted with another key; replace the folder keys in --data-dir with that of the cluster that wrote them")
		}
	}
	return nil
}

// ReencryptSecrets writes each Secret that has another than the current key, and returns how many there were.
func (r *Registry) ReencryptSecrets(ctx context.Context) (count int, err error) {
	const pageSize = 32
	secrets := r.builtin(v1.Resource("secrets")).uncached
	current := valuePrefix(r.config.Keys.Keys().SecretsKeys()[0])
	// The library writes an unchanged object if its key is out of date.
	unchanged := storage.SimpleUpdate(func(secret runtime.Object) (runtime.Object, error) { return secret, nil })
	for from, more := secretsPrefix, true; more; {
		page, err := r.config.Etcd.KV.Get(ctx, from, clientv3.WithRange(clientv3.GetPrefixRangeEnd(secretsPrefix)), clientv3.WithLimit(pageSize))
		if err != nil {
			return count, fmt.Errorf("listing the Secrets: %w", err)
		}
		more = page.More
		for _, stored := range page.Kvs {
			from = string(stored.Key) + "\x00"
			if bytes.HasPrefix(stored.Value, current) {
				continue
			}
			key := strings.TrimPrefix(string(stored.Key), keyPrefix)
			if err := secrets.GuaranteedUpdate(ctx, key, &v1.Secret{}, false, nil, unchanged, nil); err != nil && !storage.IsNotFound(err) {
				return count, fmt.Errorf("encrypting %s again: %w", key, err)
			}
			count++
		}
	}
	return count, nil
}
