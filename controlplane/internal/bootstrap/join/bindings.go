package join

import (
	"context"
	"crypto"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"berth/controlplane/internal/storage/etcd"
)

// NameBinding ties a node's name to a key.
type NameBinding struct {
	Node string `json:"node"`
	// Key is the KeyID of the holder. It is empty once an administrator has deleted the name binding, and any key may then take the name.
	Key   string    `json:"key"`
	Since time.Time `json:"since"`
	// NodeDeleted lets another key take the name while there is no Node. Until one does, the holder keeps it.
	NodeDeleted bool `json:"nodeDeleted,omitempty"`
}

// NameBindings keeps the name bindings.
type NameBindings struct {
	records etcd.Records[NameBinding]
	nodeKey func(node string) string
	holders *holders
}

// NewNameBindings returns those in a store, in which nodeKey is the key of a Node. exclusive means that nothing else writes to the store.
func NewNameBindings(kv clientv3.KV, nodeKey func(node string) string, exclusive bool) NameBindings {
	b := NameBindings{records: etcd.Records[NameBinding]{KV: kv, Prefix: "/berth/claims/"}, nodeKey: nodeKey}
	if exclusive {
		b.holders = newHolders()
	}
	return b
}

// KeyID identifies a public key.
func KeyID(key crypto.PublicKey) (string, error) {
	der, err := x509.MarshalPKIXPublicKey(key)
	return fmt.Sprintf("%x", sha256.Sum256(der)), err
}

// Holds reports whether the name is that key's now.
func (b NameBindings) Holds(ctx context.Context, node, key string) (bool, error) {
	holder, err := b.holders.lookUp(node, func() (string, error) {
		binding, _, err := b.records.Get(ctx, node)
		return binding.Key, err
	})
	return key != "" && holder == key, err
}

func (b NameBindings) put(ctx context.Context, node string, binding NameBinding, revision int64, conditions ...clientv3.Cmp) (saved bool, err error) {
	return b.holders.change(node, func() (bool, error) { return b.records.Put(ctx, node, binding, revision, conditions...) })
}

func (b NameBindings) take(ctx context.Context, node, key string) (taken bool, err error) {
	for {
		binding, revision, err := b.records.Get(ctx, node)
		if err != nil {
			return false, err
		}
		var conditions []clientv3.Cmp
		switch deleted := revision != 0 && binding.Key == ""; {
		case binding.Key == key && !binding.NodeDeleted:
			return true, nil
		case binding.Key == key || deleted:
		case revision == 0 || binding.NodeDeleted:
			registered, err := b.records.KV.Get(ctx, b.nodeKey(node), clientv3.WithCountOnly())
			if err != nil {
				return false, fmt.Errorf("looking for the Node %s: %w", node, err)
			}
			if registered.Count > 0 {
				return false, nil
			}
			conditions = append(conditions, etcd.WrittenAt(b.nodeKey(node), 0))
		default:
			return false, nil
		}
		if taken, err := b.put(ctx, node, NameBinding{Node: node, Key: key, Since: time.Now()}, revision, conditions...); err != nil || taken {
			return taken, err
		}
	}
}

// NodeDeleted notes that a Node is about to go.
func (b NameBindings) NodeDeleted(ctx context.Context, node string) error {
	_, err := b.change(ctx, node, func(binding *NameBinding) { binding.NodeDeleted = true })
	return err
}

// Delete shuts the holder out at once, and lets any key with a token take the name, with its Node.
func (b NameBindings) Delete(ctx context.Context, node string) error {
	found, err := b.change(ctx, node, func(binding *NameBinding) { binding.Key = "" })
	if err == nil && !found {
		return apierrors.NewNotFound(schema.GroupResource{Resource: "claim"}, node)
	}
	return err
}

func (b NameBindings) change(ctx context.Context, node string, edit func(*NameBinding)) (found bool, err error) {
	for {
		binding, revision, err := b.records.Get(ctx, node)
		if err != nil || binding.Key == "" {
			return false, err
		}
		edit(&binding)
		if saved, err := b.put(ctx, node, binding, revision); err != nil || saved {
			return saved, err
		}
	}
}

// List returns the name bindings that have a holder.
func (b NameBindings) List(ctx context.Context) ([]NameBinding, error) {
	bindings, err := b.records.List(ctx)
	return slices.DeleteFunc(bindings, func(binding NameBinding) bool { return binding.Key == "" }), err
}
