package nodeproxy

import (
	"context"
	"net"
	"time"
)

// explainWithin is how long before a caller's deadline a dial gives up, so that the caller hears why.
const explainWithin = 500 * time.Millisecond

// dialerFor takes the deadline from the caller's context, as an http.Transport keeps it from its dialer.
func (a Agents) dialerFor(caller context.Context, node string) func(ctx context.Context, network, address string) (net.Conn, error) {
	return func(ctx context.Context, _, address string) (net.Conn, error) {
		if deadline, limited := caller.Deadline(); limited {
			var cancel context.CancelFunc
			ctx, cancel = context.WithDeadline(ctx, deadline.Add(-explainWithin))
			defer cancel()
		}
		return a.DialNode(ctx, node, address)
	}
}
