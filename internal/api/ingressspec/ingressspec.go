// Package ingressspec reads an Ingress as Berth serves it: its routes, its certificates and its annotations. It is pure.
package ingressspec

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"

	"berth/internal/helper/routing"
)

// The limits keep an Ingress's state within the size of its annotations.
const (
	maxRoutes     = 500
	maxTLSEntries = 100
	maxPathBytes  = 1024
)

// RefusedPrefix goes before each of the Refusals.
const RefusedPrefix = "the Ingress is refused, and answers 503: "

// Spec is an Ingress without its Secrets.
type Spec struct {
	Routes []routing.Route
	TLS    []TLS
	// Options lack the users of BasicAuth, which are in AuthSecret.
	routing.Options
	AuthSecret string
	// ACME means that the certificates come from an ACME server.
	ACME bool
	// Refusals say why it must not be served as it is. Warnings name what has no effect.
	Refusals, Warnings []string

	regexps bool
}

// TLS is an entry of spec.tls. Secret may be "".
type TLS struct {
	Hosts  []string
	Secret string
}

// Covers reports whether the entry is for a route's host.
func (t TLS) Covers(host string) bool { return routing.TLS{Hosts: t.Hosts}.Covers(host) }

// Of takes an Ingress that is valid.
func Of(ingress *networkingv1.Ingress) Spec {
	var s Spec
	s.readAnnotations(ingress)
	s.readRules(&ingress.Spec)
	for _, entry := range ingress.Spec.TLS {
		s.TLS = append(s.TLS, TLS{Hosts: entry.Hosts, Secret: entry.SecretName})
	}
	if s.ACME && len(s.TLS) == 0 {
		s.TLS = []TLS{{}}
	}
	for i := range s.TLS {
		if s.ACME && s.TLS[i].Secret == "" {
			s.TLS[i].Secret = ingress.Name + "-tls"
		}
	}
	if len(s.Routes) > maxRoutes || len(s.TLS) > maxTLSEntries {
		s.refuse(fmt.Sprintf("it may have %d paths and %d entries under tls; split it", maxRoutes, maxTLSEntries))
		s.Routes, s.TLS = s.Routes[:min(len(s.Routes), maxRoutes)], s.TLS[:min(len(s.TLS), maxTLSEntries)]
	}
	return s
}

func (s *Spec) refuse(why string) { s.Refusals = append(s.Refusals, why) }

func (s *Spec) readRules(spec *networkingv1.IngressSpec) {
	var hosts []string
	for _, rule := range spec.Rules {
		host := rule.Host
		if host == "" {
			host = routing.AnyHost
		}
		hosts = append(hosts, host)
		for _, path := range ptr.Deref(rule.HTTP, networkingv1.HTTPIngressRuleValue{}).Paths {
			if len(s.Routes) <= maxRoutes {
				s.Routes = append(s.Routes, s.routeOf(host, path))
			}
		}
	}
	if spec.DefaultBackend == nil {
		return
	}
	slices.Sort(hosts)
	for _, host := range slices.Compact(append([]string{routing.AnyHost}, hosts...)) {
		s.Routes = append(s.Routes, withBackend(routing.Route{Host: host, Match: routing.Fallback}, spec.DefaultBackend))
	}
}

func (s *Spec) routeOf(host string, path networkingv1.HTTPIngressPath) routing.Route {
	route := withBackend(routing.Route{Host: host, Path: path.Path, Match: routing.Prefix}, &path.Backend)
	switch {
	case len(path.Path) > maxPathBytes:
		s.refuse(fmt.Sprintf("a path may have %d bytes", maxPathBytes))
		route.Path = path.Path[:maxPathBytes]
	case *path.PathType == networkingv1.PathTypeExact:
		route.Match = routing.Exact
		if s.Rewrite != "" {
			route.Pattern = "^"
		}
	case s.regexps && path.Path != "":
		route.Match, route.Pattern = routing.Regexp, "(?is)^(?:"+path.Path+")"
		if _, err := regexp.Compile(path.Path); err != nil {
			s.refuse(fmt.Sprintf("the path %q is no regular expression of RE2, which has no lookaheads or backreferences", path.Path))
			route.Pattern = "(?i)^" + regexp.QuoteMeta(literalStart(path.Path))
		}
	case *path.PathType == networkingv1.PathTypeImplementationSpecific:
		// The load balancers of clouds write a prefix so.
		route.Path = strings.TrimSuffix(path.Path, "/*")
		if literal := literalStart(route.Path); literal != route.Path {
			s.refuse(fmt.Sprintf("the path %q looks like a pattern; add the annotation %suse-regex: \"true\", or set its pathType to Prefix", path.Path, nginxPrefix))
			route.Match, route.Pattern = routing.Regexp, "(?i)^"+regexp.QuoteMeta(literal)
		}
	}
	return route
}

// literalStart is what every path that a pattern matches begins with.
func literalStart(pattern string) string {
	end := strings.IndexAny(pattern, `()[]{}|*+?^$\`)
	if end < 0 {
		return pattern
	}
	if strings.Contains("*+?{", pattern[end:end+1]) {
		end--
	}
	start, _, _ := strings.Cut(pattern[:max(end, 0)], ".")
	return start
}

func withBackend(route routing.Route, backend *networkingv1.IngressBackend) routing.Route {
	if service := backend.Service; service != nil {
		route.Service, route.Port = service.Name, service.Port.Name
		if route.Port == "" {
			route.Port = strconv.Itoa(int(service.Port.Number))
		}
	}
	return route
}

// Findings are the Refusals and the Warnings, for the Ingress's author.
func (s Spec) Findings() (findings []string) {
	for _, refusal := range s.Refusals {
		findings = append(findings, RefusedPrefix+refusal)
	}
	return append(findings, s.Warnings...)
}

// Hosts are those of the routes, in order.
func (s Spec) Hosts() (hosts []string) {
	for _, route := range s.Routes {
		hosts = append(hosts, route.Host)
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}
