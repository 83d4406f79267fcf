package localplane

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/apiclient"
	"berth/internal/api/localpath"
	"berth/internal/controller/cache"
)

// Volumes implements persistent.Volumes, for the claims of the manifests.
type Volumes struct{ *Plane }

// List waits until the manifests have been read.
func (v Volumes) List(ctx context.Context) ([]*v1.PersistentVolume, error) {
	select {
	case <-ctx.Done():
		return nil, fmt.Errorf("waiting for the manifests to be read: %w", ctx.Err())
	case <-v.applied:
	}
	c := v.active.Load()
	if c == nil {
		return nil, nil
	}
	return slices.DeleteFunc(c.store.State.PersistentVolumes.All(), func(volume *v1.PersistentVolume) bool { return !localpath.IsLocal(volume.Name) }), nil
}

// Follow has one caller.
func (v Volumes) Follow(ctx context.Context, observer apiclient.Observer[*v1.PersistentVolume], _ func(error)) {
	for started := v.started; ; {
		volumes, err := v.List(ctx)
		if err != nil {
			return
		}
		observer.Listed(volumes)
		select {
		case <-ctx.Done():
			return
		case <-started:
			started = nil
		case <-v.volumesChanged:
		}
	}
}

// Get is for a volume that the Plane has named.
func (v Volumes) Get(ctx context.Context, name string) (*v1.PersistentVolume, error) {
	objects := v.active.Load().store
	volume, err := objects.Get(ctx, objects.State.PersistentVolumes.Resource(), cache.Key{Name: name})
	if err != nil {
		return nil, err
	}
	return volume.(*v1.PersistentVolume), nil
}

// Update takes the volume over.
func (v Volumes) Update(ctx context.Context, volume *v1.PersistentVolume) error {
	objects := v.active.Load().store
	_, err := objects.Update(ctx, objects.State.PersistentVolumes.Resource(), volume)
	return err
}
