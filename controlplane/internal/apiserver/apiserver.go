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
	"berth/controlplane/internal/apiserver/audit"
	"berth/controlplane/internal/apiserver/authn"
	"berth/controlplane/internal/apiserver/authz"
	"berth/controlplane/internal/apiserver/dialback"
	"berth/controlplane/internal/apiserver/metricsapi"
	"berth/controlplane/internal/apiserver/nodeproxy"
	"berth/controlplane/internal/apiserver/oidc"
	"berth/controlplane/internal/apiserver/policyhub"
	"berth/controlplane/internal/apiserver/rbac"
	"berth/controlplane/internal/apiserver/registry"
	"berth/controlplane/internal/apiserver/reviews"
	"berth/controlplane/internal/apiserver/services"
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
	// front has the filters, the health checks and Berth's own routes. It passes all other requests on to resources.
	front     *generic.GenericAPIServer
	resources *resourceRoutes
	dialBacks *dialback.Hub
	services  services.Dialer
	stopping  stopSignal
}

// New builds the API on a registry.
func New(config Config) (*Server, error) {
	agents, dialBacks, stopping := config.Nodes.agents, config.Nodes.dialBacks, config.Nodes.stopping
	serviceDialer := config.Nodes.ServiceDialer()
	tokens := join.NewTokens(config.Etcd.KV)
	bearers := bearerTokens(config, tokens)
	c := frontConfig(config, bearers, stopping)
	authority := config.Keys.Keys().Authority
	resources := &resourceRoutes{
		DelegationTarget: generic.NewEmptyDelegate(),
		externalAddress:  c.ExternalAddress,
		authorization:    c.Authorization,
		admission:        config.Admission,
		agents:           agents,
		metrics:          metricsapi.API{Cluster: config.Registry, Source: agents.Usage},
		reviews:          reviews.API{Tokens: bearers, Authorizer: config.Authorizer, Policy: rbac.Policy{Stored: config.Registry}, Audience: config.Accounts.URL},
		tokenRequests:    accounts.Requests{Issuer: config.Accounts},
		limits:           newBodyLimits(),
	}
	front, err := c.Complete(nil).New("berth", resources)
	if err != nil {
		return nil, fmt.Errorf("making the API server: %w", err)
	}
	resources.index = routes.ListedPathProviders{front.Handler, resources}
	if err := resources.serve(config.Registry.Current()); err != nil {
		return nil, err
	}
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
	return &Server{config: config, front: front, resources: resources, dialBacks: dialBacks, services: serviceDialer, stopping: stopping}, nil
}

// Agents calls the nodes.
func (s *Server) Agents() nodeproxy.Agents { return s.resources.agents }

// LocalClient returns the configuration for clients in this process: an administrator's rights, and no rate limit.
func (s *Server) LocalClient() *restclient.Config {
	return restclient.CopyConfig(s.config.Loopback)
}

func frontConfig(config Config, bearers authenticator.Token, stopping stopSignal) *generic.Config {
	c := generic.NewConfig(config.Registry.Current().Codecs)
	c.ExternalAddress = config.Addresses.advertisedHostPort()
	c.EffectiveVersion = newVersion()
	c.EnableProfiling = config.Profiling
	// The resources' routes serve it.
	c.EnableDiscovery = false
	c.JSONPatchMaxCopyBytes = maxCopyBytes
	c.LongRunningFunc = isLongRunning
	c.LoopbackClientConfig = config.Loopback

	c.Authentication.Authenticator = authn.New(config.Keys, bearers)
	c.Authorization.Authorizer = config.Authorizer
	c.AdmissionControl = config.Admission
	c.BuildHandlerChainFunc = func(api http.Handler, c *generic.Config) http.Handler {
		// A stop tells the watches to end, and waits for them along with the ordinary requests.
		api = filters.WithWatchTerminationDuringShutdown(api, stopping, c.NonLongRunningRequestWaitGroup)
		api = authz.RecheckNodeWatches(api, config.Authorizer)
		api = withEncryptionRequired(api, config.Peers, config.Log)
		api = withPeers(api, config.Peers)
		return withFilters(api, c, config.Sessions, config.Audit)
	}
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
