package apiclient

import (
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/internal/statefile"
	"berth/internal/trust"
)

// plane is a server whose every Node has its name. All share one certificate.
type plane struct {
	*httptest.Server
	// unready has /readyz fail, and failing all else.
	unready, failing atomic.Bool
	announces        atomic.Pointer[string]
	writes           atomic.Int32
}

func newPlane(t *testing.T, name string) *plane {
	p := &plane{}
	p.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if urls := p.announces.Load(); urls != nil {
			w.Header().Set(trust.ServersHeader, *urls)
		}
		if r.Method == http.MethodPost {
			p.writes.Add(1)
		}
		w.Header().Set("Content-Type", "application/json")
		switch probe := r.URL.Path == "/readyz"; {
		case probe && p.unready.Load(), !probe && p.failing.Load():
			w.WriteHeader(http.StatusInternalServerError)
		case r.URL.Query().Has("watch"):
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		default:
			_, _ = fmt.Fprintf(w, `{"apiVersion":"v1","kind":"Node","metadata":{"name":%q}}`, name)
		}
	}))
	p.EnableHTTP2 = true
	p.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelDebug)
	p.StartTLS()
	t.Cleanup(p.stop)
	return p
}

func (p *plane) stop() {
	p.CloseClientConnections()
	p.Close()
}

// twoPlanes returns a way to start a client of a, which has heard of b and stored that.
func twoPlanes(t *testing.T) (a, b *plane, start func() *Client) {
	a, b = newPlane(t, "a"), newPlane(t, "b")
	a.announces.Store(new(a.URL + "," + b.URL))
	dir := t.TempDir()
	ca := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.Certificate().Raw}))
	config := fmt.Sprintf("---\n{current-context: x, contexts: [{name: x, context: {cluster: x}}], clusters: [{name: x, cluster: {server: %q, certificate-authority-data: %q}}]}", a.URL, ca)
	if err := os.WriteFile(filepath.Join(dir, "kubeconfig"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	start = func() *Client {
		client := New(filepath.Join(dir, "kubeconfig"))
		client.KeepServers(statefile.File[[]string]{Path: filepath.Join(dir, "servers.json")}, slog.New(slog.DiscardHandler))
		return client
	}
	expectServer(t, start(), "a")
	return a, b, start
}

func expectServer(t *testing.T, client *Client, want string) {
	t.Helper()
	if node, err := client.Nodes().Get(t.Context(), "any"); err != nil || node.Name != want {
		t.Fatalf("got %v and %v, want an answer from %s", node, err, want)
	}
}

// failAWrite returns once the check that follows is over.
func failAWrite(t *testing.T, client *Client) {
	t.Helper()
	if _, err := client.Nodes().Create(t.Context(), &v1.Node{}); err == nil {
		t.Fatal("the write has succeeded")
	}
	client.choice.mu.Lock()
	checked := client.choice.checked
	client.choice.mu.Unlock()
	<-checked
}

func TestAClientThatStartsWhileItsServerIsDownReadsFromAStoredOne(t *testing.T) {
	a, _, start := twoPlanes(t)
	a.stop()
	client := start()
	expectServer(t, client, "b")
	client.Reload()
	expectServer(t, client, "b")
}

func TestANodeFollowsARecallOnlyIfItHasLostItsServer(t *testing.T) {
	a, _, start := twoPlanes(t)
	client, moved, stored := start(), newPlane(t, "moved"), ""
	client.OnNewAddress(func(host string) error {
		stored = host
		return nil
	})
	if err := client.Recall([]string{moved.URL}); !errors.Is(err, ErrServerAnswers) {
		t.Errorf("a recall beside a working server gives %v", err)
	}
	expectServer(t, client, "a")
	a.stop()
	if err := client.Recall([]string{moved.URL}); err != nil || "https://"+stored != moved.URL {
		t.Errorf("a recall gives %v, and the stored server is %q", err, stored)
	}
	expectServer(t, client, "moved")
}

func TestAWriteIsNotRepeatedOnTheNextServer(t *testing.T) {
	a, b, start := twoPlanes(t)
	a.stop()
	client := start()
	failAWrite(t, client)
	expectServer(t, client, "b")
	if b.writes.Load() != 0 {
		t.Error("the write went to b")
	}
}

func TestAClientStaysUnlessItsServerIsNotReadyAndAnotherIs(t *testing.T) {
	for _, c := range []struct {
		aUnready, bUnready bool
		want               string
	}{{false, false, "a"}, {true, true, "a"}, {true, false, "b"}} {
		a, b, start := twoPlanes(t)
		a.unready.Store(c.aUnready)
		b.unready.Store(c.bUnready)
		a.failing.Store(true)
		client := start()
		failAWrite(t, client)
		a.failing.Store(false)
		expectServer(t, client, c.want)
	}
}

func TestAMoveEndsTheWatchesEvenFromBeforeAReload(t *testing.T) {
	a, _, start := twoPlanes(t)
	client := start()
	request, err := client.Nodes().request(http.MethodGet)
	if err != nil {
		t.Fatal(err)
	}
	stream, err := request.Param("watch", "true").Stream(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = stream.Close() }()
	client.Reload()
	a.unready.Store(true)
	a.failing.Store(true)
	failAWrite(t, client)
	if _, err := io.ReadAll(stream); err == nil {
		t.Error("the server ended the watch, and not the client")
	}
}

func TestOnlyServersOverTLSAreTriedAndAnAnswerWithoutAnyForgetsNone(t *testing.T) {
	var s servers
	s.hear("https://b:1,http://plain:2,::,https://a:1")
	s.hear("")
	if got := s.hosts(); !slices.Equal(got, []string{"a:1", "b:1"}) {
		t.Errorf("got %v", got)
	}
}
