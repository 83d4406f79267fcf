package host

import (
	"io"
	"log"
	"maps"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	registryv1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"berth/internal/localimage"
)

// Registry serves images over plain HTTP on the host's loopback.
type Registry struct {
	host *Host
	// Address is localhost:PORT.
	Address string
	// Store is the registry itself, for a test that serves it another way as well.
	Store     http.Handler
	intercept atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]
	standard  string
}

func newRegistry(h *Host) *Registry {
	r := &Registry{host: h, Store: registry.New(registry.Logger(log.New(io.Discard, "", 0)))}
	address := h.Serve(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if intercept := r.intercept.Load(); intercept == nil || !(*intercept)(w, request) {
			r.Store.ServeHTTP(w, request)
		}
	}))
	r.Address = strings.Replace(address, "127.0.0.1", "localhost", 1)
	return r
}

// Intercept shows each later request to a function, which reports whether it has answered it.
func (r *Registry) Intercept(intercept func(http.ResponseWriter, *http.Request) (answered bool)) {
	r.intercept.Store(&intercept)
}

// Build makes an image of the workload, with more files if given. By default it runs "/workload run".
func (r *Registry) Build(config registryv1.Config, extra map[string][]byte) registryv1.Image {
	r.host.T.Helper()
	if config.Entrypoint == nil {
		config.Entrypoint, config.Cmd = []string{"/workload"}, []string{"run"}
	}
	files := map[string][]byte{"/workload": []byte(r.host.Read(Program("workload"))), "/tmp/": nil}
	maps.Copy(files, extra)
	image, err := localimage.Build(config, files)
	r.host.Must(err)
	return image
}

// Push builds an image, stores it as NAME:TAG, and returns its full reference.
func (r *Registry) Push(nameAndTag string, config registryv1.Config, extra map[string][]byte) string {
	r.host.T.Helper()
	reference := r.Address + "/" + nameAndTag
	tag, err := name.NewTag(reference, name.Insecure)
	r.host.Must(err)
	r.host.Must(remote.Write(tag, r.Build(config, extra)))
	return reference
}

// Workload returns the reference of the plain workload image.
func (r *Registry) Workload() string {
	if r.standard == "" {
		r.standard = r.Push("workload:1", registryv1.Config{}, nil)
	}
	return r.standard
}
