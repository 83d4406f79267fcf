package persistent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"berth/internal/agent/apiclient"
	"berth/internal/agent/volume/localstore"
	"berth/internal/api/localpath"
	"berth/internal/backoff"
	"berth/internal/mailbox"
)

// Keeper has the node's folders follow their PersistentVolumes. Only a volume that the API server shows as
// released costs its data: one that the API server does not know keeps it.
type Keeper struct {
	KeeperOptions
	// wanted starts the watch, which a node without volumes does not have.
	wanted, changed mailbox.Signal

	mu sync.Mutex
	// volumes is nil while the API server's are not known.
	volumes map[string]*v1.PersistentVolume
}

// KeeperOptions are a Keeper's collaborators and settings.
type KeeperOptions struct {
	Store   localstore.Store
	Volumes Volumes
	// Owns picks the folders that are this Keeper's, by the name that each has or had. A node in a cluster has two Keepers.
	Owns func(name string) bool
	Node string
	// TrashTTL is how long the trash keeps data.
	TrashTTL time.Duration
	Log      *slog.Logger
}

// NewKeeper starts nothing.
func NewKeeper(options KeeperOptions) *Keeper {
	return &Keeper{KeeperOptions: options, wanted: mailbox.NewSignal(), changed: mailbox.NewSignal()}
}

// Run works until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	if !k.awaitFirstVolume(ctx) {
		return
	}
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() {
		k.Volumes.Follow(ctx, k, k.failed)
	})
	// Removing many files takes long, and the agent's exit does not wait for it.
	discarded := mailbox.NewSignal()
	go k.sweep(ctx, discarded)

	var wake <-chan time.Time
	for failures := 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-k.changed:
		case <-wake:
		}
		next, err := k.reconcile(ctx)
		discarded.Notify()
		if err == nil {
			failures = 0
		} else {
			// A first failure is mostly a conflict with a newer version.
			if failures == 1 {
				k.Log.Warn("cannot bring a volume in line with the API server, and will try again", "error", err)
			}
			failures++
			next = backoff.Policy{Start: 50 * time.Millisecond, Max: 10 * time.Second}.Delay(failures)
		}
		wake = time.After(next)
	}
}

func (k *Keeper) entries() ([]localstore.Entry, error) {
	entries, err := k.Store.Entries()
	return slices.DeleteFunc(entries, func(entry localstore.Entry) bool { return !k.Owns(cmp.Or(entry.Trashed.Volume, entry.Name)) }), err
}

// awaitFirstVolume also asks the API server, as a volume whose folder is lost still waits for this node's word.
func (k *Keeper) awaitFirstVolume(ctx context.Context) bool {
	if entries, err := k.entries(); len(entries) > 0 || err != nil {
		return true
	}
	for failures := 1; ; failures++ {
		volumes, err := k.Volumes.List(ctx)
		if len(volumes) > 0 {
			return true
		}
		// Kubernetes refuses the question, and has no such volumes.
		var again <-chan time.Time
		if apiclient.Unreachable(err) {
			again = time.After(5 * apiclient.Retry(failures))
		}
		select {
		case <-ctx.Done():
			return false
		case <-k.wanted:
			return true
		case <-again:
		}
	}
}

func (k *Keeper) sweep(ctx context.Context, discarded mailbox.Signal) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-discarded:
			if err := k.Store.Sweep(); err != nil {
				k.Log.Warn("some of a deleted volume's files stay for now", "error", err)
			}
		}
	}
}

func (k *Keeper) change(apply func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	apply()
	k.changed.Notify()
}

func (k *Keeper) failed(error) { k.change(func() { k.volumes = nil }) }

// Listed implements apiclient.Observer.
func (k *Keeper) Listed(volumes []*v1.PersistentVolume) {
	k.change(func() {
		k.volumes = map[string]*v1.PersistentVolume{}
		for _, volume := range volumes {
			k.volumes[volume.Name] = volume
		}
	})
}

// Changed implements apiclient.Observer.
func (k *Keeper) Changed(volume *v1.PersistentVolume) {
	k.change(func() { k.volumes[volume.Name] = volume })
}

// Deleted implements apiclient.Observer.
func (k *Keeper) Deleted(last *v1.PersistentVolume) {
	k.change(func() { delete(k.volumes, last.Name) })
}

// recheck bounds the wait for what sends no event: a command that fills the trash, or a step of the clock.
const recheck = time.Hour

