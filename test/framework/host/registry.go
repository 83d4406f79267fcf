package host

import (
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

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
	blobs     registry.BlobPutHandler
	intercept atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]
	standard  string
}

func newRegistry(h *Host) *Registry {
	folder := filepath.Join(h.Dir, "blobs")
	h.Must(os.MkdirAll(folder, 0o700))
	blobs := registry.NewDiskBlobHandler(folder)
	r := &Registry{host: h, blobs: blobs.(registry.BlobPutHandler), Store: registry.New(registry.Logger(log.New(io.Discard, "", 0)), registry.WithBlobHandler(blobs))}
	r.Address = strings.Replace(h.Serve(http.HandlerFunc(r.answer)), "127.0.0.1", "localhost", 1)
	return r
}

func (r *Registry) answer(w http.ResponseWriter, request *http.Request) {
	if intercept := r.intercept.Load(); intercept == nil || !(*intercept)(w, request) {
		r.Store.ServeHTTP(w, request)
	}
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
	workload, err := os.ReadFile(Program("workload"))
	r.host.Must(err)
	files := map[string][]byte{"/workload": workload, "/tmp/": nil}
	maps.Copy(files, extra)
	image, err := localimage.Build(config, files)
	r.host.Must(err)
	return image
}

// Push builds an image, stores it as NAME:TAG, and returns its full reference.
func (r *Registry) Push(nameAndTag string, config registryv1.Config, extra map[string][]byte) string {
	r.host.T.Helper()
	return r.PushImage(nameAndTag, r.Build(config, extra))
}

// PushImage stores an image as NAME:TAG, and returns its full reference.
func (r *Registry) PushImage(nameAndTag string, image registryv1.Image) string {
	r.host.T.Helper()
	reference := r.Address + "/" + nameAndTag
	tag, err := name.NewTag(reference, name.Insecure)
	r.host.Must(err)
	r.storeLayers(image)
	r.host.Must(remote.Write(tag, image))
	return reference
}

// storeLayers spares every test an upload, which the registry would copy in memory many times.
func (r *Registry) storeLayers(image registryv1.Image) {
	layers, err := image.Layers()
	r.host.Must(err)
	for _, layer := range layers {
		digest, err := layer.Digest()
		r.host.Must(err)
		content, err := layer.Compressed()
		r.host.Must(err)
		r.host.Must(errors.Join(r.blobs.Put(r.host.T.Context(), "", digest, content), content.Close()))
	}
}

// Workload returns the reference of the plain workload image.
func (r *Registry) Workload() string {
	if r.standard == "" {
		r.standard = r.Push("workload:1", registryv1.Config{}, nil)
	}
	return r.standard
}

// Throttle serves layers at a crawl until it is lifted.
type Throttle struct {
	host          *Host
	active, total atomic.Int32
	lifted        chan struct{}
}

// Throttle slows the registry down. It keeps bytes flowing, as Docker notices a cancelled pull only between reads.
func (r *Registry) Throttle() *Throttle {
	t := &Throttle{host: r.host, lifted: make(chan struct{})}
	r.Intercept(func(w http.ResponseWriter, request *http.Request) bool {
		answer := httptest.NewRecorder()
		r.Store.ServeHTTP(answer, request)
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		if answer.Body.Len() > 1<<20 {
			t.total.Add(1)
			t.active.Add(1)
			defer t.active.Add(-1)
			t.crawl(w, answer.Body, request.Context().Done())
		}
		_, _ = answer.Body.WriteTo(w)
		return true
	})
	return t
}

func (t *Throttle) crawl(w io.Writer, body io.Reader, abandoned <-chan struct{}) {
	for chunk := int64(2 << 20); ; chunk = 2 << 10 {
		if _, err := io.CopyN(w, body, chunk); err != nil {
			return
		}
		select {
		case <-t.lifted:
			return
		case <-abandoned:
			return
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// Lift lets all downloads finish.
func (t *Throttle) Lift() { close(t.lifted) }

// Total counts the layer downloads that have begun.
func (t *Throttle) Total() int32 { return t.total.Load() }

// AwaitActive waits until exactly that many layers are being downloaded.
func (t *Throttle) AwaitActive(want int32) {
	t.host.T.Helper()
	t.host.Eventually(func() error {
		if active := t.active.Load(); active != want {
			return fmt.Errorf("%d downloads are active, want %d", active, want)
		}
		return nil
	})
}
