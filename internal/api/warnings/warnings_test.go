package warnings

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"berth/internal/api/podspec"
)

// parse takes the inside of a YAML flow mapping.
func parse[T any](t *testing.T, fields string) *T {
	t.Helper()
	var object T
	if err := yaml.UnmarshalStrict([]byte("{"+fields+"}"), &object); err != nil {
		t.Fatalf("parsing %s: %v", fields, err)
	}
	return &object
}

func parsePod(t *testing.T, fields string) *v1.Pod {
	t.Helper()
	pod := parse[v1.Pod](t, fields)
	podspec.SetTemplateDefaults(&pod.Spec)
	return pod
}

func fieldsOf(warnings []string) string {
	var fields []string
	for _, warning := range warnings {
		at, _, _ := strings.Cut(warning, ": ")
		fields = append(fields, strings.TrimPrefix(at, "spec.containers[0]."))
	}
	return strings.Join(fields, " ")
}

func TestWarningsOfAContainer(t *testing.T) {
	for container, want := range map[string]string{
		"env: [{name: A}, {name: B}, {name: A}]":                                                                          "env[2]",
		`env: [{name: A}, {name: A, value: "$(A):b"}]`:                                                                    "",
		"resources: {limits: {memory: 100000500m, cpu: 100m}}":                                                            "resources.limits[memory]",
		"ports: [{containerPort: 1}, {containerPort: 1, protocol: UDP}]":                                                  "",
		"ports: [{containerPort: 1}, {containerPort: 1, hostPort: 2}]":                                                    "ports[1]",
		"ports: [{containerPort: 1, hostPort: 2}, {containerPort: 1}]":                                                    "ports[1]",
		"ports: [{containerPort: 1, hostPort: 2}, {containerPort: 1, hostPort: 3}]":                                       "",
		"ports: [{containerPort: 1, hostPort: 2, hostIP: 127.0.0.1}, {containerPort: 1, hostPort: 2}]":                    "ports[1]",
		"ports: [{containerPort: 1, hostPort: 2, hostIP: 127.0.0.1}, {containerPort: 1, hostPort: 2, hostIP: 127.0.0.2}]": "",
		"ports: [{containerPort: 1, name: a}, {containerPort: 2, name: a}]":                                               "ports[1]",
		"ports: [{containerPort: 1, hostIP: 127.0.0.1}]":                                                                  "ports[0]",
	} {
		pod := parsePod(t, "metadata: {name: a}, spec: {containers: [{name: a, image: a, "+container+"}]}")
		if got := fieldsOf(For(pod, nil)); got != want {
			t.Errorf("%s: got %q, want %q", container, got, want)
		}
	}
}

func TestOnlyAChosenPodNameIsWarnedOf(t *testing.T) {
	for metadata, want := range map[string]string{
		"name: a.b": "metadata.name",
		"name: a.b, annotations: {kubernetes.io/config.mirror: c}": "",
	} {
		if got := fieldsOf(For(parsePod(t, "metadata: {"+metadata+"}, spec: {containers: [{name: a, image: a}]}"), nil)); got != want {
			t.Errorf("%s: got %q, want %q", metadata, got, want)
		}
	}
}

func TestATemplateIsWarnedOfOnlyWhenItChanges(t *testing.T) {
	old := parse[appsv1.Deployment](t, "spec: {template: {spec: {imagePullSecrets: [{}], containers: [{name: a, image: a}]}}}")
	podspec.SetTemplateDefaults(&old.Spec.Template.Spec)
	next := old.DeepCopy()
	next.Spec.Replicas = new(int32(2))
	if got := For(next, old); len(got) > 0 {
		t.Errorf("scaling gave %q", got)
	}
	next.Spec.Template.Spec.Hostname = "a"
	if got := fieldsOf(For(next, old)); got != "spec.template.spec.imagePullSecrets[0].name" {
		t.Errorf("a new template gave %q", got)
	}
}

func TestAWarningRepeatsNoValue(t *testing.T) {
	pod := parsePod(t, "metadata: {name: a}, spec: {containers: [{name: a, image: a, env: [{name: A, value: hunter2}, {name: A, value: hunter2}]}]}")
	secret := &v1.Secret{Type: v1.SecretTypeTLS, Data: map[string][]byte{v1.TLSPrivateKeyKey: []byte("hunter2")}}
	got := append(For(pod, nil), For(secret, nil)...)
	if fieldsOf(got) != "env[1] data" || strings.Contains(strings.Join(got, ""), "hunter2") {
		t.Errorf("got %q", got)
	}
}
