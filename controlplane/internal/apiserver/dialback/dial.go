package dialback

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"time"

	"berth/internal/backoff"
	"berth/internal/trust"
)

const (
	// orderTimeout is how long one order waits for its connection.
	orderTimeout = 8 * time.Second
	// reconnectTime is what an agent takes to come back after a restart of either side.
	reconnectTime = 4 * time.Second
	// silenceTime is what it takes to notice that a NAT has dropped its connection, and to come back.
	silenceTime = 15 * time.Second
	retryPause  = 250 * time.Millisecond
	// A way that has not answered after this long gets company: the other servers, and then the agent's own port.
	askOthersAfter = time.Second
	dialPortAfter  = 3 * time.Second
	portTimeout    = 10 * time.Second
)

var (
	errNotConnected = errors.New("its agent holds no connection to the control plane")
	errNoDialBack   = errors.New("its agent was asked to dial back and has not")
)

// Dial returns a connection to the port of a node's agent. It calls the port's address only if the node does not dial back,
// as one of an earlier release does not.
func (h *Hub) Dial(ctx context.Context, node, address string) (net.Conn, error) {
	// These are read only when all attempts have ended.
	var portErr, lastErr error
	once := func(ctx context.Context) (net.Conn, error) { return h.dialAnywhere(ctx, node) }
	port := func(ctx context.Context) (conn net.Conn, _ error) {
		conn, portErr = (&net.Dialer{Timeout: portTimeout}).DialContext(ctx, "tcp", address)
		return conn, portErr //nolint:wrapcheck // explain says what was being done.
	}
	again := func(ctx context.Context) (conn net.Conn, _ error) {
		conn, lastErr = h.dialUntilBack(ctx, node)
		return conn, lastErr
	}
	conn, err := first(ctx, dialPortAfter, once, func(ctx context.Context) (net.Conn, error) { return first(ctx, 0, port, again) })
	if err != nil {
		return nil, explain(node, lastErr, portErr)
	}
	return conn, nil
}

func explain(node string, dialBackErr, portErr error) error {
	why, remedy := errNotConnected.Error(), "check that the agent runs and reaches the control plane; one of an earlier release needs its port open"
	if errors.Is(dialBackErr, errNoDialBack) {
		why, remedy = errNoDialBack.Error(), "see the agent's log, and check that the node is up and that a proxy before the control plane passes TCP through"
	}
	if unasked, found := errors.AsType[serverError](dialBackErr); found {
		why += ", as far as this server knows (" + unasked.Error() + ")"
		remedy += "; the servers must reach each other's port"
	}
	return fmt.Errorf("cannot reach node %s: %s, and its port does not answer (%w); %s", node, why, portErr, remedy)
}

// dialUntilBack waits for a node that is between two connections. No event tells when it has come to another server.
func (h *Hub) dialUntilBack(ctx context.Context, node string) (net.Conn, error) {
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, silenceTime)
	defer cancel()
	err := errNotConnected
	for backoff.Wait(ctx, retryPause) == nil {
		var conn net.Conn
		conn, err = h.dialAnywhere(ctx, node)
		if err == nil {
			return conn, nil
		}
		if !errors.Is(err, errNoDialBack) && time.Since(began) > reconnectTime {
			break
		}
	}
	return nil, err
}

func (h *Hub) dialAnywhere(ctx context.Context, node string) (net.Conn, error) {
	here := func(ctx context.Context) (net.Conn, error) { return h.dialHere(ctx, node) }
	elsewhere := func(ctx context.Context) (net.Conn, error) { return h.askOtherServers(ctx, trust.DialBackPath(node)) }
	return first(ctx, askOthersAfter, here, elsewhere)
}

// dialHere orders a connection of a node that holds its request at this server.
func (h *Hub) dialHere(ctx context.Context, node string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, orderTimeout)
	defer cancel()
	wanted, dialed := order{node: node, id: rand.Text()}, make(chan net.Conn)
	h.mu.Lock()
	held := h.held[node]
	h.orders[wanted] = pendingOrder{dialed: dialed, abandoned: ctx.Done()}
	h.mu.Unlock()
	defer h.takeOrder(wanted)
	if held == nil {
		return nil, errNotConnected
	}
	for ids := held.ids; ; {
		select {
		case ids <- wanted.id:
			ids = nil
		case conn := <-dialed:
			return conn, nil
		case <-held.ended:
			return nil, errNoDialBack
		case <-ctx.Done():
			return nil, errNoDialBack
		}
	}
}
