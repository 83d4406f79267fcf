// Package controlplanetest runs the real control plane inside a test's process: the API on loopback, the embedded etcd
// in a temporary folder and, if asked, the controllers. It needs no privileges and no built program.
package controlplanetest

import (
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"path/filepath"
	"sync"
	"testing"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"berth/controlplane"
	"berth/controlplane/internal/storage/datadir"
	"berth/internal/api/cluster"
	"berth/internal/controller/ingresses/acme"
)

// Options are what a test can add to a server.
type Options struct {
	// Controllers runs the scheduler and the controllers. Without them, every object stays as the test has written it.
	Controllers bool
	// AdmissionPlugins join the admission chain.
	AdmissionPlugins []admission.Interface
	// Configure, if set, changes the settings.
	Configure func(*controlplane.Config)
}

// Server is a running control plane.
type Server struct {
	// Config has an administrator's certificate, and no rate limit.
	Config  *rest.Config
	DataDir string
}

// Start returns a server that answers, and stops it at the end of the test.
func Start(t testing.TB, options Options) *Server {
	t.Helper()
	server := &Server{DataDir: filepath.Join(t.TempDir(), "data")}
	serving := make(chan struct{})
	config := controlplane.Config{
		Catalog:          cluster.NewCatalog(),
		AdmissionPlugins: options.AdmissionPlugins,
		Controllers:      options.Controllers,
		OnServing:        sync.OnceFunc(func() { close(serving) }),
		Log:              slog.New(slog.NewTextHandler(t.Output(), nil)),

		DataDir:             server.DataDir,
		Listen:              "127.0.0.1:0",
		EtcdQuota:           1 << 30,
		CertificateLifetime: time.Hour,
		AdminLifetime:       time.Hour,
		CompactionInterval:  time.Hour,
		EventTTL:            time.Hour,
		ServiceRange:        netip.MustParsePrefix("10.96.0.0/16"),
		NodePorts:           utilnet.PortRange{Base: 30000, Size: 2768},
		NodePrefixLength:    24,

		ServiceAccountIssuer: controlplane.DefaultIssuer,
		ExtendTokens:         true,
		PodSecurity:          "privileged",
		ACME:                 acme.Settings{Directory: "https://127.0.0.1:1/directory"},
		// No agent reports, and that must not count against a test's Nodes.
		AutoscalerPeriod:   time.Hour,
		NodeGracePeriod:    time.Hour,
		PodEvictionTimeout: time.Hour,
		NodeEvictionRate:   1,
	}
	if options.Configure != nil {
		options.Configure(&config)
	}
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		if err := controlplane.Run(t.Context(), config); err != nil {
			t.Errorf("running the control plane: %v", err)
		}
	}()
	t.Cleanup(func() { <-stopped })
	select {
	case <-serving:
	case <-stopped:
		t.FailNow()
	}

	client, err := clientcmd.BuildConfigFromFlags("", datadir.Dir(server.DataDir).Kubeconfig())
	if err != nil {
		t.Fatalf("reading the administrator's kubeconfig: %v", err)
	}
	client.QPS = -1
	client.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	server.Config = client
	return server
}
