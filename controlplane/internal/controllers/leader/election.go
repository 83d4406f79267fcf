package leader

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"berth/controlplane/internal/storage/etcd"
	"berth/internal/backoff"
)

// leaseName is that of the Lease in kube-system which names the leader.
const leaseName = "berth-controlplane"

// The Lease only chooses the leader. That no two write at once is up to the etcd.Term.
const (
	leaseDuration = 15 * time.Second
	renewDeadline = 8 * time.Second
	retryPeriod   = 2 * time.Second
	// callTimeout leaves time to try another member of etcd before the deadline.
	callTimeout   = renewDeadline / 3
	resignTimeout = time.Second
)

// campaign stands for election, again and again, until ctx ends.
func campaign(ctx context.Context, config Config) error {
	api := rest.CopyConfig(config.API)
	api.Timeout = callTimeout
	leases, err := coordinationv1.NewForConfig(api)
	if err != nil {
		return fmt.Errorf("making the election's client: %w", err)
	}
	lock := &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: leaseName},
		Client:     leases,
		LockConfig: resourcelock.ResourceLockConfig{Identity: config.Identity},
	}
	for ctx.Err() == nil {
		if err := serveTerm(ctx, config, lock); err != nil {
			return err
		}
	}
	resign(lock)
	return nil
}

// resign spares the next leader the wait. The library would do it before the controllers have stopped.
func resign(lock *resourcelock.LeaseLock) {
	ctx, cancel := context.WithTimeout(context.Background(), resignTimeout)
	defer cancel()
	if record, _, err := lock.Get(ctx); err == nil && record.HolderIdentity == lock.Identity() {
		record.HolderIdentity = ""
		// If this fails, the Lease runs out.
		_ = lock.Update(ctx, *record)
	}
}

func serveTerm(ctx context.Context, config Config, lock resourcelock.Interface) error {
	elected := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock:          lock,
		LeaseDuration: leaseDuration,
		RenewDeadline: renewDeadline,
		RetryPeriod:   retryPeriod,
		Callbacks:     leaderelection.LeaderCallbacks{OnStartedLeading: func(holding context.Context) { elected <- holding }, OnStoppedLeading: func() {}},
	})
	if err != nil {
		return fmt.Errorf("setting up the election: %w", err)
	}
	ctx, end := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer end()
	running.Go(func() { elector.Run(ctx) })
	var holding context.Context
	select {
	case holding = <-elected:
	case <-ctx.Done():
		return nil
	}
	term, err := beginTerm(holding, config)
	if err != nil {
		config.Log.Warn("cannot begin to lead, and will stand again", "error", err)
		_ = backoff.Wait(ctx, retryPeriod)
		return nil
	}
	running.Go(func() {
		awaitEnd(holding, config.Etcd, term)
		end()
	})
	config.Log.Info("leading: the scheduler and the controllers run here")
	defer config.Log.Info("no longer leading")
	config.API = rest.CopyConfig(config.API)
	config.API.Wrap(func(next http.RoundTripper) http.RoundTripper { return fencedRequests{next, term} })
	return lead(term.Fence(holding), config)
}

func beginTerm(ctx context.Context, config Config) (etcd.Term, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return config.Etcd.BeginTerm(ctx, config.Identity)
}

// awaitEnd asks, as no watch would tell of a restore that has brought back an older term.
func awaitEnd(ctx context.Context, store *etcd.Client, term etcd.Term) {
	// It fails only when ctx ends.
	_ = wait.PollUntilContextCancel(ctx, retryPeriod, false, func(ctx context.Context) (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		current, err := store.CurrentTerm(ctx)
		return err == nil && current != term, nil
	})
}

type fencedRequests struct {
	next http.RoundTripper
	term etcd.Term
}

func (f fencedRequests) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set(etcd.TermHeader, strconv.FormatInt(int64(f.term), 10))
	return f.next.RoundTrip(request) //nolint:wrapcheck // It only passes the call on.
}
