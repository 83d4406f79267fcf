// Package apiserver puts the API together and serves it over TLS.
package apiserver

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"
	generic "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/filters"
	"k8s.io/apiserver/pkg/server/healthz"
	"k8s.io/apiserver/pkg/server/routes"
	restclient "k8s.io/client-go/rest"

	"berth/controlplane/internal/apiserver/accounts"
	"berth/controlplane/internal/apiserver/admission"
	"berth/controlplane/internal/apiserver/aggregator"
	"berth/controlplane/internal/apiserver/audit"
	"berth/controlplane/internal/apiserver/authn"
	"berth/controlplane/internal/apiserver/authz"
	"berth/controlplane/internal/apiserver/customresources"
	"berth/controlplane/internal/apiserver/dialback"
	"berth/controlplane/internal/apiserver/discovery"
	"berth/controlplane/internal/apiserver/fairness"
	"berth/controlplane/internal/apiserver/metricsapi"
	"berth/controlplane/internal/apiserver/nodeproxy"
	"berth/controlplane/internal/apiserver/oidc"
	"berth/controlplane/internal/apiserver/policyhub"
	"berth/controlplane/internal/apiserver/rbac"
	"berth/controlplane/internal/apiserver/registry"
	"berth/controlplane/internal/apiserver/reviews"
	"berth/controlplane/internal/apiserver/sessions"
	"berth/controlplane/internal/bootstrap/admin"
	"berth/controlplane/internal/bootstrap/join"
	"berth/controlplane/internal/bootstrap/pki"
	"berth/controlplane/internal/bootstrap/rotation"
	"berth/controlplane/internal/bootstrap/users"
	"berth/controlplane/internal/storage/etcd"
	"berth/controlplane/internal/storage/peers"
	"berth/internal/api/catalog"
	"berth/internal/api/policyfeed"
	"berth/internal/trust"
)

const healthTimeout = 2 * time.Second

// Config is what a server needs.
type Config struct {
	Catalog      *catalog.Catalog
	Admission    admission.Chain
	NameBindings join.NameBindings
	Nodes        Nodes
	Loopback     *restclient.Config
	FrontProxy   *aggregator.Identity
	Etcd         *etcd.Client
	Registry     *registry.Registry
	Keys         *pki.Keyring
	Authorizer   authorizer.Authorizer
	Accounts     *accounts.Issuer
	Users        users.Users
	// Providers is nil without OIDC logins.
	Providers           *oidc.Providers
	Sessions            *sessions.Sessions
	Audit               audit.Log
	Rotator             *rotation.Rotator
	Addresses           Addresses
	Peers               *peers.Peers
	Ranges              trust.Ranges
	CertificateLifetime time.Duration
	Profiling           bool
	// OnServing, if set, is called when the server begins to answer.
	OnServing func()
	Log       *slog.Logger
}

// Server is the API.
type Server struct {
	config Config
	// No type that becomes an interface may hold front or its configuration. The linker would keep client-go's full clientset, which is 5 MB.
	front      *generic.GenericAPIServer
	custom     *customresources.Server
	dialBacks  *dialback.Hub
	extensions *aggregator.Aggregator
	directory  *discovery.Directory
	queues     *fairness.Controller
	stopping   stopSignal
}

