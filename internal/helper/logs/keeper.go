package logs

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
)

// ErrClosed comes from a Keeper that has left its logs to a successor.
var ErrClosed = errors.New("the helper is being replaced")

// Keeper looks after the logs of the running containers.
type Keeper struct {
	log     *slog.Logger
	watcher *watcher
	buffers sync.Pool
	running sync.WaitGroup

	mu sync.Mutex
	// kept is by path. It is nil once the Keeper is closed.
	kept map[string]*Kept
}

// NewKeeper keeps nothing yet.
func NewKeeper(log *slog.Logger) (*Keeper, error) {
	watcher, err := newWatcher()
	if err != nil {
		return nil, err
	}
	k := &Keeper{log: log, watcher: watcher, kept: map[string]*Kept{}}
	k.running.Go(watcher.run)
	return k, nil
}

// Keep starts moving a log's output unless that has begun. It takes over the folder and any of OpenPipes.
// The error of a finished log is fs.ErrNotExist.
func (k *Keeper) Keep(folder Folder, pipes []*os.File) (*Kept, error) {
	kept, err := k.keep(folder)
	if err != nil || !kept.takePipes(pipes) {
		closeAll(pipes)
	}
	return kept, err
}

func (k *Keeper) keep(folder Folder) (*Kept, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.kept == nil {
		folder.Close()
		return nil, ErrClosed
	}
	if kept := k.kept[folder.Path]; kept != nil {
		// A pod that comes back with the same UID has new files under the old path.
		if spool, err := folder.root.Stat(filepath.Base(folder.Spool(Stdout))); err != nil || os.SameFile(spool, kept.identity) {
			folder.Close()
			return kept, nil
		}
		k.drop(kept)
	}
	kept, err := newKept(folder, &k.buffers)
	if err != nil {
		return nil, err
	}
	k.kept[folder.Path] = kept
	for _, s := range kept.pump.spools {
		if err := k.watcher.add(s.file, kept); err != nil {
			k.drop(kept)
			return nil, err
		}
	}
	kept.written.Notify()
	k.running.Go(func() { kept.run(k.log) })
	return kept, nil
}

// Drop lets go of a log and leaves its files, so Keep can take it up again.
func (k *Keeper) Drop(path string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if kept := k.kept[path]; kept != nil {
		k.drop(kept)
	}
}

func (k *Keeper) drop(kept *Kept) {
	delete(k.kept, kept.path)
	k.watcher.remove(kept)
	if err := kept.close(); err != nil {
		k.log.Warn("cannot close a container's log", "path", kept.path, "error", err)
	}
}

// Count is the number of logs that are being kept.
func (k *Keeper) Count() int {
	k.mu.Lock()
	defer k.mu.Unlock()
	return len(k.kept)
}

// Close leaves the spools for the next Keeper.
func (k *Keeper) Close() {
	k.mu.Lock()
	for _, kept := range k.kept {
		k.drop(kept)
	}
	k.kept = nil
	k.mu.Unlock()
	k.watcher.close()
	k.running.Wait()
}
