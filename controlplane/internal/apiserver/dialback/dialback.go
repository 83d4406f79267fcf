// Package dialback reaches an agent's port through a connection that the node opens. Package trust has the protocol.
//
// An idle node costs one held request. A caller, the node's held request and its new connection may each be at another server,
// so a server that lacks one of them asks the others, and the one that has it relays the bytes.
package dialback

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"sync"

	"berth/controlplane/internal/bootstrap/join"
	"berth/internal/trust"
)

// NameBindings is join.NameBindings.
type NameBindings interface {
	Holds(ctx context.Context, node, key string) (bool, error)
}

// Config is what a Hub needs.
type Config struct {
	NameBindings NameBindings
	// OtherServers lists the HOST:PORT of each that runs.
	OtherServers func(context.Context) ([]string, error)
	// CA and ClientCertificate are for the calls to those.
	CA                *x509.CertPool
	ClientCertificate func() (*tls.Certificate, error)
	// Stopping ends all that is open.
	Stopping <-chan struct{}
}

// Hub is one server's part.
type Hub struct {
	config    Config
	toServers *http.Transport

	mu sync.Mutex
	// held has each node's newest request for orders.
	held   map[string]*heldRequest
	orders map[order]pendingOrder
	open   map[*nodeRequest]struct{}
}

// order asks a node for one connection.
type order struct{ node, id string }

type pendingOrder struct {
	dialed    chan<- net.Conn
	abandoned <-chan struct{}
}

type heldRequest struct {
	ids   chan string
	ended <-chan struct{}
	end   context.CancelFunc
}

// nodeRequest is a held request or an open connection, which ends when its node loses its name.
type nodeRequest struct {
	caller join.Caller
	end    context.CancelFunc
}

// New returns a Hub without nodes.
func New(config Config) *Hub {
	return &Hub{
		config:    config,
		toServers: serverTransport(config),
		held:      map[string]*heldRequest{},
		orders:    map[order]pendingOrder{},
		open:      map[*nodeRequest]struct{}{},
	}
}

// Handler serves all below trust.DialBackPrefix, to callers that have been authorized.
func (h *Hub) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+trust.DialBackPath("{node}"), h.whileBound(h.serveOrders))
	mux.HandleFunc("POST "+trust.DialBackPath("{node}"), h.whileBound(h.serveOtherServer))
	mux.HandleFunc("POST "+trust.DialBackPath("{node}")+"/{id}", h.whileBound(h.serveDialBack))
	return mux
}
