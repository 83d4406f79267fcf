package detect

import (
	"path/filepath"

	"berth/internal/statefile"
	"berth/runtime"
)

// Auto is the value of --runtime that names none.
const Auto = "auto"

// Endpoint is a place where a runtime may be. It is a stored format.
type Endpoint struct {
	Runtime string `json:"runtime"`
	Socket  string `json:"socket"`
}

func (e Endpoint) String() string { return e.Runtime + " at " + e.Socket }

func usualEndpoints() []Endpoint {
	return []Endpoint{
		{runtime.Containerd, "/run/containerd/containerd.sock"},
		{runtime.Docker, "/run/docker.sock"},
		{runtime.Docker, "/var/run/docker.sock"},
	}
}

// ChoiceFile holds the endpoint that the node's pods are on.
func ChoiceFile(root string) statefile.File[Endpoint] {
	return statefile.File[Endpoint]{Path: filepath.Join(root, "runtime.json")}
}
