package podenv

import (
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/desired"
	"berth/internal/api/podspec"
)

func TestExpand(t *testing.T) {
	env := &Env{values: map[string]string{"A": "1", "REF": "$(A)", "EMPTY": ""}}
	for text, want := range map[string]string{
		"$(A)-$(A)": "1-1", "$$(A)": "$(A)", "$$$(A)": "$1", "$(B)": "$(B)", "$(REF)": "$(A)", "$(EMPTY)": "",
		"$A ${A}": "$A ${A}", "$(A": "$(A", "$()": "$()", "5$": "5$", "$$": "$", "$(date $(A))": "$(date $(A))", "$x) $(A)": "$x) 1",
	} {
		if got := env.Expand(text); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
	for text, valid := range map[string]bool{"$(A)/x": true, "$$(B)": true, "$(B)": false, "$(EMPTY)": false} {
		if _, err := env.ExpandFully(text); (err == nil) != valid {
			t.Errorf("%s: got error %v", text, err)
		}
	}
}

func TestABinarySecretIsRefusedWithoutItsValue(t *testing.T) {
	ref := podspec.Ref{Kind: podspec.KindSecret, Name: "login"}
	sources := Sources{Pod: &v1.Pod{}, Config: desired.NewConfig(desired.ConfigContents{Objects: map[podspec.Ref]*desired.Object{ref: desired.NewObject(ref, map[string][]byte{"key": []byte("hunter2\x00")}, nil)}})}
	_, err := sources.Resolve(&v1.Container{EnvFrom: []v1.EnvFromSource{{SecretRef: &v1.SecretEnvSource{LocalObjectReference: v1.LocalObjectReference{Name: "login"}}}}}, "")
	if err == nil || !strings.Contains(err.Error(), "is binary") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}
