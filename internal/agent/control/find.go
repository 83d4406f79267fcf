package control

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"berth/internal/api/podspec"
)

// findPod takes the name with or without the node's, and with or without NAMESPACE/.
func findPod(pods []*v1.Pod, target Target) (*v1.Pod, error) {
	target.Namespace, target.Pod = target.qualified()
	pods = slices.DeleteFunc(pods, func(pod *v1.Pod) bool {
		return target.Namespace != "" && pod.Namespace != target.Namespace || pod.Name != target.Pod && pod.Name != target.Pod+"-"+pod.Spec.NodeName
	})
	if len(pods) == 0 {
		return nil, errNoPod(target)
	}
	if first, last := pods[0].Namespace, pods[len(pods)-1].Namespace; first != last {
		return nil, errAmbiguous(target, first, last)
	}
	// While a pod is being replaced, the older one has the containers.
	return pods[0], nil
}

// findContainer defaults as kubectl does.
func findContainer(pod *v1.Pod, name string) (string, error) {
	var names []string
	for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		names = append(names, container.Name)
	}
	name = cmp.Or(name, pod.Annotations["kubectl.kubernetes.io/default-container"], cmp.Or(names...))
	if podspec.Container(&pod.Spec, name) == nil {
		return "", fmt.Errorf("pod %s has no container %q; it has %s", pod.Name, name, strings.Join(names, ", "))
	}
	return name, nil
}
