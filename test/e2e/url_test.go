package e2e

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync/atomic"
	"testing"

	"berth/internal/agent/desired"
	"berth/test/framework/host"
)

// manifestServer serves whatever handler a test has stored last.
type manifestServer struct {
	handler atomic.Pointer[http.HandlerFunc]
	// unchanged counts the answers 304.
	unchanged atomic.Int32
}

func (s *manifestServer) set(handler http.HandlerFunc) { s.handler.Store(&handler) }

func (s *manifestServer) serve(body string) {
	s.set(func(w http.ResponseWriter, r *http.Request) {
		tag := fmt.Sprintf(`"%x"`, sha256.Sum256([]byte(body)))
		if r.Header.Get("If-None-Match") == tag {
			s.unchanged.Add(1)
			w.WriteHeader(http.StatusNotModified)
			return
		}
		w.Header().Set("ETag", tag)
		_, _ = io.WriteString(w, body)
	})
}

func (s *manifestServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") != "Bearer hunter2" || r.Header.Get("X-Groups") != "a, b:c" {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	(*s.handler.Load())(w, r)
}

func startWithURL(h *host.Host, body string) (*manifestServer, *host.Agent) {
	server := &manifestServer{}
	server.serve(body)
	return server, h.StartAgent("--manifest-url=http://"+h.Serve(server)+"/pods?signature=hunter2", "--http-check-frequency=100ms",
		"--manifest-url-header=Authorization: Bearer hunter2", "--manifest-url-header=X-Groups:a, b:c")
}

func TestAFailingURLLeavesTheLastGoodPodsRunning(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		server, agent := startWithURL(h, podYAML(h, "app"))
		host.Equal(h, "source", h.AwaitReady("app").Annotations[desired.SourceAnnotation], "http")
		h.Evidence.Await("app start")
		h.Eventually(func() error { return host.Missing(fmt.Sprint(server.unchanged.Load() > 1), "true") })

		for complaint, handler := range map[string]http.HandlerFunc{
			"503 Service Unavailable": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) },
			"is empty":                func(http.ResponseWriter, *http.Request) {},
			"limit of 4 MiB":          func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 5<<20)) },
			"time limit of 10s":       func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
			"unexpected EOF": func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Length", "9999")
				_, _ = io.WriteString(w, podYAML(h, "cut-off"))
			},
		} {
			server.set(handler)
			h.AwaitStatus("/readyz", "[-]source-http failed", complaint)
			h.Lacks(h.Status("/sources")+h.Status("/readyz")+agent.Output(), "hunter2")
		}
		server.serve("")
		agent.Crash(func() {})
		settle(h)
		h.Evidence.Undisturbed("app")
		h.Evidence.Exit("app", 1)
		h.AwaitPod("app", restarted(1))
		h.Evidence.AwaitNth("app start", 2)

		server.serve("{apiVersion: v1, kind: List, items: []}")
		h.Evidence.Await("app SIGTERM")
		h.AwaitClean()
	})
}

func TestOrphansGoOnlyOnceTheirSourceHasBeenRead(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		server, agent := startWithURL(h, podYAML(h, "from-url"))
		run(h, h.Pod("from-file"))
		h.Evidence.Await("from-url start")
		agent.Crash(func() {
			server.set(http.NotFound)
			h.Delete("from-file")
			h.Must(os.RemoveAll(host.RootDir))
		})
		h.Evidence.Await("from-file SIGTERM")
		h.AwaitStatus("/pods", "Kept", "404 Not Found")
		settle(h)
		h.Evidence.Undisturbed("from-url")
		server.serve(podYAML(h, "other"))
		h.Evidence.Await("from-url SIGTERM")
	})
}
