package apiclient

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
)

func TestAKubeconfigThatNamedTheWrongServerIsReadAgainOnceMended(t *testing.T) {
	wrong := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	t.Cleanup(wrong.Close)
	right := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"apiVersion":"v1","kind":"Node","metadata":{"name":"a"}}`)
	}))
	t.Cleanup(right.Close)
	path := filepath.Join(t.TempDir(), "kubeconfig")
	write := func(server string, at time.Time) {
		config := fmt.Sprintf("{current-context: x, contexts: [{name: x, context: {cluster: x}}], clusters: [{name: x, cluster: {server: %q}}]}", server)
		if err := errors.Join(os.WriteFile(path, []byte("---\n"+config), 0o600), os.Chtimes(path, at, at)); err != nil {
			t.Fatal(err)
		}
	}
	write(wrong.URL, time.Unix(2, 0))
	nodes := New(path).Nodes()
	// A create is not repeated by the library.
	if _, err := nodes.Create(t.Context(), &v1.Node{}); !errors.Is(err, io.EOF) {
		t.Fatalf("the wrong server: got %v", err)
	}
	write(right.URL, time.Unix(1, 0))
	// This call still goes the old way, and its failure shows the change.
	_, _ = nodes.Create(t.Context(), &v1.Node{})
	if node, err := nodes.Create(t.Context(), &v1.Node{}); err != nil || node.Name != "a" {
		t.Errorf("after the repair: got %v, %v", node, err)
	}
}
