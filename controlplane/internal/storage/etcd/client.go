package etcd

import (
	"context"
	"fmt"
	"strings"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"
	"go.etcd.io/etcd/server/v3/proxy/grpcproxy/adapter"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"berth/internal/mailbox"
)

const connectTimeout = 15 * time.Second

// Endpoints say how to reach an etcd cluster.
type Endpoints struct {
	URLs                      []string
	CAFile, CertFile, KeyFile string
	// embedded is nil for an external cluster.
	embedded *inProcess
}

// Client is the one connection through which the server reads and writes.
type Client struct {
	*kubernetes.Client
	history  *History
	space    *space
	embedded *inProcess
	// Embedded means that only this process can write to the store, or restore it.
	Embedded bool
}

// Connect returns once the cluster has answered and its revision is beyond all in the history.
func Connect(ctx context.Context, endpoints Endpoints, history *History) (*Client, error) {
	space := &space{due: mailbox.NewSignal()}
	config := clientv3.Config{
		Endpoints: endpoints.URLs,
		Logger:    zap.NewNop(),
		// etcd hangs up on clients that ping more often than every 5 seconds.
		DialKeepAliveTime:    10 * time.Second,
		DialKeepAliveTimeout: 5 * time.Second,
		DialOptions: []grpc.DialOption{
			grpc.WithChainUnaryInterceptor(history.intercept, space.intercept), grpc.WithNoProxy(),
			// By default gRPC would come to wait two minutes between attempts.
			grpc.WithConnectParams(grpc.ConnectParams{
				Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
				MinConnectTimeout: connectTimeout,
			}),
		},
	}
	if endpoints.embedded != nil {
		config.DialOptions = append(config.DialOptions, grpc.WithChainUnaryInterceptor(endpoints.embedded.intercept))
	} else {
		config.DialOptions = append(config.DialOptions, grpc.WithChainUnaryInterceptor(requireLeader))
	}
	if strings.HasPrefix(endpoints.URLs[0], "https:") {
		var err error
		files := transport.TLSInfo{TrustedCAFile: endpoints.CAFile, CertFile: endpoints.CertFile, KeyFile: endpoints.KeyFile}
		config.TLS, err = files.ClientConfig()
		if err != nil {
			return nil, fmt.Errorf("%w; check --etcd-cafile, --etcd-certfile and --etcd-keyfile", err)
		}
	}
	connection, err := kubernetes.New(config)
	if err != nil {
		return nil, fmt.Errorf("connecting to etcd: %w", err)
	}
	if endpoints.embedded != nil {
		connection.Watcher = clientv3.NewWatchFromWatchClient(adapter.WatchServerToWatchClient(endpoints.embedded), connection.Client)
	}
	connection.Kubernetes = guardedWriter{Interface: connection.Kubernetes, kv: connection.KV}
	client := &Client{Client: connection, history: history, space: space, embedded: endpoints.embedded, Embedded: endpoints.embedded != nil}
	if err := client.catchUp(Repeatable(ctx)); err != nil {
		// The first error is the one that matters.
		_ = client.Close()
		return nil, err
	}
	return client, nil
}

// Revision returns the store's current revision.
func (c *Client) Revision(ctx context.Context) (int64, error) {
	response, err := c.KV.Get(ctx, paddingKey, clientv3.WithCountOnly())
	if err != nil {
		return 0, fmt.Errorf("reading etcd's revision: %w", err)
	}
	return response.Header.Revision, nil
}
