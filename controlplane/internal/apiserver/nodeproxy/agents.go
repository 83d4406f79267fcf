// Package nodeproxy passes logs, exec, attach, port-forward and the proxies of nodes, pods and Services on to the agent's port.
package nodeproxy

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"

	"berth/controlplane/internal/apiserver/lookup"
	"berth/internal/api/podspec"
	"berth/internal/trust"
)

const (
	defaultPort = 10250
	dialTimeout = 10 * time.Second
)

// Cluster finds pods, nodes and Services.
type Cluster interface {
	Pod(ctx context.Context, namespace, name string) (*v1.Pod, error)
	Node(ctx context.Context, name string) (*v1.Node, error)
	Service(ctx context.Context, namespace, name string) (*v1.Service, error)
	EndpointSlicesOf(ctx context.Context, namespace, service string) ([]discoveryv1.EndpointSlice, error)
}

// Agents reaches the agents.
type Agents struct {
	Cluster           Cluster
	Stored            lookup.Reader
	CA                *x509.CertPool
	ClientCertificate func() (*tls.Certificate, error)
	// CheckCertificate can refuse an agent's certificate that the CA has signed for that node.
	CheckCertificate func(ctx context.Context, node string, certificate *x509.Certificate) error
	// DialNode returns a connection to the port of a node's agent, which has that address.
	DialNode func(ctx context.Context, node, address string) (net.Conn, error)
}

// Subresources returns those of the core group, by their path.
func (a Agents) Subresources() map[string]rest.Storage {
	return map[string]rest.Storage{
		"pods/log": logs{a}, "pods/exec": exec{stream{a}}, "pods/attach": attach{stream{a}}, "pods/portforward": portForward{stream{a}},
		"nodes/proxy": nodeProxy{httpProxy{a}}, "pods/proxy": podProxy{httpProxy{a}}, "services/proxy": serviceProxy{httpProxy{a}},
	}
}

// target is a URL on an agent's port, with the transport that knows that agent.
type target struct {
	url       *url.URL
	transport *http.Transport
}

func (a Agents) pod(ctx context.Context, name string) (*v1.Pod, error) {
	return a.Cluster.Pod(ctx, request.NamespaceValue(ctx), name)
}

// onNodeOf returns the target /ROUTE/NAMESPACE/POD[/CONTAINER].
func (a Agents) onNodeOf(ctx context.Context, pod *v1.Pod, route string, query url.Values, container ...string) (target, error) {
	if pod.Spec.NodeName == "" {
		return target{}, apierrors.NewBadRequest(fmt.Sprintf("pod %s does not have a host assigned", pod.Name))
	}
	path := strings.Join(append([]string{"", route, pod.Namespace, pod.Name}, container...), "/")
	return a.on(ctx, pod.Spec.NodeName, path, query.Encode())
}

func (a Agents) on(ctx context.Context, name, path, query string) (target, error) {
	node, err := a.Cluster.Node(ctx, name)
	if err != nil {
		return target{}, err
	}
	return a.onNode(ctx, node, path, query)
}

func (a Agents) onNode(ctx context.Context, node *v1.Node, path, query string) (target, error) {
	name := node.Name
	internal := slices.IndexFunc(node.Status.Addresses, func(address v1.NodeAddress) bool { return address.Type == v1.NodeInternalIP })
	if internal < 0 {
		return target{}, apierrors.NewServiceUnavailable(fmt.Sprintf("node %s has reported no InternalIP; check that its agent runs", name))
	}
	port := int(node.Status.DaemonEndpoints.KubeletEndpoint.Port)
	if port == 0 {
		port = defaultPort
	}
	host := net.JoinHostPort(node.Status.Addresses[internal].Address, strconv.Itoa(port))
	// A connection serves one request, so that each is checked against the node's name and name binding as they are now.
	return target{&url.URL{Scheme: "https", Host: host, Path: path, RawQuery: query}, &http.Transport{
		DialContext:         a.dialerFor(ctx, name),
		TLSHandshakeTimeout: dialTimeout,
		DisableKeepAlives:   true,
		TLSClientConfig: &tls.Config{
			RootCAs:              a.CA,
			ServerName:           trust.ServerName(name),
			MinVersion:           tls.VersionTLS12,
			GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return a.ClientCertificate() },
			VerifyConnection:     func(state tls.ConnectionState) error { return a.CheckCertificate(ctx, name, state.PeerCertificates[0]) },
		},
	}}, nil
}

// chooseContainer checks a container's name, or supplies that of the only one.
func chooseContainer(pod *v1.Pod, name string) (string, error) {
	if name == "" && len(pod.Spec.Containers) == 1 {
		return pod.Spec.Containers[0].Name, nil
	}
	if name == "" {
		var names []string
		for container := range podspec.Containers(&pod.Spec) {
			names = append(names, container.Name)
		}
		return "", apierrors.NewBadRequest(fmt.Sprintf("a container name must be specified for pod %s, choose one of: %v", pod.Name, names))
	}
	if podspec.Container(&pod.Spec, name) == nil {
		return "", apierrors.NewBadRequest(fmt.Sprintf("container %s is not valid for pod %s", name, pod.Name))
	}
	return name, nil
}
