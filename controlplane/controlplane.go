// Package controlplane serves the Kubernetes API on etcd, for kubectl and for Berth's agents.
package controlplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"

	"golang.org/x/sync/errgroup"

	"berth/controlplane/internal/apiserver"
	"berth/controlplane/internal/apiserver/aggregator"
	"berth/controlplane/internal/apiserver/audit"
	"berth/controlplane/internal/apiserver/oidc"
	"berth/controlplane/internal/apiserver/registry"
	"berth/controlplane/internal/apiserver/sessions"
	"berth/controlplane/internal/bootstrap/pki"
	"berth/controlplane/internal/controllers/leader"
	"berth/controlplane/internal/controllers/namespaces"
	"berth/controlplane/internal/storage/datadir"
	"berth/controlplane/internal/storage/etcd"
	"berth/controlplane/internal/storage/peers"
	"berth/internal/trust"
)

// process is what lasts from start to stop.
type process struct {
	Config
	keys       *pki.Keyring
	frontProxy *aggregator.Identity
	admin      *adminKubeconfig
	audit      audit.Log
	// providers is nil without OIDC logins.
	providers *oidc.Providers
	addresses apiserver.Addresses
	endpoints etcd.Endpoints
	history   *etcd.History
}

// Run serves until the context ends.
func Run(ctx context.Context, config Config) error {
	err := run(ctx, config)
	if ctx.Err() != nil {
		// Whatever was under way has been cut short on purpose.
		return nil
	}
	return err
}

func run(ctx context.Context, config Config) (err error) {
	dir := datadir.Dir(config.DataDir)
	store := datadir.Embedded
	if len(config.EtcdServers) > 0 {
		store = datadir.External
	}
	lock, err := dir.Lock()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	if err := dir.Prepare(store); err != nil {
		return err
	}
	p := process{Config: config, history: etcd.LoadHistory(dir.Revision(), config.Log)}
	p.keys, err = loadOrCreateKeys(dir)
	if err != nil {
		return err
	}
	p.frontProxy, err = aggregator.NewIdentity(p.keys.Keys().Authority)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", config.Listen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	p.addresses = apiserver.Addresses{Listening: listener.Addr().(*net.TCPAddr), Advertise: config.Advertise, ExtraNames: config.ExtraNames}
	p.admin = &adminKubeconfig{path: dir.Kubeconfig(), server: p.addresses.Local(), keys: p.keys, lifetime: config.AdminLifetime}
	if err := p.admin.write(); err != nil {
		return err
	}
	config.Audit.Path = cmp.Or(config.Audit.Path, dir.AuditLog())
	p.audit, err = audit.Open(config.Audit)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.audit.Close()) }()

	tasks, ctx := errgroup.WithContext(ctx)
	if config.AuthenticationConfig != "" {
		p.providers, err = oidc.Load(ctx, config.AuthenticationConfig, config.ServiceAccountIssuer)
		if err != nil {
			return err
		}
		tasks.Go(func() error {
			p.providers.Follow(ctx, config.Log)
			return nil
		})
	}
	p.endpoints = etcd.Endpoints{URLs: config.EtcdServers, CAFile: config.EtcdCAFile, CertFile: config.EtcdCertFile, KeyFile: config.EtcdKeyFile}
	if store == datadir.Embedded {
		if err := dir.CheckEtcd(); err != nil {
			return err
		}
		var embedded *etcd.Embedded
		embedded, err = etcd.StartEmbedded(ctx, dir.Etcd(), config.EtcdQuota)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, embedded.Close()) }()
		p.endpoints = embedded.Endpoints
		tasks.Go(func() error { return embedded.Wait(ctx) })
	}
	tasks.Go(func() error {
		p.admin.keepFresh(ctx, config.Log)
		return nil
	})
	tasks.Go(func() error { return p.serveAcrossRestores(ctx, listener) })
	return tasks.Wait()
}

func loadOrCreateKeys(dir datadir.Dir) (*pki.Keyring, error) {
	_, noKeys := os.Stat(dir.Keys())
	_, neverServed := os.Stat(dir.Kubeconfig())
	// New keys in a used folder would lock out every node and lose every Secret.
	if errors.Is(noKeys, fs.ErrNotExist) && errors.Is(neverServed, fs.ErrNotExist) {
		if err := pki.Create(dir.Keys()); err != nil {
			return nil, err
		}
	}
	keys, err := pki.OpenKeyring(dir.Keys())
	if err != nil {
		return keys, err
	}
	return keys, datadir.MakePrivate(dir.Keys())
}

