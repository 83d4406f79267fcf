// Package formats opens what each release has stored with today's programs. docs/formats.md describes the fixtures.
package formats

import (
	"encoding/json"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"berth/test/framework/host"
)

func TestMain(m *testing.M) { os.Exit(host.Main(m)) }

// A fixture names nothing that differs from host to host.
const (
	evidenceDir     = "/var/lib/evidence"
	registryAddress = "localhost:5000"
	image           = registryAddress + "/workload:1"
	urlAddress      = "127.0.0.1:8000"
	apiAddress      = "127.0.0.1:6443"
	apiAlone        = "--controllers=false"
	everyKind       = "../api/testdata/kinds.yaml"
)

// The folders of a version, besides one for each runtime.
const (
	joinedNode   = "joined"
	controlPlane = "controlplane"
)

// machine is all of a node but its files.
type machine struct {
	// Mounts has the type of each by its path.
	Mounts     map[string]string `json:"mounts"`
	Containers []container       `json:"containers"`
}

type container struct {
	ID string `json:"id"`
	// Name is Docker's.
	Name    string `json:"name,omitempty"`
	Running bool   `json:"running"`
	// ExitCode is Docker's. On containerd it is in a label.
	ExitCode int `json:"exitCode,omitempty"`
	// Workload is empty for a sandbox.
	Workload string            `json:"workload,omitempty"`
	Args     []string          `json:"args,omitempty"`
	Labels   map[string]string `json:"labels"`
}

func furnish(h *host.Host) {
	h.Must(os.Symlink(h.Evidence.Dir, evidenceDir))
	h.Write("/etc/machine-id", "0123456789abcdef0123456789abcdef\n")
	h.Registry.Workload()
	serveAt(h, registryAddress, h.Registry.Store)
}

func serveAt(h *host.Host, address string, handler http.Handler) {
	listener, err := net.Listen("tcp4", address)
	h.Must(err)
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(listener) }()
	h.T.Cleanup(func() { _ = server.Close() })
}

// eachVersion runs a test with the folder of each version.
func eachVersion(t *testing.T, test func(t *testing.T, folder string)) {
	t.Parallel()
	folders, err := filepath.Glob("testdata/v*")
	if len(folders) == 0 {
		t.Fatalf("no fixtures: %v", err)
	}
	for _, folder := range folders {
		t.Run(filepath.Base(folder), func(t *testing.T) { test(t, folder) })
	}
}

// eachFile visits the regular files below a folder, by their path from it.
func eachFile(h *host.Host, folder string, visit func(path string)) {
	h.Must(fs.WalkDir(os.DirFS(folder), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			visit("/" + path)
		}
		return err
	}))
}

func parse[T any](h *host.Host, text string) (value T) {
	h.T.Helper()
	h.Must(json.Unmarshal([]byte(text), &value))
	return value
}
