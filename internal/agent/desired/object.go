package desired

import (
	"fmt"
	"maps"

	v1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"

	"berth/internal/api/podspec"
)

// Object is a ConfigMap, a Secret or a RuntimeClass, as pods use it. It never changes once it is made.
type Object struct {
	podspec.Ref
	Data map[string][]byte
	// Binary is a ConfigMap's binaryData, which only volumes see.
	Binary   map[string][]byte
	revision Revision
}

// NewObject takes over the two maps.
func NewObject(ref podspec.Ref, data, binary map[string][]byte) *Object {
	digest := newDigest()
	digest.addStrings(ref.Kind, ref.Namespace, ref.Name)
	digest.addData(data)
	digest.addData(binary)
	return &Object{Ref: ref, Data: data, Binary: binary, revision: digest.revision()}
}

// FromConfigMap converts a ConfigMap that has its namespace.
func FromConfigMap(source *v1.ConfigMap) *Object {
	ref := podspec.Ref{Kind: podspec.KindConfigMap, Namespace: source.Namespace, Name: source.Name}
	return NewObject(ref, withText(nil, source.Data), source.BinaryData)
}

// FromSecret converts a Secret that has its namespace. As in Kubernetes, stringData wins over data.
func FromSecret(source *v1.Secret) *Object {
	ref := podspec.Ref{Kind: podspec.KindSecret, Namespace: source.Namespace, Name: source.Name}
	return NewObject(ref, withText(source.Data, source.StringData), nil)
}

// handlerKey holds all that a node needs of a RuntimeClass.
const handlerKey = "handler"

// FromRuntimeClass converts one.
func FromRuntimeClass(source *nodev1.RuntimeClass) *Object {
	return NewObject(podspec.Ref{Kind: podspec.KindRuntimeClass, Name: source.Name}, map[string][]byte{handlerKey: []byte(source.Handler)}, nil)
}

// RuntimeHandler is that of a pod's class, or "" for a pod without one. In manifests, a class that is not written is the handler of its name.
func (c *Config) RuntimeHandler(pod *v1.Pod) (string, error) {
	class, named := podspec.RuntimeClassOf(&pod.Spec)
	switch object := c.Object(class); {
	case !named:
		return "", nil
	case object != nil:
		return string(object.Data[handlerKey]), nil
	case Assigned(pod) || c.State() != ConfigComplete:
		return "", c.Missing(class)
	}
	return class.Name, nil
}

func withText(data map[string][]byte, text map[string]string) map[string][]byte {
	merged := map[string][]byte{}
	maps.Copy(merged, data)
	for key, value := range text {
		merged[key] = []byte(value)
	}
	return merged
}

// Revision identifies the object's name and contents. It is zero for nil.
func (o *Object) Revision() Revision {
	if o == nil {
		return Revision{}
	}
	return o.revision
}

// MissingKey is the error for a key that an object lacks.
func (o *Object) MissingKey(key string) error {
	return fmt.Errorf("%s has no key %q; add it, or mark the reference optional", o.Ref, key)
}
