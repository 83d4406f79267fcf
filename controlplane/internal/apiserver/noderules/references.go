package noderules

import (
	v1 "k8s.io/api/core/v1"

	"berth/internal/api/podspec"
)

// ClaimsResource is the Resource of a claim.
const ClaimsResource = "persistentvolumeclaims"

// Reference names a ConfigMap, a Secret or a claim in a pod's namespace.
type Reference struct{ Resource, Name string }

// References returns what an agent reads to run a pod, by the agent's own list.
func References(pod *v1.Pod) (found []Reference) {
	resources := map[string]string{podspec.KindConfigMap: "configmaps", podspec.KindSecret: "secrets"}
	for _, use := range podspec.UsesOf("", &pod.Spec) {
		found = append(found, Reference{resources[use.Kind], use.Name})
	}
	for _, name := range podspec.ClaimNames(pod) {
		found = append(found, Reference{ClaimsResource, name})
	}
	return found
}
