package persistent

import (
	"context"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/apiclient"
	"berth/internal/api/localpath"
)

// Volumes are the node's local-path PersistentVolumes in one store: a cluster's API server, or the node's own.
type Volumes interface {
	List(ctx context.Context) ([]*v1.PersistentVolume, error)
	// Follow returns when ctx ends.
	Follow(ctx context.Context, observer apiclient.Observer[*v1.PersistentVolume], failed func(error))
	Get(ctx context.Context, name string) (*v1.PersistentVolume, error)
	Update(ctx context.Context, volume *v1.PersistentVolume) error
}

// ClusterVolumes are those of an API server.
type ClusterVolumes struct {
	Client *apiclient.Client
	Node   string
}

// List implements Volumes.
func (c ClusterVolumes) List(ctx context.Context) ([]*v1.PersistentVolume, error) {
	return c.Client.PersistentVolumes().WithLabel(ctx, localpath.NodeLabel, localpath.LabelValue(c.Node))
}

// Follow implements Volumes.
func (c ClusterVolumes) Follow(ctx context.Context, observer apiclient.Observer[*v1.PersistentVolume], failed func(error)) {
	c.Client.PersistentVolumes().FollowLabel(ctx, localpath.NodeLabel, localpath.LabelValue(c.Node), observer, failed)
}

// Get implements Volumes.
func (c ClusterVolumes) Get(ctx context.Context, name string) (*v1.PersistentVolume, error) {
	return c.Client.PersistentVolumes().Get(ctx, name)
}

// Update implements Volumes.
func (c ClusterVolumes) Update(ctx context.Context, volume *v1.PersistentVolume) error {
	_, err := c.Client.PersistentVolumes().Update(ctx, volume)
	return err
}
