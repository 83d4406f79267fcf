package podspec

import (
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func asking(cpu string, sidecar bool) v1.Container {
	container := v1.Container{Resources: v1.ResourceRequirements{Requests: v1.ResourceList{v1.ResourceCPU: resource.MustParse(cpu)}}}
	if sidecar {
		container.RestartPolicy = new(v1.ContainerRestartPolicyAlways)
	}
	return container
}

func TestRequestsAreThePeak(t *testing.T) {
	for want, initContainers := range map[string][]v1.Container{
		"3": nil,
		"5": {asking("5", false), asking("4", false)},
		"4": {asking("1", true)},
		"7": {asking("2", true), asking("5", false)},
		"6": {asking("6", false), asking("2", true)},
	} {
		requests := Requests(&v1.PodSpec{InitContainers: initContainers, Containers: []v1.Container{asking("1", false), asking("2", false)}})
		if got := requests.Cpu().String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
