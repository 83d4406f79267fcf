// Package filesource follows a directory of manifests.
package filesource

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"berth/internal/agent/desired"
	"berth/internal/agent/host/pathwatch"
	"berth/internal/agent/watchdog"
	"berth/podconfig/internal/lastgood"
	"berth/podconfig/internal/snapshot"
)

// Source reads a folder of manifests, or a single manifest.
type Source struct {
	path     string
	interval time.Duration
	ledger   *lastgood.Store
	loops    *watchdog.Loops
	log      *slog.Logger
}

// New reads only the last good copy. The path is absolute, and interval is how often it is scanned without an event.
func New(path string, interval time.Duration, options lastgood.Options, loops *watchdog.Loops) *Source {
	return &Source{
		path:     path,
		interval: interval,
		ledger:   lastgood.Open(options, desired.SourceFile, path),
		loops:    loops,
		log:      options.Log.With("source", desired.SourceFile),
	}
}

// Snapshot is for the time before Run.
func (d *Source) Snapshot() snapshot.Source { return d.ledger.Snapshot() }

// Run publishes the first scan, and then each change, until ctx ends.
func (d *Source) Run(ctx context.Context, publish func(snapshot.Source)) {
	watcher := pathwatch.New(d.log, func(name string) bool { return ignoreReason(name) == "" })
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
	readings []lastgood.Reading
	err      error
	// lastEvent is the last sign that somebody is at work in the directory.
	lastEvent, at time.Time
}

// take records a listing, and publishes it unless more is likely to follow. It returns when to look again.
func (d *Source) take(changes *burst, l listing, publish func(snapshot.Source)) time.Duration {
	wait, unrest := d.interval, changes.observe(l.readings, l.lastEvent, l.at)
	d.ledger.Changing = unrest > 0
	if l.err != nil {
		d.ledger.Fail(l.err)
	} else if lookAgain := d.ledger.Record(l.readings, l.at); lookAgain > 0 {
		wait = min(wait, lookAgain)
	}
	if !changes.admit(d.ledger.Snapshot(), unrest == 0, l.at) {
		return min(wait, unrest)
	}
	d.ledger.Commit(publish)
	return wait
}

// scan watches each thing before it reads it, so that no change falls in between.
func (d *Source) scan(watcher *pathwatch.Watcher) ([]lastgood.Reading, error) {
	defer watcher.DropUnused()
	root := watcher.Follow(d.path)
	info, err := os.Stat(root)
	if err != nil {
		return nil, DescribePathError(d.path, err)
	}
	if !info.IsDir() {
		return []lastgood.Reading{readEntry(watcher, d.path, root)}, nil
	}
	watcher.Directory(root)
	readings, err := ReadFolder(root, d.path, func(entry fs.DirEntry) (r lastgood.Reading, present bool) {
		actual, isLink := filepath.Join(root, entry.Name()), entry.Type() == fs.ModeSymlink
		if isLink {
			actual = watcher.Follow(actual)
		}
		r = readEntry(watcher, filepath.Join(d.path, entry.Name()), actual)
		return r, isLink || !errors.Is(r.Err, fs.ErrNotExist)
	})
	if err != nil {
		return nil, DescribePathError(d.path, err)
	}
	return readings, nil
}

func readEntry(watcher *pathwatch.Watcher, path, actual string) lastgood.Reading {
	data, err := ReadSettled(actual)
	if errors.Is(err, lastgood.ErrBeingWritten) {
		watcher.NextClose(actual)
		data, err = ReadSettled(actual)
	}
	if err != nil {
		err = DescribePathError(path, err)
	}
	return lastgood.Reading{Name: filepath.Base(path), Path: path, Data: data, Err: err}
}

// DescribePathError names the path as the user knows it, not what its symlinks lead to.
func DescribePathError(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("%s: %w", path, err)
}
