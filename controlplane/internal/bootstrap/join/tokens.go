// Package join lets nodes in: it keeps the join tokens and the bindings of node names, and gives nodes their certificates.
package join

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"berth/controlplane/internal/storage/etcd"
)

const tokenIDLength = 8

// Token is what an administrator may see of a join token. The token itself is ID.SECRET.
type Token struct {
	ID      string    `json:"id"`
	Expires time.Time `json:"expires"`
}

type storedToken struct {
	Token
	// Hash needs no salt or stretching, as the secret has 128 random bits.
	Hash []byte `json:"hash"`
}

// Tokens keeps the join tokens.
type Tokens struct{ records etcd.Records[storedToken] }

// NewTokens returns those in a store.
func NewTokens(kv clientv3.KV) Tokens {
	return Tokens{etcd.Records[storedToken]{KV: kv, Prefix: "/berth/tokens/"}}
}

// Create returns a new token. It cannot be shown again.
func (t Tokens) Create(ctx context.Context, lifetime time.Duration) (string, error) {
	// Listing drops the expired ones, so they do not pile up.
	if _, err := t.List(ctx); err != nil {
		return "", err
	}
	for {
		id := strings.ToLower(rand.Text()[:tokenIDLength])
		token := id + "." + strings.ToLower(rand.Text())
		hash := sha256.Sum256([]byte(token))
		saved, err := t.records.Put(ctx, id, storedToken{Token{id, time.Now().Add(lifetime)}, hash[:]}, 0)
		if err != nil || saved {
			return token, err
		}
	}
}

// List returns the tokens that are still good, and deletes the others.
func (t Tokens) List(ctx context.Context) ([]Token, error) {
	stored, err := t.records.List(ctx)
	var tokens []Token
	for _, token := range stored {
		if time.Now().Before(token.Expires) {
			tokens = append(tokens, token.Token)
		} else if _, err := t.records.Delete(ctx, token.ID); err != nil {
			return nil, err
		}
	}
	return tokens, err
}

// Delete ends a token. Nodes that joined with it stay.
func (t Tokens) Delete(ctx context.Context, id string) error {
	found, err := t.records.Delete(ctx, id)
	if err == nil && !found {
		return apierrors.NewNotFound(schema.GroupResource{Resource: "token"}, id)
	}
	return err
}

// IsToken reports whether a bearer token has the form of a join token.
func IsToken(token string) bool {
	id, secret, _ := strings.Cut(token, ".")
	return len(id) == tokenIDLength && secret != "" && !strings.Contains(secret, ".")
}

// Check returns the ID of a token that is good.
func (t Tokens) Check(ctx context.Context, token string) (id string, err error) {
	id, _, _ = strings.Cut(token, ".")
	stored, _, err := t.records.Get(ctx, id)
	if err != nil {
		return "", err
	}
	if hash := sha256.Sum256([]byte(token)); subtle.ConstantTimeCompare(hash[:], stored.Hash) != 1 {
		return "", errors.New("the join token is unknown")
	}
	if !time.Now().Before(stored.Expires) {
		return "", fmt.Errorf("join token %s has expired", id)
	}
	return id, nil
}
