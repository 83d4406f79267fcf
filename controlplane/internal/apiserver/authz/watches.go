package authz

import (
	"cmp"
	"errors"
	"net/http"

	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/filters"
	"k8s.io/apiserver/pkg/endpoints/responsewriter"
	"k8s.io/streaming/pkg/httpstream/wsstream"

	"berth/controlplane/internal/apiserver/authn"
	"berth/internal/api/policyfeed"
)

// RecheckNodeWatches authorizes a node's watch, or its feed of policies, again before each event. It could otherwise go on for an hour
// after the node lost its name, or the last pod that used a Secret.
func RecheckNodeWatches(next http.Handler, a authorizer.UnconditionalAuthorizer) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		attributes, err := filters.GetAuthorizerAttributes(r.Context())
		switch {
		case err != nil:
			http.Error(w, err.Error(), http.StatusInternalServerError)
		case attributes.GetVerb() != "watch" && attributes.GetPath() != policyfeed.Path || !isRestrictedNode(attributes.GetUser()):
			next.ServeHTTP(w, r)
		case wsstream.IsWebSocketRequest(r):
			// Its events would bypass the writer.
			http.Error(w, "a node cannot watch over a websocket", http.StatusForbidden)
		default:
			next.ServeHTTP(responsewriter.WrapForHTTP1Or2(&recheckingWriter{w, func() error {
				decision, rule, err := a.Authorize(r.Context(), attributes)
				if decision == authorizer.DecisionAllow {
					return nil
				}
				return cmp.Or(err, errors.New(rule))
			}}), r)
		}
	})
}

func isRestrictedNode(u user.Info) bool {
	caller := authn.CallerOf(u)
	return caller.Node != "" && !caller.Admin
}

type recheckingWriter struct {
	http.ResponseWriter
	recheck func() error
}

func (w *recheckingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *recheckingWriter) Write(event []byte) (int, error) {
	if err := w.recheck(); err != nil {
		return 0, err
	}
	return w.ResponseWriter.Write(event) //nolint:wrapcheck // It only passes the write on.
}
