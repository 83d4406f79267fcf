package podspec

import (
	"testing"

	v1 "k8s.io/api/core/v1"
)

func TestAPodHasALimitOnlyIfNoContainerLacksOne(t *testing.T) {
	const limited = "{name: a, image: a, resources: {limits: {cpu: 200m, memory: 100}}}"
	for spec, want := range map[string]Compute{
		"containers: [" + limited + "]":                                                           {200, 200, 100, 100},
		"containers: [" + limited + "], overhead: {cpu: 50m, memory: 10}":                         {250, 250, 110, 110},
		"containers: [" + limited + ", {name: b, image: a, resources: {limits: {memory: 20}}}]":   {200, 0, 120, 120},
		"containers: [" + limited + "], initContainers: [{name: b, image: a}]":                    {200, 0, 100, 0},
		"containers: [" + limited + ", {name: b, image: a}], resources: {limits: {memory: 500}}":  {200, 0, 100, 500},
		"containers: [{name: b, image: a}], overhead: {memory: 10}":                               {0, 0, 10, 0},
		"containers: [{name: b, image: a}], resources: {limits: {cpu: 1}}, overhead: {cpu: 100m}": {1100, 1100, 0, 0},
	} {
		if got := PodCompute(&defaultedPod(t, spec).Spec); got != want {
			t.Errorf("%s: got %+v, want %+v", spec, got, want)
		}
	}
}

func TestComputeReplacesOnlyItsOwnAmounts(t *testing.T) {
	resources := podFromYAML(t, "containers: [{resources: {limits: {cpu: 1, memory: 1Gi, ephemeral-storage: 2Gi}}}]").Spec.Containers[0].Resources
	want := Compute{CPURequest: 250, MemoryLimit: 1 << 30}
	changed := want.In(resources)
	if _, kept := changed.Limits[v1.ResourceCPU]; kept || ComputeOf(changed) != want || changed.Limits.StorageEphemeral().String() != "2Gi" {
		t.Errorf("got %v, want %+v and the storage", changed, want)
	}
	if resources.Limits.Cpu().String() != "1" {
		t.Errorf("the original has become %v", resources)
	}
}

func TestWhatAResizeMayChange(t *testing.T) {
	const before = "{requests: {cpu: 100m}, limits: {cpu: 200m, ephemeral-storage: 1Gi}}"
	podWith := func(init, sidecar, app string) *v1.Pod {
		pod := defaultedPod(t, "initContainers: [{name: init, image: a, resources: "+init+"}, {name: side, image: a, restartPolicy: Always, resources: "+sidecar+"}], "+
			"containers: [{name: app, image: a, resources: "+app+"}]")
		pod.Status.QOSClass = v1.PodQOSBurstable
		return pod
	}
	const more, guaranteed = "{requests: {cpu: 150m}, limits: {cpu: 1, ephemeral-storage: 1Gi}}", "{limits: {cpu: 1, memory: 1Gi, ephemeral-storage: 1Gi}}"
	for name, test := range map[string]struct {
		pod  *v1.Pod
		want string
	}{
		"a container and a sidecar": {podWith(before, more, more), ""},
		"an init container":         {podWith(more, before, before), "spec"},
		"a limit removed":           {podWith(before, before, "{requests: {cpu: 100m, ephemeral-storage: 1Gi}, limits: {ephemeral-storage: 1Gi}}"), "containers[0].resources.limits"},
		"storage":                   {podWith(before, before, "{requests: {cpu: 100m}, limits: {cpu: 200m, ephemeral-storage: 2Gi}}"), "spec"},
		"a request over its limit":  {podWith(before, before, "{requests: {cpu: 1}, limits: {cpu: 200m, ephemeral-storage: 1Gi}}"), "containers[0].resources.requests[cpu]"},
		"the class":                 {podWith(guaranteed, guaranteed, guaranteed), "spec spec"},
	} {
		if got := blamed(ValidateResize(test.pod, podWith(before, before, before))); got != test.want {
			t.Errorf("%s: blames %q, want %q", name, got, test.want)
		}
	}
}
