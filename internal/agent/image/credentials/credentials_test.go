package credentials

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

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

func TestAHelpersChildHoldsUpNoPull(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	// The children live until the test closes this pipe.
	leash := filepath.Join(dir, "leash")
	if err := syscall.Mkfifo(leash, 0o600); err != nil {
		t.Fatal(err)
	}
	held, err := os.OpenFile(leash, os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = held.Close() })
	for helper, last := range map[string]string{"answers": `echo '{"Username": "user", "Secret": "word"}'`, "hangs": "wait"} {
		script := "#!/bin/sh\nexec 3<'" + leash + "'\nread -r never <&3 &\n" + last + "\n"
		if err := os.WriteFile(filepath.Join(dir, "docker-credential-"+helper), []byte(script), 0o755); err != nil {
			t.Fatal(err)
		}
	}

	if login, err := askHelper(t.Context(), "answers", "quay.example"); err != nil || login != (Login{Username: "user", Password: "word"}) {
		t.Errorf("a helper that answers: got %v, %v", login, err)
	}
	brief, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := askHelper(brief, "hangs", "quay.example"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a helper that hangs: got %v, want the end of its time", err)
	}
}
