package ingress

import (
	"fmt"
	"io"
	"net/http"
	"strings"

	"berth/internal/helper/routing"
)

const challengePath = "/.well-known/acme-challenge/"

// nameOf is a Host header or an SNI as routes have it.
func nameOf(host string) string {
	name, _, _ := strings.Cut(host, ":")
	return strings.ToLower(strings.TrimSuffix(name, "."))
}

func (s *Server) serveSite(w http.ResponseWriter, request *http.Request) {
	from := clientOf(request, *s.trustedProxies.Load())
	if !s.requests.Take(from.peer) {
		http.Error(w, "This address has too many requests under way.", http.StatusTooManyRequests)
		return
	}
	defer s.requests.Release(from.peer)
	if request.Method == http.MethodConnect || request.URL.Opaque != "" || !strings.HasPrefix(request.URL.Path, "/") || strings.Contains(request.URL.RawQuery, " ") {
		http.Error(w, "The request must be for a path.", http.StatusBadRequest)
		return
	}
	name := nameOf(request.Host)
	found := s.source.current().lookup(name)
	if found[0] != nil && answerChallenge(w, request, found[0].acmeAccount) {
		return
	}
	r, ambiguous := found.route(request.URL.Path)
	switch {
	case ambiguous:
		http.Error(w, "The path can be read in more than one way.", http.StatusBadRequest)
	case r == nil:
		http.Error(w, "No Ingress has this host and path.", http.StatusNotFound)
	case r.site.Refused:
		http.Error(w, "The Ingress is refused. Its status says why.", http.StatusServiceUnavailable)
	case anyContains(r.site.Deny, from.address), len(r.site.Allow) > 0 && !anyContains(r.site.Allow, from.address):
		http.Error(w, "This address is not let in.", http.StatusForbidden)
	case !from.secure && (r.site.Redirect == routing.RedirectAlways || r.site.Redirect == routing.RedirectWithTLS && found.hasTLS(name)):
		w.Header().Set("Location", "https://"+name+request.URL.RequestURI())
		w.WriteHeader(http.StatusPermanentRedirect)
	case r.site.passwords != nil && !r.site.passwords.admit(request, s.hashing):
		w.Header().Set("WWW-Authenticate", fmt.Sprintf("Basic realm=%q", r.site.BasicAuth.Realm))
		http.Error(w, "A user name and a password are needed.", http.StatusUnauthorized)
	case r.site.MaxBodyBytes > 0 && request.ContentLength > r.site.MaxBodyBytes:
		refuseBody(w)
	default:
		s.forward(w, request, r, from)
	}
}

func refuseBody(w http.ResponseWriter) {
	http.Error(w, "The body is larger than the Ingress allows.", http.StatusRequestEntityTooLarge)
}

// answerChallenge needs no word from the issuer: the answer to HTTP-01 follows from the token and the account, and helps no other account.
func answerChallenge(w http.ResponseWriter, request *http.Request, account string) (answered bool) {
	const base64URL = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
	token, isChallenge := strings.CutPrefix(request.URL.Path, challengePath)
	if account == "" || !isChallenge || token == "" || strings.Trim(token, base64URL) != "" {
		return false
	}
	w.Header().Set("Content-Type", "text/plain")
	// The authority asks again if it has not heard.
	_, _ = io.WriteString(w, token+"."+account)
	return true
}
