// Package routing is what the agent tells the helper about Ingresses and the Services behind them.
// Like package names, it has none of Kubernetes' types. All of it is a stored format.
package routing

import (
	"net/netip"
	"slices"
	"time"

	"berth/internal/helper/journal"
	"berth/internal/helper/names"
)

// The ports on which the helper listens. The firewall leads the node's own to them, unless a program of the machine has those.
const (
	HTTPPort        = 10280
	HTTPSPort       = 10243
	HealthCheckPort = 10256
)

// Address is where the helper listens.
func Address() netip.Addr { return netip.AddrFrom4([4]byte{169, 254, 53, 80}) }

// Settings say what the helper listens for. With the zero value it does not.
type Settings struct {
	Cluster Needs `json:"cluster,omitzero"`
	Local   Needs `json:"local,omitzero"`
	// TrustedProxies are the clients whose forwarding headers are believed.
	TrustedProxies []netip.Prefix `json:"trustedProxies,omitempty"`
}

// Needs are those of a view.
type Needs struct {
	Ingress bool `json:"ingress,omitempty"`
	// HealthChecks are the Services' healthCheckNodePorts, in order.
	HealthChecks []uint16 `json:"healthChecks,omitempty"`
}

// ServesIngress reports whether any view has an Ingress.
func (s Settings) ServesIngress() bool { return s.Cluster.Ingress || s.Local.Ingress }

// HealthChecks are those of both views.
func (s Settings) HealthChecks() []uint16 {
	return slices.Concat(s.Local.HealthChecks, s.Cluster.HealthChecks)
}

// Listens reports whether the helper has anything to listen for.
func (s Settings) Listens() bool { return s.ServesIngress() || len(s.HealthChecks()) > 0 }

// JournalName is the file in the helper's folder that has a view's Lines.
func JournalName(view names.View) string { return string(view) + "routes.jsonl" }

// Journal is the agent's end of that file.
type Journal = journal.Writer[Line]

// Line has an Ingress or a Service. It replaces an earlier one of that name.
type Line struct {
	Ingress *Ingress `json:"ingress,omitempty"`
	Service *Service `json:"service,omitempty"`
}

// Ingress has the routes for the hosts that it has been granted. Without routes it is as good as deleted.
type Ingress struct {
	names.Key
	// Created decides between two routes with the same host and path.
	Created time.Time `json:"created,omitzero"`
	Routes  []Route   `json:"routes,omitempty"`
	TLS     []TLS     `json:"tls,omitempty"`
	// Refused routes answer 503, so that their paths do not fall to a route with less protection.
	Refused bool `json:"refused,omitempty"`
	// ACMEAccount is the thumbprint of the key for which challenges are answered.
	ACMEAccount string `json:"acmeAccount,omitempty"`
	Options
}

// Options come from an Ingress's annotations.
type Options struct {
	// Allow, unless it is empty, has the only clients that get in.
	Allow []netip.Prefix `json:"allow,omitempty"`
	Deny  []netip.Prefix `json:"deny,omitempty"`
	// BasicAuth is nil for a site that asks for no password.
	BasicAuth *BasicAuth `json:"basicAuth,omitempty"`
	Redirect  Redirect   `json:"redirect,omitempty"`
	// MaxBodyBytes is 0 for no limit.
	MaxBodyBytes int64 `json:"maxBodyBytes,omitempty"`
	// Protocol, if set, takes the place of the backend's own.
	Protocol Protocol `json:"protocol,omitempty"`
	// Rewrite is the path that the backend gets, with ${1} for a group of the route's Pattern.
	Rewrite string `json:"rewrite,omitempty"`
}

// BasicAuth has each user's hash, as htpasswd writes it.
type BasicAuth struct {
	Realm string            `json:"realm"`
	Users map[string]string `json:"users,omitempty"`
}

// Redirect says when a request over HTTP is sent to HTTPS.
type Redirect string

// By default, those for a host that is listed under TLS are.
const (
	RedirectWithTLS Redirect = ""
	RedirectAlways  Redirect = "always"
	RedirectNever   Redirect = "never"
)

// Protocol is what a backend speaks.
type Protocol string

// With HTTP, calls of gRPC go as H2C all the same.
const (
	HTTP  Protocol = ""
	H2C   Protocol = "h2c"
	HTTPS Protocol = "https"
)

// Match says how a route's path is compared.
type Match string

// Fallback is for a default backend, which gets what no path of its host matches.
const (
	Exact    Match = "Exact"
	Prefix   Match = "Prefix"
	Regexp   Match = "Regexp"
	Fallback Match = "Fallback"
)

// Route leads to a Service in its Ingress's namespace.
type Route struct {
	// Host may start with "*.", or be "*" for any.
	Host  string `json:"host"`
	Path  string `json:"path,omitempty"`
	Match Match  `json:"match"`
	// Pattern is that of a Regexp, and of a route whose path is rewritten.
	Pattern string `json:"pattern,omitempty"`
	// Service is "" for a backend of another kind. Port is a name or a number.
	Service string `json:"service,omitempty"`
	Port    string `json:"port,omitempty"`
}

// TLS is an entry of an Ingress's spec.tls. Without hosts it is for all of the Ingress's.
type TLS struct {
	Hosts []string `json:"hosts,omitempty"`
	// Certificate and Key are PEM, or empty while the Secret has none.
	Certificate []byte `json:"certificate,omitempty"`
	Key         []byte `json:"key,omitempty"`
}

// Service has the endpoints that get new requests from this node.
type Service struct {
	names.Key
	Ports []Port `json:"ports,omitempty"`
	// HealthCheckPort is 0 for a Service that has none. LocalEndpoints are the ready ones on this node.
	HealthCheckPort uint16 `json:"healthCheckPort,omitempty"`
	LocalEndpoints  int    `json:"localEndpoints,omitempty"`
}

// Port is one of a Service's.
type Port struct {
	Name      string           `json:"name,omitempty"`
	Number    uint16           `json:"number"`
	Protocol  Protocol         `json:"protocol,omitempty"`
	Endpoints []netip.AddrPort `json:"endpoints,omitempty"`
}

// Failure is the last of the requests to a Service's port, if no later one has succeeded.
type Failure struct {
	View    names.View `json:"view,omitempty"`
	Service names.Key  `json:"service"`
	Port    uint16     `json:"port"`
	Message string     `json:"message"`
}
