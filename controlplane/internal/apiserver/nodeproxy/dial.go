package nodeproxy

import (
	"context"
	"net"
	"time"
)

// explainWithin is how long before a caller's deadline a dial gives up, so that the caller hears why.
const explainWithin = 500 * time.Millisecond

// DialService opens a TCP connection to a ready pod of a Service, through that pod's node. The port is a name or a number.
func (a Agents) DialService(ctx context.Context, namespace, name, port string) (net.Conn, error) {
	to, err := chooseBackend(ctx, a.Cluster, namespace, name, port)
	if err != nil {
		return nil, err
	}
	through, err := a.tunnelTo(ctx, to.pod, to.address)
	if err != nil {
		return nil, err
	}
	return through.DialContext(ctx, "tcp", to.address.String())
}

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
