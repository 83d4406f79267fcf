package controlplane

import (
	"context"
	"net/netip"

	"berth/controlplane/internal/apiserver"
	"berth/controlplane/internal/apiserver/accounts"
	"berth/controlplane/internal/apiserver/admission"
	"berth/controlplane/internal/apiserver/authz"
	"berth/controlplane/internal/apiserver/dynamicadmission"
	"berth/controlplane/internal/apiserver/rbac"
	"berth/controlplane/internal/apiserver/registry"
	"berth/controlplane/internal/apiserver/sessions"
	"berth/controlplane/internal/bootstrap/admin"
	"berth/controlplane/internal/bootstrap/join"
	"berth/controlplane/internal/bootstrap/pki"
	"berth/controlplane/internal/bootstrap/rotation"
	"berth/controlplane/internal/bootstrap/users"
	"berth/controlplane/internal/storage/etcd"
	"berth/controlplane/internal/storage/peers"
	"berth/internal/trust"
)

// openStores returns once their caches are filled.
func (p process) openStores(ctx context.Context, client *etcd.Client, podRange netip.Prefix, open *sessions.Sessions) (*registry.Registry, error) {
	return registry.New(ctx, registry.Config{
		Catalog:            p.Catalog,
		Etcd:               client,
		Keys:               p.keys,
		CompactionInterval: p.CompactionInterval,
		EventTTL:           p.EventTTL,
		Ranges:             registry.Ranges{Services: p.ServiceRange, NodePorts: p.NodePorts, Pods: podRange, NodePrefixLength: p.NodePrefixLength},
		OnPolicyChange:     open.Recheck,
	})
}

// apiConfig puts together all that decides about a request.
func (p process) apiConfig(client *etcd.Client, stores *registry.Registry, others *peers.Peers, ranges trust.Ranges, open *sessions.Sessions) (apiserver.Config, error) {
	bindings := join.NewNameBindings(client.KV, registry.NodeKey, client.Embedded)
	authorizer, err := authz.New(authz.Nodes{Pods: stores, Volumes: stores, Stored: stores, NameBindings: bindings}, rbac.Policy{Stored: stores}.Authorize)
	if err != nil {
		return apiserver.Config{}, err
	}
	nodes := apiserver.NewNodes(stores, p.keys.Keys().Authority, bindings, others, p.CertificateLifetime)
	loopback, err := apiserver.NewLoopback(p.addresses, p.keys.Keys().Authority)
	if err != nil {
		return apiserver.Config{}, err
	}
	dynamic := dynamicadmission.New(dynamicadmission.Config{Catalog: p.Catalog, Stored: stores, Authorizer: authorizer, Services: nodes.ServiceDialer(), Loopback: loopback})
	chain, err := admission.NewChain(admission.Config{
		Catalog:      p.Catalog,
		Stores:       stores,
		Etcd:         client,
		NameBindings: bindings,
		Authorizer:   authorizer,
		CAPEM:        pki.PEM(p.keys.Keys().Authority.Certificate.Raw),
		PodSecurity:  p.PodSecurity,
		Dynamic:      dynamic,
		Others:       p.AdmissionPlugins,
	})
	return apiserver.Config{
		Catalog:      p.Catalog,
		Admission:    chain,
		Authorizer:   authorizer,
		NameBindings: bindings,
		Nodes:        nodes,
		Loopback:     loopback,
		FrontProxy:   p.frontProxy,
		Etcd:         client,
		Registry:     stores,
		Keys:         p.keys,
		Accounts:     &accounts.Issuer{URL: p.ServiceAccountIssuer, Keys: p.keys, Stored: stores, ExtendMounted: p.ExtendTokens},
		Users:        users.New(client.KV, users.Bindings{Stored: stores, Writer: stores.Direct(chain), PodSecurity: p.PodSecurity}),
		Providers:    p.providers,
		Sessions:     open,
		Audit:        p.audit,
		Rotator: &rotation.Rotator{
			Keys:             p.keys,
			Peers:            others,
			Send:             admin.Peers{Keys: p.keys}.SendRotations,
			ReencryptSecrets: stores.ReencryptSecrets,
			Changed: func() error {
				open.Recheck()
				return p.admin.writeIfReplaced()
			},
		},
		Addresses:           p.addresses,
		Peers:               others,
		Ranges:              ranges,
		CertificateLifetime: p.CertificateLifetime,
		Profiling:           p.Profiling,
		OnServing:           p.OnServing,
		Log:                 p.Log,
	}, err
}
