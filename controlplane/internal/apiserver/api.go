// Package apiserver puts the API together and serves it over TLS.
package apiserver

import (
	"context"
	"crypto/rand"
	"crypto/x509/pkix"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	generic "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/filters"
	"k8s.io/apiserver/pkg/server/healthz"
	restclient "k8s.io/client-go/rest"

	"berth/controlplane/internal/apiserver/auth"
	"berth/controlplane/internal/apiserver/nodeproxy"
	"berth/controlplane/internal/apiserver/registry"
	"berth/controlplane/internal/bootstrap/admin"
	"berth/controlplane/internal/bootstrap/join"
	"berth/controlplane/internal/bootstrap/pki"
	"berth/controlplane/internal/storage/etcd"
	"berth/controlplane/internal/storage/peers"
	"berth/internal/trust"
)

const healthTimeout = 2 * time.Second

// Config is what a server needs.
type Config struct {
	Etcd                *etcd.Client
	Registry            *registry.Registry
	Authority           *pki.Authority
	Addresses           Addresses
	Peers               *peers.Peers
	Ranges              trust.Ranges
	CertificateLifetime time.Duration
	Profiling           bool
	Log                 *slog.Logger
}

// Server is the API.
type Server struct {
	config   Config
	generic  *generic.GenericAPIServer
	stopping stopSignal
	local    *restclient.Config
}

// New builds the API on a registry.
func New(config Config) (*Server, error) {
	tokens, claims := join.NewTokens(config.Etcd.KV), join.NewClaims(config.Etcd.KV, registry.NodeKey, config.Etcd.Embedded)
	stopping := make(stopSignal)
	c := genericConfig(config, tokens, claims, stopping)
	api, err := c.Complete(nil).New("berth", generic.NewEmptyDelegate())
	if err != nil {
		return nil, err
	}
	agents := nodeproxy.Agents{
		Cluster: config.Registry, CA: config.Authority.Pool(), CheckCertificate: claims.CheckServing,
		ClientCertificate: config.Authority.Renewing(func() pki.Identity {
			return pki.Identity{Subject: pkix.Name{CommonName: trust.ControlPlaneUser}, Lifetime: config.CertificateLifetime}
		}),
	}
	if err := installGroups(api, config.Registry, agents); err != nil {
		return nil, err
	}
	installDocuments(api, c)
	issuer := join.Issuer{Authority: config.Authority, Claims: claims, Lifetime: config.CertificateLifetime, Log: config.Log}
	routes := admin.Routes{Peers: config.Peers, Ranges: config.Ranges, Issuer: issuer, Tokens: tokens, Etcd: config.Etcd.Maintenance}
	api.Handler.NonGoRestfulMux.UnlistedHandlePrefix("/berth/", routes.Handler())
	local, err := withOneTransport(api.LoopbackClientConfig)
	if err != nil {
		return nil, err
	}
	return &Server{config, api, stopping, local}, nil
}

// LocalClient returns the configuration for clients in this process: an administrator's rights, and no rate limit.
func (s *Server) LocalClient() *restclient.Config {
	return restclient.CopyConfig(s.local)
}

// withOneTransport has all clients share their connections. Else those of each leader's term would stay open after it.
func withOneTransport(config *restclient.Config) (shared *restclient.Config, err error) {
	shared = restclient.CopyConfig(config)
	shared.TLSClientConfig = restclient.TLSClientConfig{}
	shared.Transport, err = restclient.TransportFor(config)
	return shared, err
}

func genericConfig(config Config, tokens join.Tokens, claims join.Claims, stopping stopSignal) *generic.Config {
	c := generic.NewConfig(config.Registry.Codecs)
	c.ExternalAddress, c.EffectiveVersion, c.EnableProfiling = config.Addresses.advertisedHostPort(), newVersion(), config.Profiling
	c.LoopbackClientConfig = &restclient.Config{
		Host: config.Addresses.Local(), BearerToken: rand.Text(), QPS: -1, DisableCompression: true,
		TLSClientConfig: restclient.TLSClientConfig{CAData: pki.PEM(config.Authority.Certificate.Raw)},
		ContentConfig:   restclient.ContentConfig{ContentType: runtime.ContentTypeProtobuf},
		Proxy:           func(*http.Request) (*url.URL, error) { return nil, nil },
	}
	c.MaxRequestBodyBytes, c.JSONPatchMaxCopyBytes = maxBodyBytes, maxCopyBytes

	rules := auth.Authorizer{Pods: config.Registry, Claims: claims}
	c.Authentication.Authenticator = auth.Authenticator{CA: config.Authority.Pool(), Tokens: tokens}
	c.Authorization.Authorizer, c.AdmissionControl = authorizer.AuthorizerFunc(rules.Authorize), auth.Admission{Claims: claims}
	c.BuildHandlerChainFunc = func(api http.Handler, c *generic.Config) http.Handler {
		// A stop tells the watches to end, and waits for them along with the ordinary requests.
		api = filters.WithWatchTerminationDuringShutdown(api, stopping, c.NonLongRunningRequestWaitGroup)
		return withFilters(withPeers(withBodyLimits(rules.RecheckWatches(api), c, config.Registry.Scheme), config.Peers), c)
	}
	streams := filters.BasicLongRunningRequestCheck(sets.NewString("watch"), sets.NewString("log", "exec", "attach", "portforward", "proxy"))
	c.LongRunningFunc = func(r *http.Request, info *request.RequestInfo) bool {
		return streams(r, info) || info.Path == admin.SnapshotPath
	}

	describe(c)

	// Not in /livez: a restart does not bring etcd back.
	etcdAnswers := healthz.NamedCheck("etcd", func(r *http.Request) error {
		ctx, cancel := context.WithTimeout(r.Context(), healthTimeout)
		defer cancel()
		_, err := config.Etcd.Revision(ctx)
		return err
	})
	c.AddHealthzChecks(etcdAnswers)
	c.AddReadyzChecks(etcdAnswers, healthz.NamedCheck("etcd-space", func(*http.Request) error {
		if config.Etcd.Full() {
			return etcd.ErrFull
		}
		return nil
	}))
	return c
}

func installGroups(api *generic.GenericAPIServer, stores *registry.Registry, agents nodeproxy.Agents) error {
	var named []*generic.APIGroupInfo
	for _, version := range stores.Versions {
		paths := maps.Clone(stores.Storage[version])
		group := generic.NewDefaultAPIGroupInfo(version.Group, stores.Scheme, runtime.NewParameterCodec(stores.Scheme), stores.Codecs)
		group.PrioritizedVersions = []schema.GroupVersion{version}
		group.VersionedResourcesStorageMap = map[string]map[string]rest.Storage{version.Version: paths}
		if version.Group != "" {
			named = append(named, &group)
			continue
		}
		maps.Copy(paths, agents.Subresources())
		if err := api.InstallLegacyAPIGroup(generic.DefaultLegacyAPIPrefix, &group); err != nil {
			return err
		}
	}
	return api.InstallAPIGroups(named...)
}
