package main

import (
	"context"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	"k8s.io/klog/v2"

	"berth/internal/agent/apiclient"
	"berth/internal/agent/certificate"
	"berth/internal/agent/kubeletapi"
	"berth/internal/agent/podaccess"
	"berth/podconfig"
	"berth/status"
)

// member is the wiring of a node that has an API server.
type member struct {
	source       podconfig.APIOptions
	publisher    *status.Publisher
	port         kubeletapi.Server
	reportImages func(context.Context)
	// listener is nil if the port is off.
	listener net.Listener
}

// newClient stores the control plane's servers only beside credentials that join has written, and that reset removes.
func (a *agent) newClient() *apiclient.Client {
	client := apiclient.New(a.Kubeconfig)
	if a.Kubeconfig == certificate.Kubeconfig(a.Root) {
		client.KeepServers(certificate.Servers(a.Root), a.log)
	}
	return client
}

func (a *agent) newMember(ctx context.Context, pods podaccess.Pods) (m *member, err error) {
	// Kubernetes' libraries repeat in their own log the errors that they return.
	klog.SetLogger(logr.Discard())
	client := a.client
	serving := &certificate.Serving{Client: client, Node: a.NodeName, CertFile: a.CertFile, KeyFile: a.KeyFile, Log: a.log}
	m = &member{port: kubeletapi.Server{
		Pods: pods, Guard: kubeletapi.Guard{Client: client, Node: a.NodeName, ClientCAFile: a.ClientCAFile},
		Certificate: serving.Certificate, Node: a.NodeName, Root: a.Root, Log: a.log,
	}}
	if a.Port != 0 {
		host := ""
		if a.Address.IsValid() {
			host = a.Address.String()
		}
		if m.listener, err = a.listen(ctx, net.JoinHostPort(host, strconv.Itoa(int(a.Port))), "--port"); err != nil {
			return nil, err
		}
	}
	a.node.Status.DaemonEndpoints.KubeletEndpoint.Port = int32(a.Port)
	m.publisher = status.NewPublisher(status.PublisherOptions{
		Client: client, Store: a.status, Node: a.node, NodeIP: a.findIP, RenewEvery: a.RenewEvery, Log: a.log, Loops: a.loops,
		RuntimeVersion: func(ctx context.Context) string { return runtimeVersion(ctx, pods) },
	})
	m.reportImages = func(ctx context.Context) { a.backend.followImages(ctx, pods.Connected, m.publisher.SetImages) }
	m.source = podconfig.APIOptions{Client: client, Cache: a.OfflineCache, TokenMaxAge: a.TokenMaxAge, Observer: m.publisher}
	return m, nil
}

func (m *member) run(ctx context.Context, endpoint http.Handler) error {
	group, ctx := errgroup.WithContext(ctx)
	if m.listener != nil {
		group.Go(func() error { return m.port.Serve(ctx, m.listener, endpoint) })
	}
	group.Go(func() error {
		certificate.KeepRenewed(ctx, m.source.Client, m.port.Log)
		return nil
	})
	group.Go(func() error {
		m.reportImages(ctx)
		return nil
	})
	m.publisher.Run(ctx)
	return group.Wait()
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
