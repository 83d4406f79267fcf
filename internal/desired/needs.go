package desired

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Needs are what a pod takes from its Config.
type Needs struct {
	Objects sets.Set[Ref]
	Tokens  sets.Set[TokenKind]
}

// None reports whether nothing is needed.
func (n Needs) None() bool { return len(n.Objects)+len(n.Tokens) == 0 }

// NeedsOf lists what a spec refers to, in the fields that Berth honours.
func NeedsOf(namespace string, spec *v1.PodSpec) Needs {
	needs := Needs{sets.New[Ref](), sets.New[TokenKind]()}
	add := func(kind, name string) {
		if name != "" {
			needs.Objects.Insert(Ref{kind, namespace, name})
		}
	}
	for _, secret := range spec.ImagePullSecrets {
		add(KindSecret, secret.Name)
	}
	for _, containers := range [][]v1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			addVariables(&containers[i], add)
		}
	}
	for _, volume := range spec.Volumes {
		switch {
		case volume.ConfigMap != nil:
			add(KindConfigMap, volume.ConfigMap.Name)
		case volume.Secret != nil:
			add(KindSecret, volume.Secret.SecretName)
		case volume.Projected != nil:
			for _, source := range volume.Projected.Sources {
				switch {
				case source.ConfigMap != nil:
					add(KindConfigMap, source.ConfigMap.Name)
				case source.Secret != nil:
					add(KindSecret, source.Secret.Name)
				case source.ServiceAccountToken != nil:
					needs.Tokens.Insert(TokenKindOf(source.ServiceAccountToken))
				}
			}
		}
	}
	return needs
}

func addVariables(container *v1.Container, add func(kind, name string)) {
	for _, source := range container.EnvFrom {
		if source.ConfigMapRef != nil {
			add(KindConfigMap, source.ConfigMapRef.Name)
		} else if source.SecretRef != nil {
			add(KindSecret, source.SecretRef.Name)
		}
	}
	for _, variable := range container.Env {
		switch from := variable.ValueFrom; {
		case from == nil:
		case from.ConfigMapKeyRef != nil:
			add(KindConfigMap, from.ConfigMapKeyRef.Name)
		case from.SecretKeyRef != nil:
			add(KindSecret, from.SecretKeyRef.Name)
		}
	}
}
