package routing

import (
	"slices"
	"strconv"
	"strings"
)

// AnyHost stands for a rule without a host, and for a default backend.
const AnyHost = "*"

// WildcardOf is the wildcard that covers a host, or "". As in Kubernetes, it stands for one label.
func WildcardOf(host string) string {
	first, rest, found := strings.Cut(host, ".")
	if !found || first == "" || first == "*" {
		return ""
	}
	return "*." + rest
}

// Covers reports whether the entry is for a route's host.
func (t TLS) Covers(host string) bool {
	return len(t.Hosts) == 0 || host == AnyHost || slices.Contains(t.Hosts, host) || slices.Contains(t.Hosts, WildcardOf(host))
}

// ComparedPath has no last slash where that makes no difference.
func (r Route) ComparedPath() string {
	if r.Match == Prefix {
		return strings.TrimSuffix(r.Path, "/")
	}
	return r.Path
}

// IsDeleted reports whether the line only removes the Service.
func (s *Service) IsDeleted() bool { return len(s.Ports) == 0 && s.HealthCheckPort == 0 }

// IsNamedBy reports whether a Route's Port means this one.
func (p Port) IsNamedBy(nameOrNumber string) bool {
	return nameOrNumber == p.Name || nameOrNumber == strconv.Itoa(int(p.Number))
}
