package podspec

import (
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestASizeWithTheWrongUnitIsFound(t *testing.T) {
	const at = "spec.containers[0].resources."
	for resources, want := range map[string]string{
		"limits: {memory: 128m}":            "refusals [" + at + "limits[memory] is too small: 128m means 0.128 bytes, as m stands for thousandths; 128Mi was probably meant], warnings []",
		"limits: {memory: 512}":             "refusals [" + at + "limits[memory] is too small: 512 means bytes; 512Mi was probably meant], warnings []",
		"limits: {memory: 2000m}":           "it comes to 2 bytes; write it with the unit Mi or Gi], warnings []",
		"requests: {memory: 64m}":           "refusals [], warnings [" + at + "requests[memory] is too small: 64m",
		"limits: {ephemeral-storage: 500m}": "refusals [], warnings [" + at + "limits[ephemeral-storage] is too small: 500m",
		"limits: {memory: 1.2Gi, cpu: 1m}":  "refusals [], warnings []",
		"limits: {memory: 128M}":            "refusals [], warnings []",
		"limits: {memory: 0}":               "refusals [], warnings []",
	} {
		pod := &v1.Pod{}
		if err := yaml.UnmarshalStrict([]byte("spec: {containers: [{name: app, image: app, resources: {"+resources+"}}]}"), pod); err != nil {
			t.Fatal(err)
		}
		SetDefaults(pod)
		for _, findings := range []Findings{Review(pod), ReviewAssigned(pod)} {
			if got := fmt.Sprintf("refusals %v, warnings %v", findings.Refusals, findings.Warnings); !strings.Contains(got, want) {
				t.Errorf("%s: got %s, want %s", resources, got, want)
			}
		}
	}
}
