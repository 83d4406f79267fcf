package desired

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/api/podspec"
)

// ConfigState says what the absence of an object from a Config means.
type ConfigState int

const (
	// ConfigComplete means that an absent object does not exist.
	ConfigComplete ConfigState = iota
	// ConfigPartial means that a file which could not be read might define more.
	ConfigPartial
	// ConfigPending means that something has yet to come from the API server, or a claim to be bound.
	ConfigPending
)

// ConfigContents are what NewConfig makes a Config of.
type ConfigContents struct {
	State ConfigState
	// PendingReason says what has yet to come, in the state ConfigPending.
	PendingReason string
	// BadFile is the error of a file that may define what is absent, or "".
	BadFile string
	Objects map[podspec.Ref]*Object
	Tokens  map[podspec.TokenKind]string
	// Claims are by name.
	Claims map[string]*Claim
	// ClaimProblem says why an absent one will not come without help, or is "".
	ClaimProblem string
}

// Config holds the objects of one static source, which serve that source's pods only, or those of one pod.
// It never changes once it is made. A nil Config is complete and empty.
type Config struct {
	contents ConfigContents
	revision Revision
}

// NewConfig takes over the contents' maps.
func NewConfig(contents ConfigContents) *Config {
	parts := make([]Revision, 0, len(contents.Objects)+len(contents.Tokens))
	for _, object := range contents.Objects {
		parts = append(parts, object.revision)
	}
	for kind, token := range contents.Tokens {
		digest := newDigest()
		digest.addStrings(kind.Audience, token)
		digest.addNumber(int(kind.Seconds))
		parts = append(parts, digest.revision())
	}
	for name, claim := range contents.Claims {
		parts = append(parts, claim.revision(name))
	}
	slices.SortFunc(parts, func(a, b Revision) int { return bytes.Compare(a[:], b[:]) })

	digest := newDigest()
	digest.addNumber(int(contents.State))
	digest.addStrings(contents.PendingReason, contents.BadFile, contents.ClaimProblem)
	for i := range parts {
		digest.add(parts[i][:])
	}
	return &Config{contents: contents, revision: digest.revision()}
}

func (c *Config) get() ConfigContents {
	if c == nil {
		return ConfigContents{}
	}
	return c.contents
}

// Revision identifies the contents. It is zero for nil.
func (c *Config) Revision() Revision {
	if c == nil {
		return Revision{}
	}
	return c.revision
}

// State says how complete the Config is.
func (c *Config) State() ConfigState { return c.get().State }

// PendingReason says what has yet to come, in the state ConfigPending.
func (c *Config) PendingReason() string { return c.get().PendingReason }

// Objects yields the ConfigMaps and Secrets, in no particular order.
func (c *Config) Objects() iter.Seq[*Object] { return maps.Values(c.get().Objects) }

// Object returns nil for an object that is absent.
func (c *Config) Object(ref podspec.Ref) *Object { return c.get().Objects[ref] }

// Find returns an object. A missing one is an error, unless it is optional: then it is nil.
func (c *Config) Find(ref podspec.Ref, optional *bool) (*Object, error) {
	if object := c.Object(ref); object != nil {
		return object, nil
	}
	if optional != nil && *optional {
		return nil, nil
	}
	return nil, c.Missing(ref)
}

// Missing is the error for something that a pod needs and the Config lacks.
func (c *Config) Missing(ref podspec.Ref) error {
	if bad := c.get().BadFile; bad != "" {
		return fmt.Errorf("%s is missing, and may be in a manifest that has an error: %s", ref, bad)
	}
	return fmt.Errorf("%s is missing; add it to the source that the pod comes from", ref)
}

// MissingClaim is the error for a claim that is absent, or not bound yet.
func (c *Config) MissingClaim(namespace, name string) error {
	if reason := cmp.Or(c.get().ClaimProblem, c.PendingReason()); reason != "" {
		return errors.New(reason)
	}
	return c.Missing(podspec.Ref{Kind: podspec.KindClaim, Namespace: namespace, Name: name})
}

// WithClaims returns a copy that has those of a pod. It is pending while one of them is.
func (c *Config) WithClaims(pod *v1.Pod, claims LocalClaims) *Config {
	contents := c.get()
	contents.Claims = map[string]*Claim{}
	for _, name := range podspec.ClaimNames(pod) {
		switch state := claims[types.NamespacedName{Namespace: pod.Namespace, Name: name}]; {
		case state.Claim != nil:
			contents.Claims[name] = state.Claim
		case state.Problem != "":
			contents.ClaimProblem = "claim " + name + " is not bound: " + state.Problem
		case state.Pending:
			contents.State = ConfigPending
			contents.PendingReason = "waiting for claim " + name + " to be bound"
		}
	}
	return NewConfig(contents)
}

// WithClaimsOf returns a copy that has the claims of another Config, if that has any.
func (c *Config) WithClaimsOf(other *Config) *Config {
	if len(other.get().Claims) == 0 {
		return c
	}
	contents := c.get()
	contents.Claims = other.get().Claims
	return NewConfig(contents)
}

// Claim returns nil for a claim that is absent.
func (c *Config) Claim(name string) *Claim { return c.get().Claims[name] }

// Tokens yields the service account tokens, in no particular order.
func (c *Config) Tokens() iter.Seq[string] { return maps.Values(c.get().Tokens) }

// Token returns the token for a projection.
func (c *Config) Token(projection *v1.ServiceAccountTokenProjection) (string, error) {
	token := c.get().Tokens[podspec.TokenKindOf(projection)]
	if token == "" {
		return "", errors.New("there is no service account token, which only a Kubernetes API server can give")
	}
	return token, nil
}
