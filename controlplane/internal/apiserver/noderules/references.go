package noderules

import (
	v1 "k8s.io/api/core/v1"

	"berth/internal/api/podspec"
)

// Reference names a ConfigMap or Secret in a pod's namespace.
type Reference struct{ Resource, Name string }

// References returns what an agent reads to run a pod, by the agent's own list.
func References(spec *v1.PodSpec) (found []Reference) {
	resources := map[string]string{podspec.KindConfigMap: "configmaps", podspec.KindSecret: "secrets"}
	for _, use := range podspec.UsesOf("", spec) {
		found = append(found, Reference{resources[use.Kind], use.Name})
	}
	return found
}
