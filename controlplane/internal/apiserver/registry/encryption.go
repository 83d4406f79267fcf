package registry

import (
	"context"
	"errors"
	"fmt"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apiserver/pkg/storage/value"
	"k8s.io/apiserver/pkg/storage/value/encrypt/aes"
	"k8s.io/apiserver/pkg/storage/value/encrypt/identity"

	"berth/internal/api/catalog"
)

const encryptedPrefix = "k8s:enc:berth:v1:"

func (r *Registry) transformer(resource *catalog.Resource) (value.Transformer, error) {
	if !resource.Encrypted {
		return identity.NewEncryptCheckTransformer(), nil
	}
	return secretsTransformer(r.config.SecretsKey)
}

func secretsTransformer(key []byte) (value.Transformer, error) {
	// It derives a key for each write, so the one key never wears out as a plain AES-GCM key would.
	cipher, err := aes.NewHKDFExtendedNonceGCMTransformer(key)
	return value.NewPrefixTransformers(nil, value.PrefixTransformer{Prefix: []byte(encryptedPrefix), Transformer: cipher}), err
}

// OpensSecret reports whether a Secret in etcd was encrypted with the key.
func OpensSecret(ctx context.Context, secretsKey, etcdKey, etcdValue []byte) bool {
	transformer, err := secretsTransformer(secretsKey)
	if err == nil {
		_, _, err = transformer.TransformFromStorage(ctx, etcdValue, value.DefaultContext(etcdKey))
	}
	return err == nil
}

// checkSecretsKey turns what would be a cache that never fills into an error with a remedy.
func (r *Registry) checkSecretsKey(ctx context.Context) error {
	response, err := r.config.Etcd.KV.Get(ctx, keyPrefix+"/secrets/", clientv3.WithPrefix(), clientv3.WithLimit(1))
	if err != nil {
		return fmt.Errorf("reading a Secret to check the key: %w", err)
	}
	for _, secret := range response.Kvs {
		if !OpensSecret(ctx, r.config.SecretsKey, secret.Key, secret.Value) {
			return errors.New("the Secrets in etcd were encrypted with another key; replace the folder keys in --data-dir with that of the cluster that wrote them")
		}
	}
	return nil
}
