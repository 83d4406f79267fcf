package podconfig

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"berth/internal/pathwatch"
	"berth/internal/watchdog"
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
	for {
		wait := d.interval
		readings, err := d.scan(watcher)
		if err != nil {
			d.ledger.fail(err)
		} else if lookAgain := d.ledger.record(readings, time.Now()); lookAgain > 0 {
			wait = min(wait, lookAgain)
		}
		d.ledger.commit(publish)
		if !watcher.Wait(ctx, loop.Pings, wait) {
			return
		}
	}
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
