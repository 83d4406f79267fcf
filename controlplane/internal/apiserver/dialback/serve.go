package dialback

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/endpoints/request"

	"berth/internal/trust"
	"berth/internal/upgrade"
)

// holdFor is up to doubled. As with a watch, the node then shows its present certificate, and lets go of an old connection.
const holdFor = 30 * time.Minute

// serveOrders writes the ID of each connection that is wanted of a node.
func (h *Hub) serveOrders(w http.ResponseWriter, r *http.Request) {
	ctx, end := context.WithTimeout(r.Context(), wait.Jitter(holdFor, 1))
	defer end()
	held := &heldRequest{ids: make(chan string), ended: ctx.Done(), end: end}
	defer h.hold(r.PathValue("node"), held)()
	w.Header().Set("Content-Type", "text/plain")
	for http.NewResponseController(w).Flush() == nil {
		select {
		case <-ctx.Done():
			return
		case <-h.config.Stopping:
			return
		case id := <-held.ids:
			// The flush fails too.
			_, _ = io.WriteString(w, id+"\n")
		}
	}
}

// hold ends the node's earlier request, whose connection a NAT may have dropped without a word.
func (h *Hub) hold(node string, held *heldRequest) (release func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if earlier := h.held[node]; earlier != nil {
		earlier.end()
	}
	h.held[node] = held
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.held[node] == held {
			delete(h.held, node)
		}
	}
}

// serveDialBack takes a connection that a node has opened. Behind a load balancer, the order may have been another server's.
func (h *Hub) serveDialBack(w http.ResponseWriter, r *http.Request) {
	pending, found := h.takeOrder(order{node: r.PathValue("node"), id: r.PathValue("id")})
	if !found {
		h.passOn(w, r)
		return
	}
	conn, err := upgrade.Accept(w, r, trust.DialBackProtocol)
	if err != nil {
		return
	}
	defer func() { _ = conn.Close() }()
	ctx, closed := context.WithCancel(r.Context())
	defer closed()
	select {
	case pending.dialed <- lentConn{Conn: conn, closed: closed}:
		h.awaitEnd(ctx)
	case <-pending.abandoned:
	}
}

func (h *Hub) takeOrder(o order) (pending pendingOrder, found bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	pending, found = h.orders[o]
	delete(h.orders, o)
	return pending, found
}

func (h *Hub) passOn(w http.ResponseWriter, r *http.Request) {
	if caller, _ := request.UserFrom(r.Context()); caller.GetName() == trust.ControlPlaneUser {
		http.Error(w, "this server does not wait for that connection", http.StatusNotFound)
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), orderTimeout)
	defer cancel()
	conn, err := h.askOtherServers(ctx, r.URL.EscapedPath())
	if err != nil {
		http.Error(w, "no server waits for that connection", http.StatusNotFound)
		return
	}
	h.relay(w, r, conn)
}

// serveOtherServer gives it a connection to a node that holds its request here.
func (h *Hub) serveOtherServer(w http.ResponseWriter, r *http.Request) {
	conn, err := h.dialHere(r.Context(), r.PathValue("node"))
	switch {
	case errors.Is(err, errNotConnected):
		http.Error(w, err.Error(), http.StatusNotFound)
	case err != nil:
		http.Error(w, err.Error(), http.StatusGatewayTimeout)
	default:
		h.relay(w, r, conn)
	}
}

// relay carries bytes between a request's connection and another, until either ends.
func (h *Hub) relay(w http.ResponseWriter, r *http.Request, other net.Conn) {
	defer func() { _ = other.Close() }()
	conn, err := upgrade.Accept(w, r, trust.DialBackProtocol)
	if err != nil {
		return
	}
	defer func() { _ = conn.Close() }()
	ctx, end := context.WithCancel(r.Context())
	defer end()
	carry := func(to, from net.Conn) {
		// A write fails when its receiver has closed, whose last words the other direction may still have to deliver.
		if _, err := io.Copy(to, from); err != nil {
			_, _ = io.Copy(io.Discard, from)
		}
		end()
	}
	go carry(conn, other)
	go carry(other, conn)
	h.awaitEnd(ctx)
}

func (h *Hub) awaitEnd(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-h.config.Stopping:
	}
}

// lentConn tells the handler that owns a connection when its user is done.
type lentConn struct {
	net.Conn
	closed func()
}

func (c lentConn) Close() error {
	defer c.closed()
	return c.Conn.Close() //nolint:wrapcheck // It only passes the call on.
}