// serveAcrossRestores starts over when etcd goes back in time. Only that removes the revisions that no longer exist from every cache, watch and controller.
func (p process) serveAcrossRestores(ctx context.Context, listener net.Listener) error {
	for {
		err := p.serveUntilRestore(ctx, listener)
		// It is still open if serving never began.
		_ = listener.Close()
		if !errors.Is(err, etcd.ErrRewound) {
			return err
		}
		p.Log.Warn("dropping every cache and watch", "reason", etcd.ErrRewound)
		listener, err = net.Listen("tcp", listener.Addr().String())
		if err != nil {
			return fmt.Errorf("listening again after a restore: %w", err)
		}
	}
}

func (p process) serveUntilRestore(ctx context.Context, listener net.Listener) error {
	client, err := etcd.Connect(ctx, p.endpoints, p.history)
	if err != nil {
		return err
	}
	// All it can report is that it has been closed.
	defer func() { _ = client.Close() }()
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return client.Follow(ctx) })
	tasks.Go(func() error {
		client.ReclaimSpace(ctx)
		return nil
	})
	tasks.Go(func() error { return p.serve(ctx, client, listener) })
	return tasks.Wait()
}

// serve runs the API and the controllers.
func (p process) serve(ctx context.Context, client *etcd.Client, listener net.Listener) error {
	// Each write of a start sets a fixed value, or creates what is missing.
	starting := etcd.Repeatable(ctx)
	if err := p.checkKeys(starting, client); err != nil {
		return err
	}
	pods, err := registry.SettlePodRange(starting, client.KV, p.PodRange, p.checkPodRange)
	if err != nil {
		return err
	}
	ranges := trust.Ranges{Pods: pods, Services: p.ServiceRange}
	others, err := p.registerWithPeers(starting, client, ranges)
	if err != nil {
		return err
	}
	open := sessions.New()
	stores, err := p.openStores(starting, client, pods, open)
	if err != nil {
		return err
	}
	defer stores.Close()
	if err := createBuiltIns(starting, stores, client, p.serviceConfig(others), p.frontProxy); err != nil {
		// A full store must still be served, so that something can be deleted.
		p.Log.Warn("a built-in object is missing until the next start", "error", err)
	}
	config, err := p.apiConfig(client, stores, others, ranges, open)
	if err != nil {
		return err
	}
	api, err := apiserver.New(ctx, config)
	if err != nil {
		return err
	}
	tasks, ctx := errgroup.WithContext(ctx)
	// The API outlasts the leader, which resigns through it.
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	tasks.Go(func() error { return api.Serve(serving, listener) })
	tasks.Go(func() error {
		others.Follow(ctx)
		return nil
	})
	tasks.Go(func() error {
		others.Endpoints().Follow(ctx)
		return nil
	})
	tasks.Go(func() error {
		p.followAddress(ctx, api, others)
		return nil
	})
	tasks.Go(func() error {
		return namespaces.Run(ctx, api.LocalClient(), p.Catalog, api.SyncCatalog, api.AggregatedContent, p.Log)
	})
	tasks.Go(func() error {
		defer stopServing()
		if !p.Controllers {
			<-ctx.Done()
			return nil
		}
		return leader.Run(ctx, p.leaderConfig(api, config))
	})
	return tasks.Wait()
}

func (p process) checkKeys(ctx context.Context, client *etcd.Client) error {
	if client.Embedded {
		return nil
	}
	keys := p.keys.Keys()
	if err := peers.CheckAuthority(ctx, client.KV, trust.Hash(keys.Authority.Certificate), KeysFolder(p.DataDir)); err != nil {
		return err
	}
	return peers.CheckRotations(ctx, client.KV, keys.Rotations.Count(), KeysFolder(p.DataDir))
}

func (p process) registerWithPeers(ctx context.Context, client *etcd.Client, ranges trust.Ranges) (*peers.Peers, error) {
	if client.Embedded {
		return peers.Alone(p.addresses.Advertised(), p.WireGuard), nil
	}
	return peers.Register(ctx, client.Client.Client, p.addresses.Advertised(), ranges, p.WireGuard, p.Log)
}