// New builds the API on a registry.
func New(ctx context.Context, config Config) (*Server, error) {
	agents, dialBacks, stopping := config.Nodes.agents, config.Nodes.dialBacks, config.Nodes.stopping
	serviceDialer := config.Nodes.ServiceDialer()
	tokens := join.NewTokens(config.Etcd.KV)
	bearers := bearerTokens(config, tokens)
	queues := fairness.New(config.Registry, config.Registry.Direct(config.Admission), config.Log)
	extensions := aggregator.New(aggregator.Config{
		Registry: config.Registry, Writer: config.Registry.Direct(config.Admission), Services: serviceDialer, Identity: config.FrontProxy, Log: config.Log,
	})
	c := frontConfig(config, bearers, queues, extensions, stopping)
	authority := config.Keys.Keys().Authority
	front, err := c.Complete(nil).New("berth", generic.NewEmptyDelegate())
	if err != nil {
		return nil, fmt.Errorf("making the API server: %w", err)
	}
	builtIn := builtInResources{
		catalog:       config.Catalog.BuiltIn(),
		stores:        config.Registry,
		agents:        agents,
		metrics:       metricsapi.API{Cluster: config.Registry, Source: agents.Usage},
		reviews:       reviews.API{Tokens: bearers, Authorizer: config.Authorizer, Policy: rbac.Policy{Stored: config.Registry}, Audience: config.Accounts.URL},
		tokenRequests: accounts.Requests{Issuer: config.Accounts},
	}
	if err := builtIn.install(front); err != nil {
		return nil, err
	}
	directory := &discovery.Directory{Groups: front.DiscoveryGroupManager, Aggregated: front.AggregatedDiscoveryGroupManager, Serializer: c.Serializer, Log: config.Log}
	// The library has left all the schemas here.
	c.OpenAPIV3Config.Definitions = nil
	directory.InstallOpenAPI(routes.OpenAPI{Config: c.OpenAPIConfig, V3Config: c.OpenAPIV3Config}, front.Handler.GoRestfulContainer, front.Handler.NonGoRestfulMux)
	missing := notServed{serializer: c.Serializer, index: routes.IndexLister{StatusCode: http.StatusNotFound, PathProvider: front.Handler}}
	custom, err := customresources.New(ctx, customresources.Config{
		Catalog: config.Catalog, Registry: config.Registry, Directory: directory, Admission: config.Admission, Authorizer: config.Authorizer,
		Services: serviceDialer, NotServed: missing, Log: config.Log,
		RequestTimeout: c.RequestTimeout, MinRequestTimeout: time.Duration(c.MinRequestTimeout) * time.Second, MaxBodyBytes: maxBodyBytes,
	})
	if err != nil {
		return nil, err
	}
	front.Handler.GoRestfulContainer.ServiceErrorHandler(missing.routingFailed)
	front.Handler.NonGoRestfulMux.NotFoundHandler(directory.Handler(custom))
	issuer := join.Issuer{Authority: authority, NameBindings: config.NameBindings, Lifetime: config.CertificateLifetime, Log: config.Log}
	adminRoutes := admin.Routes{
		Peers: config.Peers, Ranges: config.Ranges, Port: uint16(config.Addresses.Listening.Port), Issuer: issuer, Tokens: tokens, Etcd: config.Etcd.Maintenance,
		Users: config.Users, Rotator: config.Rotator, UserDeleted: config.Sessions.Recheck,
	}
	front.Handler.NonGoRestfulMux.UnlistedHandlePrefix("/berth/", adminRoutes.Handler())
	front.Handler.NonGoRestfulMux.UnlistedHandlePrefix(trust.DialBackPrefix, dialBacks.Handler())
	policies := &policyhub.Hub{Source: config.Registry.Direct(config.Admission), Pods: config.Ranges.Pods}
	front.Handler.NonGoRestfulMux.UnlistedHandleFunc(policyfeed.Path, policies.ServeFeed)
	front.Handler.NonGoRestfulMux.UnlistedHandlePrefix(policyfeed.RevisionPath, http.HandlerFunc(policies.ServeRevision))
	front.Handler.NonGoRestfulMux.HandleFunc(accounts.ConfigurationPath, config.Accounts.ServeConfiguration)
	front.Handler.NonGoRestfulMux.HandleFunc(accounts.KeysPath, config.Accounts.ServeKeys)
	queues.InstallDebugRoutes(front.Handler.NonGoRestfulMux)
	return &Server{config: config, front: front, custom: custom, dialBacks: dialBacks, extensions: extensions, directory: directory, queues: queues, stopping: stopping}, nil
}

