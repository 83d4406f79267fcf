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
	Refreshes *snapshot.Refreshes

	path     string
	interval time.Duration
	lastGood *lastgood.Store
	loops    *watchdog.Loops
	log      *slog.Logger
}

// New reads only the last good copy. The path is absolute, and interval is how often it is scanned without an event.
func New(path string, interval time.Duration, options lastgood.Options, loops *watchdog.Loops) *Source {
	return &Source{
		Refreshes: snapshot.NewRefreshes(),
		path:      path,
		interval:  interval,
		lastGood:  lastgood.Open(options, desired.SourceFile, path),
		loops:     loops,
		log:       options.Log.With("source", desired.SourceFile),
	}
}

// Snapshot is for the time before Run.
func (s *Source) Snapshot() snapshot.Source { return s.lastGood.Snapshot() }

// Run publishes the first scan, and then each change, until ctx ends.
func (s *Source) Run(ctx context.Context, publish func(snapshot.Source)) {
	watcher := pathwatch.New(s.log, func(name string) bool {
		_, ignored := ignoreName(name)
		return !ignored
	})
	defer watcher.Close()
	watcher.Wake = s.Refreshes.Wanted
	loop := s.loops.Add("manifest directory", 0)
	defer loop.Leave()
	changes := newBurst()
	for {
		refreshed := s.Refreshes.Begin()
		readings, err := s.scan(watcher)
		found := listing{readings: readings, err: err, lastEvent: watcher.LastEvent(), at: time.Now()}
		if resolved, err := filepath.EvalSymlinks(s.path); err == nil && gitIsWriting(resolved) {
			found.lastEvent = found.at
		}
		wait := s.take(changes, found, publish)
		if changes.settled {
			refreshed()
		}
		if !watcher.Wait(ctx, loop.Pings, wait) {
			return
		}
	}
}

// listing is the outcome of one look at the directory.
type listing struct {
	readings []lastgood.Reading
	err      error
	// lastEvent is the last sign that something is writing to the directory.
	lastEvent, at time.Time
}

// take records a listing, and publishes it unless more is likely to follow. It returns when to look again.
func (s *Source) take(changes *burst, l listing, publish func(snapshot.Source)) time.Duration {
	wait := s.interval
	quietIn := changes.observe(l.readings, l.lastEvent, l.at)
	s.lastGood.Changing = quietIn > 0
	if l.err != nil {
		s.lastGood.Fail(l.err)
	} else if lookAgain := s.lastGood.Record(l.readings, l.at); lookAgain > 0 {
		wait = min(wait, lookAgain)
	}
	if !changes.shouldPublish(s.lastGood.Snapshot(), quietIn == 0, l.at) {
		return min(wait, quietIn)
	}
	s.lastGood.Commit(publish)
	return wait
}

// scan watches each thing before it reads it, so that no change falls in between.
func (s *Source) scan(watcher *pathwatch.Watcher) ([]lastgood.Reading, error) {
	defer watcher.DropUnused()
	root := watcher.Follow(s.path)
	info, err := os.Stat(root)
	if err != nil {
		return nil, DescribePathError(s.path, err)
	}
	if !info.IsDir() {
		return []lastgood.Reading{readEntry(watcher, s.path, root)}, nil
	}
	watcher.Directory(root)
	readings, err := ReadFolder(root, s.path, func(entry fs.DirEntry) (r lastgood.Reading, present bool) {
		actual := filepath.Join(root, entry.Name())
		isLink := entry.Type() == fs.ModeSymlink
		if isLink {
			actual = watcher.Follow(actual)
		}
		r = readEntry(watcher, filepath.Join(s.path, entry.Name()), actual)
		return r, isLink || !errors.Is(r.Err, fs.ErrNotExist)
	})
	if err != nil {
		return nil, DescribePathError(s.path, err)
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
