package nodeproxy

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/proxy"

	"berth/internal/trust"
)

const (
	// tunnelTimeout leaves the agent the time to say that a pod does not answer.
	tunnelTimeout = 30 * time.Second
	// maxAnswerBytes bounds what is read of an agent's own answer.
	maxAnswerBytes = 16 << 10
)

var errNoTunnels = errors.New("its agent cannot carry connections to pods; upgrade berth-agent on that node")

// tunnel leads through a pod's agent to one of the pod's addresses, to which this server may have no route.
type tunnel struct {
	agent target
	node  string
}

func (a Agents) tunnelTo(ctx context.Context, pod *v1.Pod, address netip.AddrPort) (tunnel, error) {
	query := url.Values{trust.TunnelAddress: {address.String()}}
	agent, err := a.onNodeOf(ctx, pod, strings.TrimPrefix(trust.TunnelPath, "/"), query)
	return tunnel{agent: agent, node: pod.Spec.NodeName}, err
}

// DialContext opens a connection to the tunnel's address, whichever one it is asked for.
func (t tunnel) DialContext(ctx context.Context, _, _ string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, tunnelTimeout)
	defer cancel()
	conn, err := proxy.DialURL(ctx, t.agent.url, t.agent.transport)
	if err != nil {
		return nil, fmt.Errorf("calling the agent of node %s: %w", t.node, err)
	}
	keep := context.AfterFunc(ctx, func() { _ = conn.Close() })
	upgraded, err := t.upgrade(conn)
	if !keep() {
		err = fmt.Errorf("waiting for the agent: %w", ctx.Err())
	}
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("going through node %s: %w", t.node, err)
	}
	return upgraded, nil
}

func (t tunnel) upgrade(conn net.Conn) (net.Conn, error) {
	request := &http.Request{Method: http.MethodPost, URL: t.agent.url, Header: http.Header{"Connection": {"Upgrade"}, "Upgrade": {trust.TunnelProtocol}}}
	if err := request.Write(conn); err != nil {
		return nil, fmt.Errorf("asking the agent: %w", err)
	}
	answer := bufio.NewReader(io.LimitReader(conn, maxAnswerBytes))
	// The body ends with the connection, which the caller closes.
	response, err := http.ReadResponse(answer, request)
	if err != nil {
		return nil, fmt.Errorf("reading the agent's answer: %w", err)
	}
	code, offered := response.StatusCode, response.Header.Get("Upgrade") == trust.TunnelProtocol
	switch {
	case offered && code == http.StatusSwitchingProtocols:
		early := io.LimitReader(answer, int64(answer.Buffered()))
		return tunnelConn{Conn: conn, from: io.MultiReader(early, conn)}, nil
	case !offered && (code == http.StatusNotFound || code == http.StatusMethodNotAllowed):
		return nil, errNoTunnels
	}
	// The status alone will do if the reason is cut off.
	reason, _ := io.ReadAll(response.Body)
	return nil, fmt.Errorf("the agent answers %s: %s", response.Status, strings.TrimSpace(string(reason)))
}

// tunnelConn first gives what was read along with the agent's answer.
type tunnelConn struct {
	net.Conn
	from io.Reader
}

func (c tunnelConn) Read(buffer []byte) (int, error) {
	return c.from.Read(buffer) //nolint:wrapcheck // io.EOF must pass unchanged.
}