// reconcile returns how long it may rest.
func (k *Keeper) reconcile(ctx context.Context) (next time.Duration, err error) {
	// The folders are read first, so that the watch has had the most time to show a new one's volume.
	entries, err := k.entries()
	k.mu.Lock()
	volumes := maps.Clone(k.volumes)
	k.mu.Unlock()
	if err != nil || volumes == nil {
		return recheck, err
	}
	next = min(recheck, k.TrashTTL)
	var errs []error
	inPlace := map[string]localstore.Entry{}
	for _, entry := range entries {
		switch {
		case entry.InPlace():
			inPlace[entry.Name] = entry
			if volumes[entry.Name] == nil && entry.State != localstore.Orphaned {
				errs = append(errs, k.markOrphaned(ctx, entry))
			}
		case entry.State == localstore.InTrash:
			left, err := k.reviewTrash(entry, volumes[entry.Trashed.Volume])
			next = min(next, left)
			errs = append(errs, err)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(volumes)) {
		if node, _ := localpath.NodeOf(volumes[name]); node == k.Node {
			entry, present := inPlace[name]
			errs = append(errs, k.follow(ctx, volumes[name], entry, present))
		}
	}
	return next, errors.Join(errs...)
}

// MarkOrphans does now what Run would soon, for a caller that goes on to read the folders' records.
func (k *Keeper) MarkOrphans(ctx context.Context) error {
	entries, err := k.entries()
	for _, entry := range entries {
		if entry.InPlace() && entry.State != localstore.Orphaned {
			err = errors.Join(err, k.markOrphaned(ctx, entry))
		}
	}
	return err
}

// markOrphaned asks once more, as the watch may lag behind a volume that a pod has just got.
func (k *Keeper) markOrphaned(ctx context.Context, entry localstore.Entry) error {
	volumes, err := k.Volumes.List(ctx)
	if err != nil || slices.ContainsFunc(volumes, func(volume *v1.PersistentVolume) bool { return volume.Name == entry.Name }) {
		return err
	}
	if localpath.IsLocal(entry.Name) {
		k.Log.Info("no claim has a volume, and its data stays for one of the same name; berth-agent volumes can delete it", "volume", entry.Name, "claim", entry.ClaimName())
	} else {
		k.Log.Warn("a volume has no PersistentVolume, and its data stays; berth-agent volumes can restore or delete it", "volume", entry.Name, "claim", entry.ClaimName())
	}
	return k.Store.Update(entry.Name, func(record *localstore.Record) { record.State = localstore.Orphaned })
}

// reviewTrash takes the volume that the entry was, or nil. It returns the time that the entry has left.
func (k *Keeper) reviewTrash(entry localstore.Entry, volume *v1.PersistentVolume) (time.Duration, error) {
	if entry.Trashed.Cause == localstore.ClaimDeleted && volume != nil && !localpath.AwaitsDeletion(volume) {
		k.Log.Info("taking a volume out of the trash, as the API server has it again", "volume", volume.Name, "claim", entry.ClaimName())
		record := recordOf(volume)
		record.Labels = entry.Labels
		return recheck, k.Store.Untrash(volume.Name, record)
	}
	if left := time.Until(entry.Trashed.At.Add(k.TrashTTL)); left > 0 {
		return left, nil
	}
	k.Log.Info("removing a volume from the trash for good", "volume", entry.Name, "claim", entry.ClaimName())
	return recheck, k.Store.Discard(entry)
}

func (k *Keeper) follow(ctx context.Context, volume *v1.PersistentVolume, entry localstore.Entry, present bool) error {
	switch {
	case localpath.AwaitsDeletion(volume):
		if present {
			if err := k.delete(volume, entry); err != nil {
				return err
			}
		}
		return k.report(ctx, volume, localpath.FolderDeleted)
	case present:
		return k.adopt(ctx, volume)
	case awaitsFolder(volume):
		// Data that waits for the claim is the claim's from now on, whether or not a pod comes.
		return k.provision(ctx, volume.Name)
	}
	return nil
}

// awaitsFolder holds for a bound volume that has never had one.
func awaitsFolder(volume *v1.PersistentVolume) bool {
	return localpath.FolderOf(volume) == localpath.FolderPending && recordOf(volume).State == localstore.Bound
}

func (k *Keeper) delete(volume *v1.PersistentVolume, entry localstore.Entry) error {
	if volume.Annotations[localpath.TrashAnnotation] == "false" {
		return k.Store.Discard(entry)
	}
	if err := k.Store.Trash(entry, localstore.ClaimDeleted); err != nil {
		return err
	}
	k.Log.Info("moved the volume of a deleted claim to the trash; berth-agent volumes restore brings it back", "volume", entry.Name, "claim", entry.ClaimName(), "for", k.TrashTTL)
	// The next round times its stay.
	k.changed.Notify()
	return nil
}

// adopt reports a folder that exists, and only then has its record follow the volume, which ends the state Pending.
func (k *Keeper) adopt(ctx context.Context, volume *v1.PersistentVolume) error {
	if err := k.report(ctx, volume, localpath.FolderCreated); err != nil {
		return err
	}
	return k.Store.Update(volume.Name, func(record *localstore.Record) {
		updated := recordOf(volume)
		updated.Labels = record.Labels
		if volume.Spec.ClaimRef == nil {
			updated.Namespace = record.Namespace
			updated.Claim = record.Claim
		}
		*record = updated
	})
}

func (k *Keeper) report(ctx context.Context, volume *v1.PersistentVolume, folder localpath.Folder) error {
	if localpath.FolderOf(volume) == folder {
		return nil
	}
	if err := k.Volumes.Update(ctx, localpath.WithFolder(volume, folder)); err != nil {
		return fmt.Errorf("telling the API server that the folder of %s is %s: %w", volume.Name, folder, err)
	}
	return nil
}

// provision makes a volume's folder if the API server says, now, that there has never been one.
func (k *Keeper) provision(ctx context.Context, name string) error {
	for {
		volume, err := k.Volumes.Get(ctx, name)
		if err != nil {
			return fmt.Errorf("asking the API server whether it is new: %w", err)
		}
		if localpath.FolderOf(volume) == localpath.FolderPending {
			record := recordOf(volume)
			record.State = localstore.Pending
			if err := k.Store.Create(name, record); err != nil {
				return err
			}
		}
		if err := k.adopt(ctx, volume); !apierrors.IsConflict(err) {
			return err
		}
	}
}

func recordOf(volume *v1.PersistentVolume) localstore.Record {
	record := localstore.Record{
		StorageClass: volume.Spec.StorageClassName,
		AccessModes:  volume.Spec.AccessModes,
		Size:         volume.Spec.Capacity.Storage().Value(),
		State:        localstore.Released,
	}
	if claim := volume.Spec.ClaimRef; claim != nil {
		record.Namespace = claim.Namespace
		record.Claim = claim.Name
		if volume.Status.Phase != v1.VolumeReleased {
			record.State = localstore.Bound
		}
	}
	return record
}
