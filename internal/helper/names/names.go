// Package names is what the agent tells the helper about the cluster's names. It has none of Kubernetes' types,
// which would multiply the helper's memory.
package names

import (
	"net/netip"

	"berth/internal/helper/journal"
)

// View says whose names a server answers.
type View string

const (
	// Cluster has the Services of the API server.
	Cluster View = ""
	// Local has those of the node's own manifests, and behind them the cluster's.
	Local View = "local-"
)

// Views are in the order in which a helper hands their sockets over.
func Views() []View { return []View{Cluster, Local} }

// JournalName is the file in the helper's folder that has a Service on each line. A later line replaces an earlier one.
func (v View) JournalName() string { return string(v) + "services.jsonl" }

// Journal is the agent's end of that file.
type Journal = journal.Writer[Service]

// Settings say how the helper answers DNS. With the zero value it does not. They are a stored format.
type Settings struct {
	Address netip.AddrPort `json:"address,omitzero"`
	Domain  string         `json:"domain,omitempty"`
	// Clients are the only senders that get an answer.
	Clients []netip.Prefix `json:"clients,omitempty"`
	// Private are the ranges about which no outside server is asked.
	Private []netip.Prefix `json:"private,omitempty"`
	// ResolvConf names the servers for all other names. Upstreams are those that it last had, for a file that has none or that only root may read.
	ResolvConf string           `json:"resolvConf,omitempty"`
	Upstreams  []netip.AddrPort `json:"upstreams,omitempty"`
}

// Key names a Service.
type Key struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// Service is the part of one that DNS shows. It is a line of the journal.
type Service struct {
	Key
	// Deleted marks a line that only removes the Service.
	Deleted      bool         `json:"deleted,omitempty"`
	ExternalName string       `json:"externalName,omitempty"`
	Headless     bool         `json:"headless,omitempty"`
	ClusterIPs   []netip.Addr `json:"clusterIPs,omitempty"`
	Ports        []Port       `json:"ports,omitempty"`
	Slices       []Slice      `json:"slices,omitempty"`
}

// Port is one of a Service or of a Slice.
type Port struct {
	Name     string `json:"name,omitempty"`
	Protocol string `json:"protocol"`
	Number   uint16 `json:"number"`
}

// Slice has ready endpoints with the same ports.
type Slice struct {
	Ports     []Port     `json:"ports,omitempty"`
	Endpoints []Endpoint `json:"endpoints"`
}

// Endpoint is a pod behind a Service.
type Endpoint struct {
	Address  netip.Addr `json:"address"`
	Hostname string     `json:"hostname,omitempty"`
}
