package manager

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"berth/internal/api/refusal"
	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
)

// confirmReleased asks the store about every resource, as a table cannot tell how far it lags.
// It goes by the catalogue, which may have a resource that has no table yet.
func (e env) confirmReleased(ctx context.Context, owner cache.Object) error {
	if e.config.SyncCatalog != nil {
		if err := e.config.SyncCatalog(ctx); err != nil {
			return err
		}
	}
	ownerResource := e.State.KindOf(owner).Resource()
	group, ctx := errgroup.WithContext(ctx)
	for _, entry := range e.config.Catalog.Snapshot().Resources() {
		if entry.Ephemeral || entry.Deleted || ownerResource.Namespaced && !entry.Namespaced {
			continue
		}
		group.Go(func() error { return e.confirmNoDependentIn(ctx, cache.ResourceOf(entry), ownerResource, owner) })
	}
	return group.Wait()
}

// confirmNoDependentIn waits for the table to show a dependent before it reports one, so that the next plan knows better.
func (e env) confirmNoDependentIn(ctx context.Context, resource, ownerResource cache.Resource, owner cache.Object) error {
	ctx, cancel := context.WithTimeout(ctx, reconcile.RequestTimeout)
	defer cancel()
	stored, err := e.config.Client.ListMetadata(ctx, resource, owner.GetNamespace())
	if apierrors.IsNotFound(err) {
		// The resource is not served yet, or no longer. That says nothing about the owner.
		return refusal.Mark(err)
	}
	if err != nil {
		return err
	}
	for i := range stored.Items {
		dependent := &stored.Items[i]
		if !ownerResource.WaitsFor(owner, dependent) {
			continue
		}
		if kind := e.State.KindNamed(resource.GroupKind()); kind != nil {
			// A table that is slower than the timeout costs one more round.
			_ = kind.Await(ctx, func() bool { return kind.Version() >= cache.VersionOf(dependent) })
		}
		return apierrors.NewConflict(resource.GroupResource(), dependent.Name, errors.New("it still holds its owner"))
	}
	return nil
}
