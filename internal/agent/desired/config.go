package desired

import (
	"errors"
	"fmt"
	"maps"

	v1 "k8s.io/api/core/v1"

	"berth/internal/api/podspec"
)

// Object is a ConfigMap or a Secret, as pods use it.
type Object struct {
	podspec.Ref
	Data map[string][]byte
	// Binary is a ConfigMap's binaryData, which only volumes see.
	Binary map[string][]byte
}

// FromConfigMap converts a ConfigMap that has its namespace.
func FromConfigMap(source *v1.ConfigMap) *Object {
	return &Object{Ref: podspec.Ref{Kind: podspec.KindConfigMap, Namespace: source.Namespace, Name: source.Name}, Data: withText(nil, source.Data), Binary: source.BinaryData}
}

// FromSecret converts a Secret that has its namespace. As in Kubernetes, stringData wins over data.
func FromSecret(source *v1.Secret) *Object {
	return &Object{Ref: podspec.Ref{Kind: podspec.KindSecret, Namespace: source.Namespace, Name: source.Name}, Data: withText(source.Data, source.StringData)}
}

func withText(data map[string][]byte, text map[string]string) map[string][]byte {
	merged := map[string][]byte{}
	maps.Copy(merged, data)
	for key, value := range text {
		merged[key] = []byte(value)
	}
	return merged
}

// Config holds the objects of one static source, which serve that source's pods only, or those of one assigned pod.
// A nil Config has none.
type Config struct {
	Objects map[podspec.Ref]*Object
	Tokens  map[podspec.TokenKind]string
	// Pending says what has yet to come from the API server. Until then, an object's absence means nothing.
	Pending string
	// Partial means that a file which could not be read might define more.
	Partial bool
}

// Equal compares objects by pointer, as sources keep the pointer of one that has not changed.
func (c *Config) Equal(other *Config) bool {
	return c.Partial == other.Partial && c.Pending == other.Pending && maps.Equal(c.Objects, other.Objects) && maps.Equal(c.Tokens, other.Tokens)
}

// Awaited is Pending, also for a nil Config.
func (c *Config) Awaited() string {
	if c == nil {
		return ""
	}
	return c.Pending
}

// Token returns the token for a projection.
func (c *Config) Token(projection *v1.ServiceAccountTokenProjection) (string, error) {
	if c == nil || c.Tokens[podspec.TokenKindOf(projection)] == "" {
		return "", errors.New("there is no service account token, which only a Kubernetes API server can give")
	}
	return c.Tokens[podspec.TokenKindOf(projection)], nil
}

// Find returns an object. A missing one is an error, unless it is optional: then it is nil.
func (c *Config) Find(ref podspec.Ref, optional *bool) (*Object, error) {
	if c != nil && c.Objects[ref] != nil {
		return c.Objects[ref], nil
	}
	if optional != nil && *optional {
		return nil, nil
	}
	return nil, fmt.Errorf("%s is missing; add it to the source that the pod comes from", ref)
}

// MissingKey is the error for a key that an object lacks.
func (o *Object) MissingKey(key string) error {
	return fmt.Errorf("%s has no key %q; add it, or mark the reference optional", o.Ref, key)
}
