package workload

import (
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"berth/internal/api/podspec"
)

func TestWhatAdmissionAddsIsNoChangeOfTheTemplate(t *testing.T) {
	memory := func(amount string) v1.ResourceList {
		return v1.ResourceList{v1.ResourceMemory: resource.MustParse(amount)}
	}
	template := &v1.PodTemplateSpec{Spec: v1.PodSpec{Containers: []v1.Container{{Name: "a", Image: "a"}}}}
	pod := &v1.Pod{Spec: defaulted(template), Status: v1.PodStatus{Reason: podspec.ReasonUnsupported}}
	pod.Annotations = map[string]string{podspec.LimitRangerAnnotation: "set"}
	pod.Spec.Volumes = []v1.Volume{{Name: podspec.TokenVolumePrefix + "a"}}
	pod.Spec.Containers[0].VolumeMounts = []v1.VolumeMount{{Name: podspec.TokenVolumePrefix + "a"}}
	pod.Spec.Containers[0].Resources.Limits = memory("1Mi")
	if !StillUnsupported(pod, template) {
		t.Error("the token and a default limit count as a change")
	}
	template.Spec.Containers[0].Resources.Limits = memory("2Mi")
	if StillUnsupported(pod, template) {
		t.Error("the template's own limit counts as none")
	}
}
