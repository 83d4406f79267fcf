package httpapi

import (
	"net"
	"net/http"
	"net/http/pprof"
	"net/netip"
	"slices"
	"strings"
)

// OnlyAs refuses a request for any host but an IP address, localhost or one of the names. A web page can point
// a name of its own at this machine, and the browser would then let it read the answers.
func OnlyAs(names []string, routes http.Handler) http.Handler {
	known := []string{"localhost"}
	for _, name := range names {
		known = append(known, bareName(name))
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// No browser leaves the header out.
		host := bareName(r.Host)
		if _, err := netip.ParseAddr(host); err != nil && r.Host != "" && (host == "" || !slices.Contains(known, host)) {
			http.Error(w, "this endpoint does not answer under that host name; use its IP address, or add the name to --status-hosts", http.StatusForbidden)
			return
		}
		routes.ServeHTTP(w, r)
	})
}

func bareName(address string) string {
	address = strings.TrimSpace(address)
	if host, _, err := net.SplitHostPort(address); err == nil {
		address = host
	}
	return strings.ToLower(strings.TrimSuffix(strings.Trim(address, "[]"), "."))
}

// WithProfiles adds Go's profiles, but not the command line: it may hold a --manifest-url-header.
func WithProfiles(routes http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", routes)
	mux.HandleFunc("GET /debug/pprof/", pprof.Index)
	mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	return mux
}
