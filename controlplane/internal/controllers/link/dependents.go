package link

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/controller/cache"
)

// confirmReleased asks the store about every kind, as a table cannot tell how far it lags.
// Before it reports a dependent, it waits for the table to show it, so that the next plan knows better.
func (l *Link) confirmReleased(ctx context.Context, owner cache.Object) error {
	ownerKind := l.state.KindOf(owner).Resource()
	group, ctx := errgroup.WithContext(ctx)
	for _, kind := range l.state.Kinds {
		if ownerKind.Namespaced && !kind.Resource().Namespaced {
			continue
		}
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, callTimeout)
			defer cancel()
			resource := kind.Resource().GroupVersion().WithResource(kind.Resource().Plural)
			stored, err := l.clients.Metadata.Resource(resource).Namespace(owner.GetNamespace()).List(ctx, metav1.ListOptions{})
			if err != nil {
				return err
			}
			for i := range stored.Items {
				if dependent := &stored.Items[i]; ownerKind.WaitsFor(owner, dependent) {
					// A table that is slower than the timeout costs one more round.
					_ = kind.Await(ctx, func() bool { return kind.Version() >= cache.VersionOf(dependent) })
					return apierrors.NewConflict(resource.GroupResource(), dependent.Name, errors.New("it still holds its owner"))
				}
			}
			return nil
		})
	}
	return group.Wait()
}
