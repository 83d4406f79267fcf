// Package pathwatch tells when what a path leads to may have changed: through its contents,
// a swapped symlink, or a parent that appears or is replaced.
package pathwatch

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/backoff"
	"berth/internal/mailbox"
)

// maxLinks is Linux's own limit on symlinks in one path.
const maxLinks = 40

// Watcher is used in rounds: name all that matters with Follow and Directory, then call DropUnused and Wait.
// Where inotify fails it warns and stays silent, so the caller must also look from time to time.
type Watcher struct {
	// Wake, if it is set, ends a Wait as a change does.
	Wake <-chan struct{}

	log     *slog.Logger
	changed mailbox.Signal
	// contentMatters picks the entries of a Directory whose writes count.
	contentMatters func(name string) bool
	notify         *fsnotify.Watcher
	// closes is a second inotify instance, as fsnotify does not export the event for a closed file.
	closes   *os.File
	closesFD int
	readers  sync.WaitGroup
	warned   bool
	// awaitsClose is set by NextClose, and busyRounds counts the rounds since the last event.
	awaitsClose bool
	busyRounds  int

	// mu guards the caller's writes against the event reader. It is never held across a call
	// to fsnotify, which may itself be waiting for that reader.
	mu        sync.Mutex
	folders   map[string]*folder
	lastEvent time.Time
}

type folder struct {
	identity fs.FileInfo
	names    sets.Set[string]
	whole    bool
	used     bool
}

// New starts a watcher that watches nothing yet.
func New(log *slog.Logger, contentMatters func(name string) bool) *Watcher {
	w := &Watcher{log: log, changed: mailbox.NewSignal(), contentMatters: contentMatters, folders: map[string]*folder{}}
	var err error
	w.notify, err = fsnotify.NewWatcher()
	if err != nil {
		w.warn(err)
		return w
	}
	w.readers.Go(w.readEvents)
	w.closesFD, err = unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		w.warn(err)
		return w
	}
	w.closes = os.NewFile(uintptr(w.closesFD), "inotify")
	w.readers.Go(w.readCloses)
	return w
}

// Wait blocks until something may have changed, or for limit at most. It reports false once ctx has ended.
// Meanwhile it answers the pings, which may be nil.
func (w *Watcher) Wait(ctx context.Context, pings <-chan struct{}, limit time.Duration) bool {
	// The kernel reports a close a moment before the file stops counting as open, so that event alone would not do.
	w.busyRounds++
	if w.awaitsClose {
		limit = backoff.Policy{Start: 5 * time.Millisecond, Max: limit}.Delay(w.busyRounds)
	}
	w.awaitsClose = false
	for alarm := time.After(limit); ; {
		select {
		case <-pings:
			continue
		case <-ctx.Done():
			return false
		case <-w.changed:
			w.busyRounds = 0
		case <-w.Wake:
		case <-alarm:
		}
		return true
	}
}

// Close stops the watcher.
func (w *Watcher) Close() {
	if w.notify != nil {
		_ = w.notify.Close()
	}
	if w.closes != nil {
		_ = w.closes.Close()
	}
	w.readers.Wait()
}

// Follow watches each step of an absolute path, and returns it with its symlinks resolved as far as they go.
func (w *Watcher) Follow(path string) string {
	resolved, rest := "/", strings.Split(path, "/")
	for links := 0; len(rest) > 0; {
		name := rest[0]
		rest = rest[1:]
		next := filepath.Join(resolved, name)
		if name == "" || name == "." || name == ".." {
			resolved = next
			continue
		}
		w.watch(resolved, func(f *folder) { f.names.Insert(name) })
		target, err := os.Readlink(next)
		if errors.Is(err, unix.EINVAL) {
			resolved = next
			continue
		}
		links++
		if err != nil || links > maxLinks {
			return path
		}
		if filepath.IsAbs(target) {
			resolved = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return resolved
}

// Directory watches all entries of a folder that Follow returned.
func (w *Watcher) Directory(path string) {
	w.watch(path, func(f *folder) { f.whole = true })
}

// NextClose reports a change when a writer next closes the file.
func (w *Watcher) NextClose(path string) {
	w.awaitsClose = true
	if w.closes != nil {
		if _, err := unix.InotifyAddWatch(w.closesFD, path, unix.IN_CLOSE_WRITE|unix.IN_ONESHOT); err != nil {
			w.warn(err)
		}
	}
}

// DropUnused ends a round: it stops watching the folders that the round did not name.
func (w *Watcher) DropUnused() {
	for path, f := range w.folders {
		if !f.used {
			w.drop(path)
		}
		f.used = false
	}
}

func (w *Watcher) watch(path string, mark func(*folder)) {
	info, err := os.Stat(path)
	if w.notify == nil || err != nil {
		return
	}
	// A watch sticks to an inode. Drop it if the path has another now, or if the inode has moved to this path.
	for known, f := range w.folders {
		if (known == path) != os.SameFile(f.identity, info) {
			w.drop(known)
		}
	}
	w.mu.Lock()
	f := w.folders[path]
	if f == nil {
		f = &folder{identity: info, names: sets.New[string]()}
		w.folders[path] = f
	}
	mark(f)
	w.mu.Unlock()
	// Adding again each round repairs a watch that died with a folder whose inode number was then reused.
	if !f.used {
		if err := w.notify.Add(path); err != nil {
			w.warn(err)
		}
	}
	f.used = true
}

func (w *Watcher) drop(path string) {
	w.mu.Lock()
	delete(w.folders, path)
	w.mu.Unlock()
	// The kernel has often dropped the watch already.
	_ = w.notify.Remove(path)
}

func (w *Watcher) warn(err error) {
	if !w.warned && !errors.Is(err, fs.ErrNotExist) {
		w.warned = true
		w.log.Warn("cannot watch for changes, so they are only seen at each rescan; raise the fs.inotify limits", "error", err)
	}
}

func (w *Watcher) readEvents() {
	for {
		select {
		case event, open := <-w.notify.Events:
			if !open {
				return
			}
			if w.matters(event) {
				w.noteEvent()
				w.changed.Notify()
			} else if event.Op == fsnotify.Write && w.inDirectory(event.Name) {
				w.noteEvent()
			}
		case _, open := <-w.notify.Errors:
			if !open {
				return
			}
			// An overflow lost events, and any of them may have mattered.
			w.noteEvent()
			w.changed.Notify()
		}
	}
}

func (w *Watcher) noteEvent() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lastEvent = time.Now()
}

func (w *Watcher) inDirectory(path string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	f := w.folders[filepath.Dir(path)]
	return f != nil && f.whole
}

// LastEvent is when something that is watched last changed, or zero. That includes the entries of a Directory whose contents do not matter.
func (w *Watcher) LastEvent() time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.lastEvent
}

func (w *Watcher) matters(event fsnotify.Event) bool {
	path := filepath.Clean(event.Name)
	name := filepath.Base(path)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.folders[path] != nil {
		return true
	}
	f := w.folders[filepath.Dir(path)]
	return f != nil && (f.names.Has(name) || f.whole && (event.Op != fsnotify.Write || w.contentMatters(name)))
}

func (w *Watcher) readCloses() {
	buffer := make([]byte, 4096)
	for {
		if _, err := w.closes.Read(buffer); err != nil {
			return
		}
		w.changed.Notify()
	}
}
