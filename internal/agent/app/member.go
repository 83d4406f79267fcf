package app

import (
	"context"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"berth/internal/agent/apiclient"
	"berth/internal/agent/certificate"
	"berth/internal/agent/dialback"
	"berth/internal/agent/kubeletapi"
	"berth/internal/agent/podaccess"
	"berth/podconfig"
	"berth/status/apisync"
)

// member holds the further parts of a node that has an API server.
type member struct {
	agent      *agent
	source     podconfig.APIOptions
	publisher  *apisync.Publisher
	kubeletAPI kubeletapi.Server
	// listener is nil if --port is 0.
	listener net.Listener
}

// newClient stores the control plane's servers only beside credentials that join has written, and that reset removes.
func (a *agent) newClient() *apiclient.Client {
	client := apiclient.New(a.Kubeconfig)
	if a.Kubeconfig == certificate.Kubeconfig(a.Root) {
		client.KeepServers(certificate.Servers(a.Root), a.log)
		client.OnNewAddress(func(host string) error { return certificate.SetServer(a.Root, host) })
	}
	return client
}

// clientCAFile is by default the cluster's CA, on a node that has joined Kubernetes.
func (a *agent) clientCAFile() string {
	if a.ClientCAFile == "" && a.Kubeconfig == certificate.Kubeconfig(a.Root) {
		return certificate.ClientCAFile(a.Root)
	}
	return a.ClientCAFile
}

func (a *agent) newMember(ctx context.Context, pods podaccess.Pods) (*member, error) {
	// Kubernetes' libraries repeat in their own log the errors that they return.
	klog.SetLogger(logr.Discard())
	m := &member{agent: a}
	if a.Port != 0 {
		host := ""
		if a.Address.IsValid() {
			host = a.Address.String()
		}
		listener, err := a.listen(ctx, net.JoinHostPort(host, strconv.Itoa(int(a.Port))), "--port")
		if err != nil {
			return nil, err
		}
		m.listener = listener
	}
	serving := &certificate.Serving{Client: a.client, Node: a.NodeName, CertFile: a.CertFile, KeyFile: a.KeyFile, Log: a.log}
	m.kubeletAPI = kubeletapi.Server{
		Pods:        pods,
		Auth:        kubeletapi.Auth{Client: a.client, Node: a.NodeName, ClientCAFile: a.clientCAFile(), BearerTokens: a.BearerTokens},
		Certificate: serving.Certificate,
		Node:        a.NodeName,
		Log:         a.log,
	}
	a.node.Status.DaemonEndpoints.KubeletEndpoint.Port = int32(a.Port)
	m.publisher = apisync.NewPublisher(apisync.Options{
		Client:            a.client,
		Store:             a.status,
		Node:              a.node,
		NodeIP:            a.address.String,
		RenewEvery:        a.RenewEvery,
		RuntimeVersion:    func(ctx context.Context) string { return runtimeVersion(ctx, pods) },
		ExtendedResources: a.setExtendedResources,
		Log:               a.log,
		Loops:             a.loops,
	})
	m.source = podconfig.APIOptions{Client: a.client, Cache: a.OfflineCache, TokenMaxAge: a.TokenMaxAge, Observer: m.publisher}
	return m, nil
}

// components are those that need no runtime. A nil member has none.
func (m *member) components(statusRoutes http.Handler) []component {
	if m == nil {
		return nil
	}
	a := m.agent
	components := []component{
		{name: "certificate rotation", run: infallible(func(ctx context.Context) { certificate.KeepRenewed(ctx, a.client, a.log) })},
		{name: "status publisher", run: infallible(m.publisher.Run)},
		{name: "volume keeper", run: infallible(a.volumes.Cluster.Run)},
		{name: "cluster network", run: infallible(func(ctx context.Context) { a.clusterNet.Run(ctx, a.manager.Reconsider) })},
	}
	if m.listener != nil {
		dialBacks := dialback.NewListener(a.client, a.NodeName, a.log)
		serve := func(listener net.Listener) func(context.Context) error {
			return func(ctx context.Context) error { return m.kubeletAPI.Serve(ctx, listener, statusRoutes) }
		}
		components = append(components,
			component{name: "kubelet API", run: serve(m.listener)},
			component{name: "kubelet API for dial-backs", run: serve(dialBacks)},
			component{name: "dial-back", run: infallible(dialBacks.Run)})
	}
	return components
}

// reportImages does nothing for a nil member.
func (m *member) reportImages(ctx context.Context) error {
	if m == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, imageCallTimeout)
	defer cancel()
	images, err := m.agent.runtime.ListImages(ctx)
	if err == nil {
		m.publisher.SetImages(images)
	}
	return err
}

// runtimeVersion gives up soon, as the Lease waits for it.
func runtimeVersion(ctx context.Context, pods podaccess.Pods) string {
	if !pods.Reachable() {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	version, err := pods.Runtime.Version(ctx)
	if err != nil {
		return ""
	}
	return pods.Runtime.Name() + "://" + version
}
