package persistent

import (
	"context"
	"errors"
	"fmt"

	"berth/internal/agent/desired"
	"berth/internal/agent/volume"
	"berth/internal/agent/volume/localstore"
	"berth/internal/api/localpath"
)

var errNotReported = errors.New("the API server does not know of its folder yet")

// mountLocalPath needs the API server only for a new volume. No pod gets one before the API server knows of its
// folder, so that a folder with data is never taken for one that has yet to be made.
func (m *Mounter) mountLocalPath(ctx context.Context, r request) error {
	persistent := r.claim.Volume
	record := recordOf(persistent)
	record.Labels = r.claim.Labels
	if localpath.FolderOf(persistent) == localpath.FolderPending {
		record.State = localstore.Pending
	}
	r.use.Kind = volume.KindLocalPath
	open := func() error {
		return m.Store.Open(persistent.Name, record, func(entry localstore.Entry) error {
			if entry.State == localstore.Pending {
				return errNotReported
			}
			r.use.Path = entry.Data()
			return m.hold(r)
		})
	}
	keeper, startEmpty := m.Cluster, "delete the claim and this pod"
	if !desired.Assigned(r.pod) {
		keeper, startEmpty = m.Local, "take the claim and its workload out of the manifests, and put them back"
	}
	// Otherwise a cluster could give a pod the data of the manifests' claims, and a manifest that of the cluster's.
	if !keeper.Owns(persistent.Name) {
		return errors.New("its name is not that of a volume which was made for such a claim")
	}
	defer keeper.wanted.Notify()
	err := open()
	mayBeNew := errors.Is(err, localstore.ErrMissing) && record.State == localstore.Pending
	if mayBeNew || errors.Is(err, errNotReported) {
		if err := keeper.provision(ctx, persistent.Name); err != nil {
			return err
		}
		err = open()
	}
	if errors.Is(err, localstore.ErrMissing) {
		return fmt.Errorf("%w, and is never made again empty; put it back, mount its disk, or use berth-agent volumes import or restore. To start empty, %s", err, startEmpty)
	}
	if err != nil {
		return err
	}
	return m.finish(ctx, r)
}
