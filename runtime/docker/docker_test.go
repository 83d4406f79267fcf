package docker

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/types"
)

func TestTheAPIVersionFollowsTheDaemon(t *testing.T) {
	// This daemon speaks one version only.
	var spoken atomic.Pointer[string]
	daemon := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		version := *spoken.Load()
		w.Header().Set("Api-Version", version)
		if r.URL.Path != "/_ping" && !strings.HasPrefix(r.URL.Path, "/v"+version+"/") {
			http.Error(w, "client version is not supported", http.StatusBadRequest)
			return
		}
		_, _ = fmt.Fprint(w, "[]")
	}))
	socket := filepath.Join(t.TempDir(), "sock")
	listener, err := net.Listen("unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	_ = daemon.Listener.Close()
	daemon.Listener = listener
	daemon.Start()
	defer daemon.Close()
	backend, err := New(Options{Socket: socket})
	if err != nil {
		t.Fatal(err)
	}
	for _, version := range []string{"1.41", "1.44", "1.43"} {
		spoken.Store(&version)
		if _, err := backend.Watch(t.Context(), func(types.UID) {}); err != nil {
			t.Fatalf("watching a daemon of version %s: %v", version, err)
		}
		if _, err := backend.Pods(t.Context()); err != nil {
			t.Errorf("listing at version %s: %v", version, err)
		}
	}
}
