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

func TestOnlyAWriterWithoutALimitLiftsTheLimitOnVolumesInMemory(t *testing.T) {
	limited := v1.Container{
		Resources:    v1.ResourceRequirements{Limits: v1.ResourceList{v1.ResourceMemory: resource.MustParse("32Mi")}},
		VolumeMounts: []v1.VolumeMount{{Name: "memory"}},
	}
	volumes := []v1.Volume{
		{Name: "memory", VolumeSource: v1.VolumeSource{EmptyDir: &v1.EmptyDirVolumeSource{Medium: v1.StorageMediumMemory}}},
		{Name: "disk", VolumeSource: v1.VolumeSource{EmptyDir: &v1.EmptyDirVolumeSource{}}},
	}
	for name, c := range map[string]struct {
		other v1.Container
		want  int64
	}{
		"has a limit":        {limited, 32 << 20},
		"mounts nothing":     {v1.Container{}, 32 << 20},
		"writes to the disk": {v1.Container{VolumeMounts: []v1.VolumeMount{{Name: "disk"}}}, 32 << 20},
		"only reads":         {v1.Container{VolumeMounts: []v1.VolumeMount{{Name: "memory", ReadOnly: true}}}, 32 << 20},
		"writes":             {v1.Container{VolumeMounts: []v1.VolumeMount{{Name: "memory"}}}, 0},
	} {
		spec := &v1.PodSpec{InitContainers: []v1.Container{c.other}, Containers: []v1.Container{limited}, Volumes: volumes}
		if got := MemoryVolumeLimit(spec); got != c.want {
			t.Errorf("the init container %s: got %d, want %d", name, got, c.want)
		}
	}
}
