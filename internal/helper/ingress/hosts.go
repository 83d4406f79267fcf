package ingress

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"berth/internal/helper/routing"
)

// site is an Ingress, ready for requests.
type site struct {
	*routing.Ingress
	view         *view
	routes       []*route
	certificates []*certificate
	// passwords is nil for a site that asks for none.
	passwords *passwords
}

type route struct {
	routing.Route
	site    *site
	pattern *regexp.Regexp
}

func newSite(v *view, ingress *routing.Ingress) *site {
	s := &site{Ingress: ingress, view: v, passwords: newPasswords(ingress.BasicAuth)}
	for _, entry := range ingress.TLS {
		s.certificates = append(s.certificates, newCertificate(entry))
	}
	for _, described := range ingress.Routes {
		r := &route{Route: described, site: s}
		if r.Pattern != "" {
			// The agent has checked it.
			r.pattern, _ = regexp.Compile(r.Pattern)
		}
		r.Path = r.ComparedPath()
		s.routes = append(s.routes, r)
	}
	return s
}

// isProtected reports whether some clients are kept out.
func (r *route) isProtected() bool {
	return r != nil && (r.site.Refused || r.site.passwords != nil || len(r.site.Allow)+len(r.site.Deny) > 0)
}

func (r *route) matches(path string) bool {
	switch r.Match {
	case routing.Exact:
		return path == r.Path
	case routing.Prefix:
		rest, found := strings.CutPrefix(path, r.Path)
		return found && (rest == "" || rest[0] == '/')
	case routing.Regexp:
		return r.pattern != nil && r.pattern.MatchString(path)
	}
	return true
}

// rank puts an exact path first, then the longest, and a default backend last.
func (r *route) rank() int {
	switch r.Match {
	case routing.Exact:
		return -1 << 30
	case routing.Fallback:
		return 1
	}
	return -len(r.Path)
}

// host has the routes of one name or wildcard, which all belong to one namespace.
type host struct {
	view         *view
	namespace    string
	routes       []*route
	certificates []*certificate
	acmeAccount  string
}

// hosts does not change once it is in use.
type hosts map[string]*host

// add passes over a host that another view or namespace has.
func (all hosts) add(v *view, sites []*site) {
	slices.SortFunc(sites, func(a, b *site) int {
		return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	for _, s := range sites {
		for _, r := range s.routes {
			if all[r.Host] == nil {
				all[r.Host] = &host{view: v, namespace: s.Namespace}
			}
			if h := all[r.Host]; h.view == v && h.namespace == s.Namespace {
				h.add(r)
			}
		}
	}
	for _, h := range all {
		slices.SortStableFunc(h.routes, func(a, b *route) int { return cmp.Compare(a.rank(), b.rank()) })
	}
}

func (h *host) add(r *route) {
	sameSite := len(h.routes) > 0 && h.routes[len(h.routes)-1].site == r.site
	h.routes = append(h.routes, r)
	if sameSite {
		return
	}
	h.acmeAccount = cmp.Or(h.acmeAccount, r.site.ACMEAccount)
	for _, c := range r.site.certificates {
		if c.Covers(r.Host) {
			h.certificates = append(h.certificates, c)
		}
	}
}

// chain has the hosts that a name falls under, the closest first. Unused places are nil.
type chain [3]*host

// lookup leaves out the hosts of other namespaces than the closest's, which would otherwise get its unmatched paths.
func (all hosts) lookup(name string) (found chain) {
	count := 0
	for _, key := range [...]string{name, routing.WildcardOf(name), routing.AnyHost} {
		if h := all[key]; h != nil && (count == 0 || h.view == found[0].view && h.namespace == found[0].namespace) {
			found[count] = h
			count++
		}
	}
	return found
}

// match takes the paths of the closest host only. What none of them matches goes to the closest default backend.
func (c chain) match(path string) *route {
	for i, h := range c {
		if h == nil {
			break
		}
		for _, r := range h.routes {
			if (i == 0 || r.Match == routing.Fallback) && r.matches(path) {
				return r
			}
		}
	}
	return nil
}

// route reports a path as ambiguous if a backend might read it as one that a protected route has, or as none of it.
func (c chain) route(requested string) (_ *route, ambiguous bool) {
	if !strings.ContainsAny(requested, `;\`) && !strings.Contains(requested, "//") && !strings.Contains(requested, "/.") {
		return c.match(requested), false
	}
	chosen := c.match(cleaned(requested))
	for _, reading := range []string{requested, cleaned(withoutParameters(requested))} {
		if other := c.match(reading); other != chosen && other.isProtected() {
			return nil, true
		}
	}
	return chosen, false
}

// cleaned has no empty or dot segments, and keeps a last slash.
func cleaned(requested string) string {
	clean := path.Clean(requested)
	if clean != "/" && strings.HasSuffix(requested, "/") {
		return clean + "/"
	}
	return clean
}

// withoutParameters is a path as Java's servers read it, and with backslashes as some others do.
func withoutParameters(requested string) string {
	segments := strings.Split(strings.ReplaceAll(requested, `\`, "/"), "/")
	for i, segment := range segments {
		segments[i], _, _ = strings.Cut(segment, ";")
	}
	return strings.Join(segments, "/")
}

// hasTLS reports whether an Ingress lists a name under spec.tls.
func (c chain) hasTLS(name string) bool {
	return slices.ContainsFunc(c[0].certificates, func(entry *certificate) bool { return entry.Covers(name) })
}
