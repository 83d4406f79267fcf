package registryauth

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/distribution/reference"
)

func loginsOf(t *testing.T, config, image string) []Login {
	t.Helper()
	keyring, err := parse([]byte(config))
	if err != nil {
		t.Fatal(err)
	}
	named, err := reference.ParseDockerRef(image)
	if err != nil {
		t.Fatal(err)
	}
	logins, err := keyring.Logins(t.Context(), named)
	if err != nil {
		t.Fatal(err)
	}
	return logins
}

func TestALoginGoesOnlyToItsRegistry(t *testing.T) {
	for _, c := range []struct {
		key, image string
		want       bool
	}{
		{"https://index.docker.io/v1/", "nginx", true},
		{"docker.io", "quay.example/nginx", false},
		{"Quay.Example", "quay.example/a/b", true},
		{"quay.example", "quay.example.evil.example/a", false},
		{"quay.example", "quay.example:5000/a", false},
		{"*.example", "quay.example/a", true},
		{"*.example", "a.quay.example/a", false},
		{"quay.*", "quay.example:5000/a", false},
		{"quay.example/team", "quay.example/team/a", true},
		{"quay.example/team", "quay.example/teammate/a", false},
	} {
		// The value is "user:pass:word" with the line break of echo.
		got := loginsOf(t, `{"auths": {"`+c.key+`": {"auth": "dXNlcjpwYXNzOndvcmQK"}}}`, c.image)
		if slices.Equal(got, []Login{{Username: "user", Password: "pass:word"}}) != c.want {
			t.Errorf("%s for %s: got %v", c.key, c.image, got)
		}
	}
}

func TestCredentialHelpersServeTheNodeAndNoSecret(t *testing.T) {
	dir := t.TempDir()
	script := "#!/bin/sh\nread -r registry\necho \"{\\\"Username\\\": \\\"$registry\\\", \\\"Secret\\\": \\\"word\\\"}\"\n"
	if err := os.WriteFile(filepath.Join(dir, "docker-credential-test"), []byte(script), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir)
	for _, config := range []string{`{"credHelpers": {"quay.example": "test"}}`, `{"auths": {"quay.example": {}}, "credsStore": "test"}`} {
		if got := loginsOf(t, config, "quay.example/a"); !slices.Equal(got, []Login{{Username: "quay.example", Password: "word"}}) {
			t.Errorf("%s: got %v", config, got)
		}
		if keyring, err := FromSecret(map[string][]byte{".dockerconfigjson": []byte(config)}); err != nil || keyring.CredsStore != "" || keyring.CredHelpers != nil {
			t.Errorf("%s as a Secret: got %+v, %v", config, keyring, err)
		}
	}
}
