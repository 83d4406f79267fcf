// Package policyhub serves the nodes their feed of NetworkPolicies. It follows the store once for all of them, encodes each
// change once, and looks at pods and namespaces only while there is a policy.
package policyhub

import (
	"context"
	"encoding/json"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/endpoints/request"

	"berth/controlplane/internal/apiserver/authn"
	"berth/internal/api/policyfeed"
)

const (
	// revisionTimeout is less than a node waits for the answer.
	revisionTimeout = 2 * time.Second
	// stallTimeout is how long updates are kept for a node that takes none.
	stallTimeout = time.Minute
)

// Source is the registry.
type Source interface {
	List(ctx context.Context, resource schema.GroupResource) (runtime.Object, error)
	Watch(ctx context.Context, resource schema.GroupResource, version string) (watch.Interface, error)
	// NewestRevision is that of the last write to any of a namespace's objects, or 0 if it has none.
	NewestRevision(ctx context.Context, resource schema.GroupResource, namespace string) (uint64, error)
}

// Hub does nothing while no node reads from it.
type Hub struct {
	Source Source
	// Pods is the cluster's range. An address outside it means something else on each node.
	Pods netip.Prefix

	mu      sync.Mutex
	current *feed
}

// join starts a feed, unless one is running.
func (h *Hub) join() (_ *feed, leave func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.current == nil || h.current.ctx.Err() != nil {
		h.current = startFeed(h.Source, h.Pods)
	}
	joined := h.current
	joined.readers++
	return joined, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		joined.readers--
		if joined.readers > 0 {
			return
		}
		joined.end(nil)
		if h.current == joined {
			h.current = nil
		}
	}
}

// ServeFeed answers at policyfeed.Path. If the feed loses track of the store, the answer ends, and the node asks again.
func (h *Hub) ServeFeed(w http.ResponseWriter, r *http.Request) {
	f, leave := h.join()
	defer leave()
	select {
	case <-r.Context().Done():
		return
	case <-f.ctx.Done():
		http.Error(w, "cannot follow the NetworkPolicies: "+context.Cause(f.ctx).Error(), http.StatusServiceUnavailable)
		return
	case <-f.filled:
	}
	user, _ := request.UserFrom(r.Context())
	node := authn.CallerOf(user).Node
	snapshot, next := f.snapshot(node)
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	for pending := encode(snapshot); ; {
		next = send(w, pending, next)
		if next == nil {
			return
		}
		select {
		case <-r.Context().Done():
			return
		case <-f.ctx.Done():
			return
		case <-next.written:
		}
		pending, next = next.readFor(node)
	}
}

// send returns next, or nil if the node must ask again. It lets go of next while a write is stalled, as the entry of
// a node that hangs would keep every later update in memory.
func send(w http.ResponseWriter, lines []byte, next *entry) *entry {
	var held atomic.Pointer[entry]
	held.Store(next)
	defer time.AfterFunc(stallTimeout, func() { held.Store(nil) }).Stop()
	if _, err := w.Write(lines); err != nil || http.NewResponseController(w).Flush() != nil {
		return nil
	}
	return held.Load()
}

// ServeRevision answers at policyfeed.RevisionPath.
func (h *Hub) ServeRevision(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), revisionTimeout)
	defer cancel()
	revision, err := h.Source.NewestRevision(ctx, policiesResource(), strings.TrimPrefix(r.URL.Path, policyfeed.RevisionPath))
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	// A node that has gone needs no answer.
	_ = json.NewEncoder(w).Encode(revision)
}

func encode(update policyfeed.Update) []byte {
	// No field of an Update can fail to be encoded.
	line, _ := json.Marshal(update)
	return append(line, '\n')
}
