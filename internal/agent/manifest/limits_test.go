package manifest

import (
	"fmt"
	"strings"
	"testing"
)

// The inputs that take a memory cap to judge are in test/limits.
func TestLimits(t *testing.T) {
	bomb := "a0: &a0 {k: v}\n"
	for i := range 20 {
		bomb += fmt.Sprintf("a%d: &a%[1]d {<<: [%s]}\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	long := strings.Repeat("x", 1<<16)
	for name, test := range map[string]struct{ text, want string }{
		"size":          {webPod + strings.Repeat("#", MaxBytes), "limit of 4 MiB"},
		"merge bomb":    {bomb + "<<: *a20\n", "aliases expanded"},
		"text bomb":     {webPod + "    args: [&a " + long + strings.Repeat(", *a", 1000) + "]\n", "line 9: spec.containers[0].args[127]: more than the limit of 8 MiB"},
		"merge cycle":   {"&a {<<: *a}", "within its own anchor"},
		"list cycle":    {"&a {apiVersion: v1, kind: List, items: [*a]}", "within its own anchor"},
		"deep JSON":     {strings.Repeat(`{"a":`, 20_000), "limit of 64 levels"},
		"huge exponent": {webPod + "    resources: {limits: {cpu: 1e999999999}}\n", "expected a quantity"},
		"many problems": {webPod + "    args: [" + strings.Repeat("1,", 500) + "]\n", "args[9]: expected text, found a number; put it in quotes; and more"},
		"huge value":    {"kind: " + long, `xxx" cannot be read here`},
		"huge names": {
			webPod + "    volumeMounts: [{mountPath: /a, name: a" + long + "a}]\n  volumes: [{name: b" + long + "b}]\n", "no volume has this name; add it to spec.volumes",
		},
	} {
		t.Run(name, func(t *testing.T) {
			got := refusal(t, test.text)
			if !strings.Contains(got, test.want) || len(got) > 4*maxProblemBytes || strings.Contains(got, "did you mean") {
				t.Errorf("error = %.5000s\nwant it to be short, and to hold %s", got, test.want)
			}
		})
	}
}
