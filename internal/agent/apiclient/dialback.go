package apiclient

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"

	"k8s.io/client-go/rest"

	"berth/internal/trust"
	"berth/internal/upgrade"
)

// AwaitDialBacks holds a request on the connection that the watches use, whose pings also keep a NAT's entry alive.
// It passes on the ID of each connection that Berth's control plane wants, and returns nil when the request has ended.
func (c *Client) AwaitDialBacks(ctx context.Context, node string, wanted func(id string)) error {
	conn, err := c.connect()
	if err != nil {
		return err
	}
	stream, err := conn.rest.Get().AbsPath(trust.DialBackPath(node)).MaxRetries(0).Stream(ctx)
	if err != nil {
		return c.checked(err)
	}
	defer func() { _ = stream.Close() }()
	for lines := bufio.NewScanner(stream); lines.Scan(); {
		wanted(lines.Text())
	}
	return nil
}

// DialBack opens the connection with that ID. It has a TCP connection of its own, so a slow reader holds up nothing else.
func (c *Client) DialBack(ctx context.Context, node, id string) (net.Conn, error) {
	conn, err := c.connect()
	if err != nil {
		return nil, err
	}
	// HTTP/2 has no upgrade.
	transport := conn.failover.transport.Clone()
	transport.Protocols = new(http.Protocols)
	transport.Protocols.SetHTTP1(true)
	transport.TLSNextProto = nil
	if transport.TLSClientConfig != nil {
		transport.TLSClientConfig.NextProtos = nil
	}
	// A refusal would leave one.
	defer transport.CloseIdleConnections()
	authenticated, err := rest.HTTPWrappersForConfig(conn.config, &failover{choice: conn.failover.choice, servers: &c.servers, transport: transport})
	if err != nil {
		return nil, fmt.Errorf("setting up the credentials: %w", err)
	}
	return upgrade.Dial(ctx, authenticated, conn.rest.Get().AbsPath(trust.DialBackPath(node), id).URL().String(), trust.DialBackProtocol)
}
