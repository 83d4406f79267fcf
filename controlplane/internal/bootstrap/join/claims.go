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

// Claim ties a node's name to a key.
type Claim struct {
	Node string `json:"node"`
	// Key is the KeyID of the holder. It is empty once an administrator has deleted the claim, and any key may then take the name.
	Key   string    `json:"key"`
	Since time.Time `json:"since"`
	// NodeDeleted lets another key take the name while there is no Node. Until one does, the holder keeps it.
	NodeDeleted bool `json:"nodeDeleted,omitempty"`
}

// Claims keeps the claims.
type Claims struct {
	records records[Claim]
	nodeKey func(node string) string
	holders *holders
}

// NewClaims returns those in a store, in which nodeKey is the key of a Node. exclusive means that nothing else writes to the store.
func NewClaims(kv clientv3.KV, nodeKey func(node string) string, exclusive bool) Claims {
	c := Claims{records: records[Claim]{kv, "/berth/claims/"}, nodeKey: nodeKey}
	if exclusive {
		c.holders = newHolders()
	}
	return c
}

// KeyID identifies a public key.
func KeyID(key crypto.PublicKey) (string, error) {
	der, err := x509.MarshalPKIXPublicKey(key)
	return fmt.Sprintf("%x", sha256.Sum256(der)), err
}

// Holds reports whether the name is that key's now.
func (c Claims) Holds(ctx context.Context, node, key string) (bool, error) {
	holder, err := c.holders.lookUp(node, func() (string, error) {
		claim, _, err := c.records.get(ctx, node)
		return claim.Key, err
	})
	return key != "" && holder == key, err
}

func (c Claims) put(ctx context.Context, node string, claim Claim, revision int64, conditions ...clientv3.Cmp) (saved bool, err error) {
	return c.holders.change(node, func() (bool, error) { return c.records.put(ctx, node, claim, revision, conditions...) })
}

func (c Claims) take(ctx context.Context, node, key string) (taken bool, err error) {
	for {
		claim, revision, err := c.records.get(ctx, node)
		if err != nil {
			return false, err
		}
		var conditions []clientv3.Cmp
		switch deleted := revision != 0 && claim.Key == ""; {
		case claim.Key == key && !claim.NodeDeleted:
			return true, nil
		case claim.Key == key || deleted:
		case revision == 0 || claim.NodeDeleted:
			registered, err := c.records.kv.Get(ctx, c.nodeKey(node), clientv3.WithCountOnly())
			if err != nil || registered.Count > 0 {
				return false, err
			}
			conditions = append(conditions, etcd.WrittenAt(c.nodeKey(node), 0))
		default:
			return false, nil
		}
		if taken, err := c.put(ctx, node, Claim{Node: node, Key: key, Since: time.Now()}, revision, conditions...); err != nil || taken {
			return taken, err
		}
	}
}

// NodeDeleted notes that a Node is about to go.
func (c Claims) NodeDeleted(ctx context.Context, node string) error {
	_, err := c.change(ctx, node, func(claim *Claim) { claim.NodeDeleted = true })
	return err
}

// Delete shuts the holder out at once, and lets any key with a token take the name, with its Node.
func (c Claims) Delete(ctx context.Context, node string) error {
	found, err := c.change(ctx, node, func(claim *Claim) { claim.Key = "" })
	if err == nil && !found {
		return apierrors.NewNotFound(schema.GroupResource{Resource: "claim"}, node)
	}
	return err
}

func (c Claims) change(ctx context.Context, node string, edit func(*Claim)) (found bool, err error) {
	for {
		claim, revision, err := c.records.get(ctx, node)
		if err != nil || claim.Key == "" {
			return false, err
		}
		edit(&claim)
		if saved, err := c.put(ctx, node, claim, revision); err != nil || saved {
			return saved, err
		}
	}
}

// List returns the claims that have a holder.
func (c Claims) List(ctx context.Context) ([]Claim, error) {
	claims, err := c.records.list(ctx)
	return slices.DeleteFunc(claims, func(claim Claim) bool { return claim.Key == "" }), err
}
