package dialback

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"k8s.io/apiserver/pkg/endpoints/request"

	"berth/controlplane/internal/apiserver/authn"
	"berth/controlplane/internal/bootstrap/join"
)

// whileBound ends a node's request when that loses its name. Package sessions does the same for an agent with an administrator's credential.
func (h *Hub) whileBound(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		user, _ := request.UserFrom(r.Context())
		caller := authn.CallerOf(user)
		if caller.Key == "" {
			next(w, r)
			return
		}
		ctx, end := context.WithCancel(r.Context())
		defer end()
		defer h.track(&nodeRequest{caller: caller, end: end})()
		// The name may have gone since the request was authorized.
		switch holds, err := h.config.NameBindings.Holds(ctx, caller.Node, caller.Key); {
		case err != nil:
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		case !holds:
			http.Error(w, fmt.Sprintf("this key no longer holds the name %q", caller.Node), http.StatusForbidden)
		default:
			next(w, r.WithContext(ctx))
		}
	}
}

func (h *Hub) track(opened *nodeRequest) (forget func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.open[opened] = struct{}{}
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.open, opened)
	}
}

func (h *Hub) openRequests() []*nodeRequest {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Keys(h.open))
}

// BindingChanged ends all that a deleted node, or a key that has lost the name, has open.
func (h *Hub) BindingChanged(binding join.NameBinding) {
	for _, open := range h.openRequests() {
		if open.caller.Node == binding.Node && (binding.NodeDeleted || open.caller.Key != binding.Key) {
			open.end()
		}
	}
}

// Recheck makes up for changes that BindingChanged has missed.
func (h *Hub) Recheck(ctx context.Context) error {
	for _, open := range h.openRequests() {
		holds, err := h.config.NameBindings.Holds(ctx, open.caller.Node, open.caller.Key)
		if err != nil {
			return err
		}
		if !holds {
			open.end()
		}
	}
	return nil
}
