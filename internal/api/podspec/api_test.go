package podspec

import (
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func blamed(errs field.ErrorList) string {
	var fields []string
	for _, err := range errs {
		fields = append(fields, strings.TrimPrefix(err.Field, "spec."))
	}
	return strings.Join(fields, " ")
}

func defaultedPod(t *testing.T, spec string) *v1.Pod {
	t.Helper()
	pod := podFromYAML(t, spec)
	SetDefaults(pod)
	return pod
}

func TestTheAPIAndTheNodeEachCheckTheirOwnPart(t *testing.T) {
	const app = "containers: [{name: app, image: a}], "
	for _, test := range []struct{ spec, api, node string }{
		{app + "hostname: a.b", "hostname", "hostname"},
		{"containers: [{name: app, image: Nginx}]", "", "containers[0].image"},
		{app + "volumes: [{name: v, hostPath: {path: relative}}]", "", "volumes[0].hostPath.path"},
		{app + `dnsConfig: {options: [{name: "a\nb"}]}`, "", "dnsConfig.options[0].name"},
		{app + "tolerations: [{key: a, operator: Near}]", "tolerations[0].operator", ""},
		{app + "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{}]}}", "affinity.podAntiAffinity." + requiredTerms + "[0].topologyKey", ""},
		{app + "volumes: [{name: v, persistentVolumeClaim: {}}]", "volumes[0].persistentVolumeClaim.claimName", ""},
		{app + "hostUsers: false, hostPID: true", "hostPID", "hostPID"},
		{"containers: [{name: app, image: a, resources: {requests: {a.b/gpu: 1}}}]", "containers[0].resources.limits[a.b/gpu]", ""},
		{"containers: [{name: app, image: a, resources: {limits: {cpu: 1, hugepages-0: 0}}}]",
			"containers[0].resources.limits[hugepages-0] containers[0].resources.requests[hugepages-0]", ""},
	} {
		pod := defaultedPod(t, test.spec)
		if api, node := blamed(ValidateCreate(pod)), blamed(Validate(pod)); api != test.api || node != test.node {
			t.Errorf("%+v: the API blames %q, and the node %q", test, api, node)
		}
	}
}

func TestATemplateLacksThePodsOwnDefaults(t *testing.T) {
	spec := podFromYAML(t, "hostNetwork: true, containers: [{name: a, image: a, ports: [{containerPort: 80}], resources: {limits: {cpu: 1}}}]").Spec
	SetTemplateDefaults(&spec)
	if container := spec.Containers[0]; spec.EnableServiceLinks != nil || container.Ports[0].HostPort != 0 || container.Resources.Requests != nil {
		t.Errorf("got %v", spec.String())
	}
	if errs := ValidateTemplate(field.NewPath("template"), &v1.PodTemplateSpec{Spec: spec}); len(errs) > 0 {
		t.Error(errs)
	}
}

func TestWhatAnUpdateMayChange(t *testing.T) {
	const app, gated = "containers: [{name: app, image: a}], ", "schedulingGates: [{name: a}], "
	for _, test := range [][3]string{
		{app, "containers: [{name: app, image: b}], activeDeadlineSeconds: 5, tolerations: [{key: a}]", ""},
		{app, "containers: [{name: app, image: a, args: [b]}]", "spec"},
		{app, "containers: [{name: app, image: a}, {name: b, image: a}]", "containers"},
		{app + "activeDeadlineSeconds: 5", app + "activeDeadlineSeconds: 6", "activeDeadlineSeconds"},
		{app + "tolerations: [{key: a}]", app, "tolerations"},
		{app, app + gated, "schedulingGates[0].name"},
		{app, app + "nodeSelector: {a: b}", "spec"},
		{app + gated, app + "nodeSelector: {a: b}, affinity: {nodeAffinity: {}}", ""},
		{app + gated + "nodeSelector: {a: b}", app + gated, "nodeSelector"},
	} {
		if errs := ValidateUpdate(defaultedPod(t, test[1]), defaultedPod(t, test[0])); blamed(errs) != test[2] {
			t.Errorf("from %s to %s: got %v, want errors for %q", test[0], test[1], errs, test[2])
		}
	}
}
