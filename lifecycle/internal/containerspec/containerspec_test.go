package containerspec

import (
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"berth/internal/api/podspec"
	"berth/lifecycle/internal/plan/plantest"
)

func TestContainersThatRunTogetherShareNoDevice(t *testing.T) {
	pod := plantest.StaticPod("p", "init1", "side", "init2", "a", "none", "b")
	counts := map[string]int64{"init1": 4, "side": 1, "init2": 1, "a": 2, "b": 1}
	for container := range podspec.Containers(&pod.Spec) {
		container.Resources.Requests = v1.ResourceList{"a.b/gpu": *resource.NewQuantity(counts[container.Name], resource.DecimalSI)}
	}
	want := map[string]string{"init1": "0 1 2 3", "side": "0", "init2": "1", "a": "1 2", "b": "3"}
	for container := range podspec.Containers(&pod.Spec) {
		names := DevicesOf(pod, container, "a.b/gpu=0,a.b/gpu=1,a.b/other=0,a.b/gpu=2,a.b/gpu=3")
		if got := strings.ReplaceAll(strings.Join(names, " "), "a.b/gpu=", ""); got != want[container.Name] {
			t.Errorf("%s gets %q, want %q", container.Name, got, want[container.Name])
		}
	}
}

func TestAnAllowedSysctlStillCannotChangeTheNode(t *testing.T) {
	var node Node
	node.UnsafeSysctls = []string{"net.core.*", "kernel/msgmax"}
	for _, test := range []struct {
		name   string
		onHost bool
		want   string
	}{
		{"net.core.somaxconn", false, ""},
		{"net/core/somaxconn", false, ""},
		{"kernel.msgmax", false, ""},
		{"net.ipv4.tcp_syncookies", false, ""},
		{"kernel.msgmnb", false, "--allowed-unsafe-sysctls"},
		{"vm.swappiness", false, "whole machine"},
		{"net.core.somaxconn", true, "would change the node"},
		{"kernel.msgmax", true, "would change the node"},
	} {
		pod := plantest.StaticPod("p", "a")
		pod.Spec.HostNetwork, pod.Spec.HostIPC = test.onHost, test.onHost
		pod.Spec.SecurityContext.Sysctls = []v1.Sysctl{{Name: test.name, Value: "1"}}
		if got := strings.Join(node.sysctlRefusals(pod), ""); (got == "") != (test.want == "") || !strings.Contains(got, test.want) {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}
