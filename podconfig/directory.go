package podconfig

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"berth/internal/agent/host/pathwatch"
	"berth/internal/agent/watchdog"
)

// directory is the source that reads a folder of manifests, or a single manifest.
type directory struct {
	path     string
	interval time.Duration
	ledger   *ledger
	loops    *watchdog.Loops
}

func (d *directory) run(ctx context.Context, publish func(view)) {
	watcher := pathwatch.New(d.ledger.log, func(name string) bool { return ignoreReason(name) == "" })
	defer watcher.Close()
	loop := d.loops.Add("manifest directory", 0)
	defer loop.Leave()
	changes := newBurst()
	for {
		readings, err := d.scan(watcher)
		found := listing{readings: readings, err: err, lastEvent: watcher.LastEvent(), at: time.Now()}
		if resolved, err := filepath.EvalSymlinks(d.path); err == nil && gitIsWriting(resolved) {
			found.lastEvent = found.at
		}
		wait := d.take(changes, found, publish)
		if !watcher.Wait(ctx, loop.Pings, wait) {
			return
		}
	}
}

// listing is the outcome of one look at the directory.
type listing struct {
	readings []reading
	err      error
	// lastEvent is the last sign that somebody is at work in the directory.
	lastEvent, at time.Time
}

// take records a listing, and publishes it unless more is likely to follow. It returns when to look again.
func (d *directory) take(changes *burst, l listing, publish func(view)) time.Duration {
	wait, unrest := d.interval, changes.observe(l.readings, l.lastEvent, l.at)
	d.ledger.changing = unrest > 0
	if l.err != nil {
		d.ledger.fail(l.err)
	} else if lookAgain := d.ledger.record(l.readings, l.at); lookAgain > 0 {
		wait = min(wait, lookAgain)
	}
	if !changes.admit(d.ledger.view(), unrest == 0, l.at) {
		return min(wait, unrest)
	}
	d.ledger.commit(publish)
	return wait
}

// scan watches each thing before it reads it, so that no change falls in between.
func (d *directory) scan(watcher *pathwatch.Watcher) ([]reading, error) {
	defer watcher.DropUnused()
	root := watcher.Follow(d.path)
	info, err := os.Stat(root)
	if err != nil {
		return nil, describePathError(d.path, err)
	}
	if !info.IsDir() {
		return []reading{readEntry(watcher, d.path, root)}, nil
	}
	watcher.Directory(root)
	readings, err := readFolder(root, d.path, func(entry fs.DirEntry) (r reading, present bool) {
		actual, isLink := filepath.Join(root, entry.Name()), entry.Type() == fs.ModeSymlink
		if isLink {
			actual = watcher.Follow(actual)
		}
		r = readEntry(watcher, filepath.Join(d.path, entry.Name()), actual)
		return r, isLink || !errors.Is(r.err, fs.ErrNotExist)
	})
	if err != nil {
		return nil, describePathError(d.path, err)
	}
	return readings, nil
}

func readEntry(watcher *pathwatch.Watcher, path, actual string) reading {
	data, err := readSettled(actual)
	if errors.Is(err, errBeingWritten) {
		watcher.NextClose(actual)
		data, err = readSettled(actual)
	}
	if err != nil {
		err = describePathError(path, err)
	}
	return reading{name: filepath.Base(path), path: path, data: data, err: err}
}

// describePathError names the path as the user knows it, not what its symlinks lead to.
func describePathError(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("%s: %w", path, err)
}
