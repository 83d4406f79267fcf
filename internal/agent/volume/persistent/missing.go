package persistent

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"berth/internal/agent/volume"
	"berth/internal/agent/volume/localstore"
	"berth/internal/api/localpath"
)

// Missing asks both Keepers.
func (m *Mounter) Missing(ctx context.Context) ([]Report, error) {
	missing, err := m.Local.missing(ctx)
	if m.Cluster == nil || err != nil {
		return missing, err
	}
	more, err := m.Cluster.missing(ctx)
	return append(missing, more...), err
}

// missing lists the bound volumes that have lost their folders, of which the disk knows nothing. It is for a command that may be
// about to leave data for a claim, so it first makes the new volumes, and starts the watch for later ones.
func (k *Keeper) missing(ctx context.Context) ([]Report, error) {
	volumes, err := k.Volumes.List(ctx)
	if err != nil {
		return nil, fmt.Errorf("asking the API server for the node's volumes: %w", err)
	}
	k.wanted.Notify()
	entries, err := k.Store.Entries()
	if err != nil {
		return nil, err
	}
	var missing []Report
	for _, persistent := range volumes {
		record := recordOf(persistent)
		node, _ := localpath.NodeOf(persistent)
		present := slices.ContainsFunc(entries, func(entry localstore.Entry) bool { return entry.Name == persistent.Name })
		switch {
		case node != k.Node || record.State != localstore.Bound || present:
		case awaitsFolder(persistent):
			err = errors.Join(err, k.provision(ctx, persistent.Name))
		default:
			missing = append(missing, Report{
				Name:      persistent.Name,
				Kind:      volume.KindLocalPath,
				Namespace: record.Namespace,
				Claim:     record.Claim,
				State:     record.State,
				SizeBytes: record.Size,
				Usage:     Usage{Problem: errFolderMissing.Error()},
			})
		}
	}
	return missing, err
}
