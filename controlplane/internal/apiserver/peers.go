package apiserver

import (
	"net/http"
	"strconv"

	"k8s.io/apiserver/pkg/endpoints/request"

	"berth/controlplane/internal/apiserver/authn"
	"berth/controlplane/internal/storage/etcd"
	"berth/controlplane/internal/storage/peers"
)

// withPeers does for an authorized request what it takes to be one of several servers.
func withPeers(api http.Handler, others *peers.Peers) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, _ := request.UserFrom(r.Context())
		if caller := authn.CallerOf(user); caller.Admin || caller.Node != "" {
			others.Announce(w.Header())
		}
		// Any caller may send it, as it can only make the caller's own write fail.
		if term, err := strconv.ParseInt(r.Header.Get(etcd.TermHeader), 10, 64); err == nil {
			r = r.WithContext(etcd.Term(term).Fence(r.Context()))
		}
		api.ServeHTTP(w, r)
	})
}