// Agents calls the nodes.
func (s *Server) Agents() nodeproxy.Agents { return s.config.Nodes.agents }

// SyncCatalog returns when the catalogue has every resource in which any server may have stored an object.
func (s *Server) SyncCatalog(ctx context.Context) error { return s.custom.SyncCatalog(ctx) }

// AggregatedContent returns the resources of extension API servers that a namespace must be emptied of. With an error, they are not all.
func (s *Server) AggregatedContent(ctx context.Context, namespace string) ([]schema.GroupVersionResource, error) {
	return s.extensions.NamespaceContent(ctx, namespace)
}

// LocalClient returns the configuration for clients in this process: an administrator's rights, and no rate limit.
func (s *Server) LocalClient() *restclient.Config {
	return restclient.CopyConfig(s.config.Loopback)
}

func frontConfig(config Config, bearers authenticator.Token, queues *fairness.Controller, extensions *aggregator.Aggregator, stopping stopSignal) *generic.Config {
	c := generic.NewConfig(config.Registry.Codecs)
	c.ExternalAddress = config.Addresses.advertisedHostPort()
	c.EffectiveVersion = newVersion()
	c.EnableProfiling = config.Profiling
	c.MaxRequestBodyBytes = maxBodyBytes
	c.JSONPatchMaxCopyBytes = maxCopyBytes
	c.LongRunningFunc = func(r *http.Request, info *request.RequestInfo) bool {
		return isLongRunning(r, info) || extensions.IsStream(r)
	}
	c.LoopbackClientConfig = config.Loopback

	c.Authentication.Authenticator = authn.New(config.Keys, bearers)
	c.Authorization.Authorizer = config.Authorizer
	c.AdmissionControl = config.Admission
	c.BuildHandlerChainFunc = func(api http.Handler, c *generic.Config) http.Handler {
		api = newBodyLimits().filter(api, c.Serializer, config.Registry.Scheme)
		api = extensions.Filter(api)
		// A stop tells the watches to end, and waits for them along with the ordinary requests.
		api = filters.WithWatchTerminationDuringShutdown(api, stopping, c.NonLongRunningRequestWaitGroup)
		api = authz.RecheckNodeWatches(api, config.Authorizer)
		api = withEncryptionRequired(api, config.Peers, config.Log)
		api = withPeers(api, config.Peers)
		return withFilters(api, c, queues, extensions, config.Sessions, config.Audit)
	}
	configureOpenAPI(c, config.Catalog.BuiltIn())
	addHealthChecks(c, config.Etcd)
	return c
}

// isLongRunning picks the requests that have no timeout, and that a stop does not wait for.
func isLongRunning(_ *http.Request, info *request.RequestInfo) bool {
	if !info.IsResourceRequest {
		return info.Path == admin.SnapshotPath || info.Path == admin.RotationsPath || info.Path == policyfeed.Path ||
			strings.HasPrefix(info.Path, trust.DialBackPrefix) || strings.HasPrefix(info.Path, "/debug/pprof/")
	}
	return info.Verb == "watch" || slices.Contains([]string{"log", "exec", "attach", "portforward", "proxy"}, info.Subresource)
}

// addHealthChecks leaves /livez alone, as a restart does not bring etcd back.
func addHealthChecks(c *generic.Config, client *etcd.Client) {
	etcdAnswers := healthz.NamedCheck("etcd", func(r *http.Request) error {
		ctx, cancel := context.WithTimeout(r.Context(), healthTimeout)
		defer cancel()
		_, err := client.Revision(ctx)
		return err
	})
	c.AddHealthzChecks(etcdAnswers)
	c.AddReadyzChecks(etcdAnswers, healthz.NamedCheck("etcd-space", func(*http.Request) error {
		if client.Full() {
			return etcd.ErrFull
		}
		return nil
	}))
}
