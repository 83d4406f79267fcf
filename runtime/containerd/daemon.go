package containerd

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"net/url"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/net/http/httpproxy"
	"golang.org/x/sys/unix"

	"berth/runtime/internal/inherited"
)

// daemonPID asks anew each time, as the daemon may have restarted with other settings. It is 0 if that fails.
func (r *Runtime) daemonPID(ctx context.Context) (pid int) {
	conn, err := (&net.Dialer{}).DialContext(ctx, "unix", r.options.Socket)
	if err != nil {
		return 0
	}
	defer func() { _ = conn.Close() }()
	socket, err := conn.(*net.UnixConn).SyscallConn()
	if err != nil {
		return 0
	}
	_ = socket.Control(func(fd uintptr) {
		if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
			pid = int(peer.Pid)
		}
	})
	return pid
}

// rlimits leaves all others to be inherited from the daemon.
func (r *Runtime) rlimits(ctx context.Context) []specs.POSIXRlimit {
	soft, hard, found := inherited.OpenFiles(r.daemonPID(ctx))
	if !found {
		return nil
	}
	return []specs.POSIXRlimit{{Type: "RLIMIT_NOFILE", Soft: soft, Hard: hard}}
}

// useProxy sends a pull through the agent's own proxy, or else through the daemon's. It is the agent that downloads,
// but the daemon's unit is where Docker and Kubernetes have taught people to name one.
func (r *Runtime) useProxy(ctx context.Context) func(*http.Client) error {
	config := httpproxy.FromEnvironment()
	if config.HTTPProxy == "" && config.HTTPSProxy == "" {
		daemon := inherited.Environment(r.daemonPID(ctx))
		config = &httpproxy.Config{
			HTTPProxy:  cmp.Or(daemon["HTTP_PROXY"], daemon["http_proxy"]),
			HTTPSProxy: cmp.Or(daemon["HTTPS_PROXY"], daemon["https_proxy"]),
			NoProxy:    cmp.Or(daemon["NO_PROXY"], daemon["no_proxy"]),
		}
	}
	proxyFor := config.ProxyFunc()
	return func(client *http.Client) error {
		if transport, plain := client.Transport.(*http.Transport); plain {
			transport.Proxy = func(request *http.Request) (*url.URL, error) { return proxyFor(request.URL) }
		}
		return nil
	}
}
