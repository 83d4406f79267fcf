package apiclient

import (
	"context"
	"net"
)

// route is the time with one server. Its end closes the connections, as a server without etcd keeps its watches open and silent.
type route struct {
	host  string
	ended context.Context
	end   context.CancelFunc
}

type routeOfCall struct{}

func newRoute(host string) *route {
	ended, end := context.WithCancel(context.Background())
	return &route{host, ended, end}
}

// dialForRoute makes connections that last no longer than the route of their call, if it has one.
func dialForRoute(dialer *net.Dialer) func(ctx context.Context, network, address string) (net.Conn, error) {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		via, routed := ctx.Value(routeOfCall{}).(*route)
		if !routed {
			return dialer.DialContext(ctx, network, address)
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(via.ended, cancel)()
		conn, err := dialer.DialContext(ctx, network, address)
		if err != nil {
			return nil, err //nolint:wrapcheck // The transport tells a timeout by the error's type.
		}
		return routedConn{conn, context.AfterFunc(via.ended, func() { _ = conn.Close() })}, nil
	}
}

type routedConn struct {
	net.Conn
	leaveRoute func() bool
}

func (c routedConn) Close() error {
	c.leaveRoute()
	return c.Conn.Close() //nolint:wrapcheck // It only passes the call on.
}
