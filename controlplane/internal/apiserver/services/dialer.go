// Package services lets the control plane call a Service: a webhook's, or an extension API server's.
// It needs no route to the pods, as each connection goes through the pod's node.
package services

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"k8s.io/apiserver/pkg/util/webhook"
	"k8s.io/client-go/rest"

	"berth/controlplane/internal/apiserver/nodeproxy"
)

const (
	// resolveTimeout bounds the reads from etcd, as the library gives its resolver no context.
	resolveTimeout = 5 * time.Second
	dialTimeout    = 10 * time.Second
	// callTimeout is Kubernetes' bound on any call of a webhook.
	callTimeout = 30 * time.Second
)

// Dialer chooses an endpoint for each request, and connections are kept by endpoint. So none to a pod that has gone is used again.
type Dialer struct{ Agents nodeproxy.Agents }

// Resolver is for a webhook.ClientManager. Only the clients of Wrapper can reach the hosts that it returns.
func (d Dialer) Resolver() webhook.ServiceResolver { return d }

// ResolveEndpoint implements webhook.ServiceResolver.
func (d Dialer) ResolveEndpoint(namespace, name string, port int32) (*url.URL, error) {
	ctx, cancel := context.WithTimeout(context.Background(), resolveTimeout)
	defer cancel()
	host, err := d.Agents.ResolveService(ctx, namespace, name, port)
	if err != nil {
		// The caller's own object is not the one that is missing, so the error must not keep its status code.
		return nil, fmt.Errorf("finding an endpoint in namespace %s: %s", namespace, err.Error())
	}
	return &url.URL{Scheme: "https", Host: host}, nil
}

// Dial returns the function that connects to the resolved hosts of a namespace's Services.
func (d Dialer) Dial(namespace string) func(ctx context.Context, network, host string) (net.Conn, error) {
	return func(ctx context.Context, _, host string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, dialTimeout)
		defer cancel()
		return d.Agents.DialService(ctx, namespace, host)
	}
}

// Wrapper is for a webhook.ClientManager. It drops the resolver that it wraps, which could find credentials:
// a webhook is called with none, whatever its name.
func (d Dialer) Wrapper() webhook.AuthenticationInfoResolverWrapper {
	return func(webhook.AuthenticationInfoResolver) webhook.AuthenticationInfoResolver {
		return &webhook.AuthenticationInfoResolverDelegator{
			ClientConfigForFunc: func(string) (*rest.Config, error) { return anonymous(), nil },
			ClientConfigForServiceFunc: func(_, namespace string, _ int) (*rest.Config, error) {
				config := anonymous()
				config.Dial = d.Dial(namespace)
				config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
				return config, nil
			},
		}
	}
}

func anonymous() *rest.Config {
	return &rest.Config{UserAgent: "kube-apiserver-admission", Timeout: callTimeout}
}
