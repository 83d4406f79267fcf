package podspec

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

// The kinds that a Ref names.
const (
	KindConfigMap    = "ConfigMap"
	KindSecret       = "Secret"
	KindRuntimeClass = "RuntimeClass"
	KindClaim        = "PersistentVolumeClaim"
)

// Ref names an object. One without a namespace is of a kind that has none.
type Ref struct {
	Kind, Namespace, Name string
}

func (r Ref) String() string {
	if r.Namespace == "" {
		return r.Kind + " " + r.Name
	}
	return r.Kind + " " + r.Namespace + "/" + r.Name
}

// RuntimeClassOf names the pod's class, if it has one.
func RuntimeClassOf(spec *v1.PodSpec) (class Ref, named bool) {
	name := ptr.Deref(spec.RuntimeClassName, "")
	return Ref{Kind: KindRuntimeClass, Name: name}, name != ""
}

// TokenKind tells a pod's service account tokens apart.
type TokenKind struct {
	Audience string
	Seconds  int64
}

// TokenKindOf describes the token that a projection asks for.
func TokenKindOf(projection *v1.ServiceAccountTokenProjection) TokenKind {
	return TokenKind{projection.Audience, ptr.Deref(projection.ExpirationSeconds, 3600)}
}

// Needs are what a pod takes from its Config.
type Needs struct {
	Objects sets.Set[Ref]
	Tokens  sets.Set[TokenKind]
}

// NeedsOf lists what a spec refers to, in the fields that Berth honours.
func NeedsOf(namespace string, spec *v1.PodSpec) Needs {
	needs := Needs{sets.New[Ref](), sets.New[TokenKind]()}
	for _, use := range UsesOf(namespace, spec) {
		needs.Objects.Insert(use.Ref)
	}
	for _, volume := range spec.Volumes {
		if volume.Projected == nil {
			continue
		}
		for _, source := range volume.Projected.Sources {
			if source.ServiceAccountToken != nil {
				needs.Tokens.Insert(TokenKindOf(source.ServiceAccountToken))
			}
		}
	}
	return needs
}

// Use is one place where a pod refers to a ConfigMap or a Secret.
type Use struct {
	Ref
	At       *field.Path
	Optional *bool
	// Key is the one that a variable takes, and Items are those that a volume picks.
	Key   string
	Items []v1.KeyToPath
}

// UsesOf lists those places.
func UsesOf(namespace string, spec *v1.PodSpec) []Use {
	u := uses{namespace: namespace}
	at := field.NewPath("spec")
	for i, secret := range spec.ImagePullSecrets {
		u.add(KindSecret, secret.Name, Use{At: at.Child("imagePullSecrets").Index(i)})
	}
	for at, container := range containersAt(at, spec) {
		u.variables(at, container)
	}
	for i := range spec.Volumes {
		u.volume(at.Child("volumes").Index(i), &spec.Volumes[i])
	}
	return slices.DeleteFunc(u.list, func(use Use) bool { return use.Name == "" })
}

type uses struct {
	namespace string
	list      []Use
}

func (u *uses) add(kind, name string, use Use) {
	use.Ref = Ref{kind, u.namespace, name}
	u.list = append(u.list, use)
}

func (u *uses) variables(at *field.Path, container *v1.Container) {
	for i, source := range container.EnvFrom {
		if ref := source.ConfigMapRef; ref != nil {
			u.add(KindConfigMap, ref.Name, Use{At: at.Child("envFrom").Index(i).Child("configMapRef"), Optional: ref.Optional})
		} else if ref := source.SecretRef; ref != nil {
			u.add(KindSecret, ref.Name, Use{At: at.Child("envFrom").Index(i).Child("secretRef"), Optional: ref.Optional})
		}
	}
	for i, variable := range container.Env {
		if variable.ValueFrom == nil {
			continue
		}
		at := at.Child("env").Index(i).Child("valueFrom")
		if ref := variable.ValueFrom.ConfigMapKeyRef; ref != nil {
			u.add(KindConfigMap, ref.Name, Use{At: at.Child("configMapKeyRef"), Optional: ref.Optional, Key: ref.Key})
		} else if ref := variable.ValueFrom.SecretKeyRef; ref != nil {
			u.add(KindSecret, ref.Name, Use{At: at.Child("secretKeyRef"), Optional: ref.Optional, Key: ref.Key})
		}
	}
}

func (u *uses) volume(at *field.Path, volume *v1.Volume) {
	switch {
	case volume.ConfigMap != nil:
		u.add(KindConfigMap, volume.ConfigMap.Name, Use{At: at.Child("configMap"), Optional: volume.ConfigMap.Optional, Items: volume.ConfigMap.Items})
	case volume.Secret != nil:
		u.add(KindSecret, volume.Secret.SecretName, Use{At: at.Child("secret"), Optional: volume.Secret.Optional, Items: volume.Secret.Items})
	case volume.Projected != nil:
		for i, source := range volume.Projected.Sources {
			at := at.Child("projected", "sources").Index(i)
			if ref := source.ConfigMap; ref != nil {
				u.add(KindConfigMap, ref.Name, Use{At: at.Child("configMap"), Optional: ref.Optional, Items: ref.Items})
			} else if ref := source.Secret; ref != nil {
				u.add(KindSecret, ref.Name, Use{At: at.Child("secret"), Optional: ref.Optional, Items: ref.Items})
			}
		}
	}
}
