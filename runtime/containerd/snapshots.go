package containerd

import (
	"context"
	"errors"
	"fmt"

	"github.com/containerd/containerd/v2/client"
)

// ImageDir implements runtime.Runtime.
func (r *Runtime) ImageDir(ctx context.Context) (string, error) {
	dir, err := snapshotDir(ctx, r.client, snapshotter)
	if err == nil && dir == "" {
		return "", errors.New("containerd has no working " + snapshotter + " snapshotter")
	}
	return dir, err
}

// SnapshotDir asks the containerd at a socket for the folder of a snapshotter. It is "" for one that has none.
func SnapshotDir(ctx context.Context, socket, name string) (dir string, err error) {
	c, err := client.New(socket)
	if err != nil {
		return "", fmt.Errorf("connecting to containerd: %w", err)
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	return snapshotDir(ctx, c, name)
}

func snapshotDir(ctx context.Context, c *client.Client, name string) (string, error) {
	found, err := c.IntrospectionService().Plugins(ctx, fmt.Sprintf("type==io.containerd.snapshotter.v1,id==%q", name))
	if err != nil || len(found.Plugins) == 0 {
		return "", classify(err)
	}
	return found.Plugins[0].Exports["root"], nil
}
