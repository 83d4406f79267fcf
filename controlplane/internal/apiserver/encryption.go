package apiserver

import (
	"log/slog"
	"net/http"

	"k8s.io/apiserver/pkg/endpoints/request"

	"berth/controlplane/internal/apiserver/authn"
	"berth/controlplane/internal/storage/peers"
	"berth/internal/trust"
)

// withEncryptionRequired shows an agent that knows nothing of WireGuard no Node but its own, while the cluster encrypts.
// It then has no route to another node's pods, and lets none in. Two such agents would otherwise go on in clear.
func withEncryptionRequired(api http.Handler, servers *peers.Peers, log *slog.Logger) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		info, _ := request.RequestInfoFrom(r.Context())
		followsNodes := info.APIGroup == "" && info.Resource == "nodes" && info.Name == "" && r.Method == http.MethodGet
		node, isNode := authn.NodeFrom(r.Context())
		if !followsNodes || !isNode || r.Header.Get(trust.WireGuardHeader) != "" {
			api.ServeHTTP(w, r)
			return
		}
		encrypts, err := servers.WireGuard(r.Context())
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		if encrypts {
			if info.Verb == "list" {
				log.Warn("a node is cut off from the others, as its agent is too old for --wireguard; upgrade it", "node", node)
			}
			r = r.Clone(r.Context())
			query := r.URL.Query()
			query.Set("fieldSelector", "metadata.name="+node)
			r.URL.RawQuery = query.Encode()
		}
		api.ServeHTTP(w, r)
	})
}
