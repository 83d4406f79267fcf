package pki

import (
	"cmp"
	"crypto/rand"
	"slices"
	"strings"
	"time"
)

// Rotations is a stored format: what has changed in a cluster's keys since it was made. It only grows, so any two copies merge.
type Rotations struct {
	Secrets []Key `json:"secrets,omitempty"`
	Tokens  []Key `json:"tokens,omitempty"`
	// Admin counts how often the administrator's credential was replaced.
	Admin int `json:"admin,omitempty"`
}

// Key is one for Secrets or for tokens.
type Key struct {
	// ID is empty for the cluster's first.
	ID     string `json:"id"`
	Secret []byte `json:"secret"`
	// Rank is highest for the current key. It is 0 while the key is being handed to the servers, which do not write with it yet.
	Rank int `json:"rank"`
	// EarlierEnd is when the tokens of all keys of a lower rank stop working.
	EarlierEnd time.Time `json:"earlierEnd,omitzero"`
}

// NewKey returns one of rank 0.
func NewKey() Key {
	secret := make([]byte, secretsKeySize)
	// It never fails.
	_, _ = rand.Read(secret)
	return Key{ID: strings.ToLower(rand.Text()[:12]), Secret: secret}
}

func (r Rotations) isWhole() bool {
	return !slices.ContainsFunc(slices.Concat(r.Secrets, r.Tokens), func(key Key) bool { return key.ID == "" || len(key.Secret) != secretsKeySize })
}

// Count is how many rotations have taken effect.
func (r Rotations) Count() int { return TopRank(r.Secrets) + TopRank(r.Tokens) + r.Admin }

// TopRank is that of the current key, or 0 before the first rotation.
func TopRank(keys []Key) (rank int) {
	for _, key := range keys {
		rank = max(rank, key.Rank)
	}
	return rank
}

// Merge returns all that is in either.
func (r Rotations) Merge(other Rotations) Rotations {
	return Rotations{Secrets: mergeKeys(r.Secrets, other.Secrets), Tokens: mergeKeys(r.Tokens, other.Tokens), Admin: max(r.Admin, other.Admin)}
}

// mergeKeys has the highest rank first.
func mergeKeys(some, others []Key) (merged []Key) {
	all := slices.Concat(some, others)
	slices.SortFunc(all, func(a, b Key) int { return cmp.Or(cmp.Compare(b.Rank, a.Rank), cmp.Compare(a.ID, b.ID)) })
	for _, key := range all {
		if !slices.ContainsFunc(merged, func(kept Key) bool { return kept.ID == key.ID }) {
			merged = append(merged, key)
		}
	}
	return merged
}

// SecretsKeys has the current one first. None is ever dropped, so that every backup opens.
func (k Keys) SecretsKeys() []Key { return mergeKeys([]Key{{Secret: k.Secrets}}, k.Rotations.Secrets) }

// TokenKeys are those whose tokens work at a time, with the one that signs first.
func (k Keys) TokenKeys(now time.Time) []Key {
	keys := mergeKeys([]Key{{Secret: k.tokens[:]}}, k.Rotations.Tokens)
	for i, key := range keys {
		if key.Rank > 0 && !now.Before(key.EarlierEnd) {
			// A key that is still being handed out stays, as another server may already sign with it.
			earlier := slices.DeleteFunc(slices.Clone(keys[i+1:]), func(other Key) bool { return other.ID == "" || other.Rank > 0 })
			return append(keys[:i+1], earlier...)
		}
	}
	return keys
}
