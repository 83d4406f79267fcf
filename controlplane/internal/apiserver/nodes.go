package apiserver

import (
	"crypto/x509/pkix"
	"time"

	"berth/controlplane/internal/apiserver/dialback"
	"berth/controlplane/internal/apiserver/nodeproxy"
	"berth/controlplane/internal/apiserver/registry"
	"berth/controlplane/internal/apiserver/services"
	"berth/controlplane/internal/bootstrap/join"
	"berth/controlplane/internal/bootstrap/pki"
	"berth/controlplane/internal/storage/peers"
	"berth/internal/trust"
)

// Nodes is one server's way to the agents, and through them to pods. It is made before the server, as admission needs it too.
type Nodes struct {
	agents    nodeproxy.Agents
	dialBacks *dialback.Hub
	stopping  stopSignal
}

// NewNodes calls the agents with a certificate of that lifetime.
func NewNodes(stores *registry.Registry, authority *pki.Authority, bindings join.NameBindings, others *peers.Peers, lifetime time.Duration) Nodes {
	stopping := make(stopSignal)
	clientCertificate := authority.Renewing(func() pki.Identity {
		return pki.Identity{Subject: pkix.Name{CommonName: trust.ControlPlaneUser}, Lifetime: lifetime}
	}).Certificate
	dialBacks := dialback.New(dialback.Config{
		NameBindings:      bindings,
		OtherServers:      others.Endpoints().Others,
		CA:                authority.Pool(),
		ClientCertificate: clientCertificate,
		Stopping:          stopping,
	})
	agents := nodeproxy.Agents{
		Cluster:           stores,
		Stored:            stores,
		CA:                authority.Pool(),
		CheckCertificate:  bindings.CheckServing,
		ClientCertificate: clientCertificate,
		DialNode:          dialBacks.Dial,
	}
	return Nodes{agents: agents, dialBacks: dialBacks, stopping: stopping}
}

// ServiceDialer reaches the Services of webhooks and extension API servers.
func (n Nodes) ServiceDialer() services.Dialer { return services.Dialer{Agents: n.agents} }
