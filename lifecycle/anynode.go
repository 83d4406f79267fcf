package lifecycle

import (
	v1 "k8s.io/api/core/v1"

	"berth/lifecycle/internal/containerspec"
)

// RefusalsOnAnyNode lists what a pod with its defaults asks for and no node gives, each beginning with its field.
func RefusalsOnAnyNode(pod *v1.Pod) []string { return containerspec.RefusalsOnAnyNode(pod) }
