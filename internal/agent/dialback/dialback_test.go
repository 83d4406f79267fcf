package dialback

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"berth/internal/agent/apiclient"
)

func TestKubernetesIsAskedOnlyForItsVersion(t *testing.T) {
	var isBerth atomic.Bool
	asked := make(chan string)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		version := "v1.34.3"
		if isBerth.Load() {
			version += "+berth"
		}
		select {
		case asked <- r.URL.Path:
		case <-r.Context().Done():
		}
		_, _ = io.WriteString(w, `{"gitVersion":"`+version+`"}`)
	}))
	defer server.Close()
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	content := fmt.Sprintf(`{clusters: [{name: c, cluster: {server: %q}}], contexts: [{name: c, context: {cluster: c}}], current-context: c}`, server.URL)
	if err := os.WriteFile(kubeconfig, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	client := apiclient.New(kubeconfig)
	var log strings.Builder
	var running sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	running.Go(func() { NewListener(client, "a", slog.New(slog.NewTextHandler(&log, nil))).Run(ctx) })

	paths := []string{<-asked}
	// As after a join to Berth's control plane.
	isBerth.Store(true)
	client.Reload()
	paths = append(paths, <-asked, <-asked)
	stop()
	running.Wait()
	if got, want := strings.Join(paths, " "), "/version /version /berth/v1/dial-back/a"; got != want || log.Len() > 0 {
		t.Errorf("the requests are %q, want %q, and the log has %q", got, want, log.String())
	}
}
