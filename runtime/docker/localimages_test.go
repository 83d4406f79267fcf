package docker

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"
)

func TestOnlyAnImageThatNoRegistryKnowsCountsAsBuilt(t *testing.T) {
	const tagged, digest = `"Metadata": {"LastTagTime": "2026-01-02T03:04:05Z"}`, `"RepoDigests": ["app@sha256:ab"]`
	for name, test := range map[string]struct {
		api, fields string
		built       bool
	}{
		"built":                         {"1.41", tagged, true},
		"pulled, and given another tag": {"1.41", tagged + "," + digest, false},
		"loaded":                        {"1.41", `"RepoDigests": []`, false},
		"of unknown origin":             {"1.52", tagged + "," + digest, false},
		"built in containerd's store":   {"1.53", tagged + "," + digest + `, "Identity": {"Build": [{"Ref": "a"}]}`, true},
		"pushed from there":             {"1.53", tagged + "," + digest + `, "Identity": {"Build": [{"Ref": "a"}], "Pull": [{"Repository": "app"}]}`, false},
	} {
		images := LocalImages{Socket: filepath.Join(t.TempDir(), "s")}
		listener, err := net.Listen("unix", images.Socket)
		if err != nil {
			t.Fatal(err)
		}
		mux := http.NewServeMux()
		mux.HandleFunc("/_ping", func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Api-Version", test.api) })
		mux.HandleFunc("GET /v"+test.api+"/images/app/json", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "{"+test.fields+"}") })
		go func() { _ = http.Serve(listener, mux) }()
		if got, err := images.Inspect(t.Context(), "app"); err != nil || got.Built != test.built {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
		_ = listener.Close()
	}
}

func TestAPIDFileOfAnotherProcessIsNoRunningDocker(t *testing.T) {
	images := LocalImages{PIDFile: filepath.Join(t.TempDir(), "docker.pid")}
	if err := os.WriteFile(images.PIDFile, fmt.Append(nil, os.Getpid()), 0o600); err != nil {
		t.Fatal(err)
	}
	if images.Running() {
		t.Error("the test passes for Docker")
	}
}
