package logs

import (
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// watcher tells each Kept when one of its spools is written or closed. fsnotify does not report the latter.
type watcher struct {
	descriptor int
	events     *os.File

	mu      sync.Mutex
	watches map[int]*Kept
}

func newWatcher() (*watcher, error) {
	descriptor, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, fmt.Errorf("watching the spools: %w", err)
	}
	return &watcher{descriptor: descriptor, events: os.NewFile(uintptr(descriptor), "inotify"), watches: map[int]*Kept{}}, nil
}

func (w *watcher) add(spool *os.File, kept *Kept) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	watch, err := unix.InotifyAddWatch(w.descriptor, pathOf(spool), unix.IN_MODIFY|unix.IN_CLOSE_WRITE)
	if err != nil {
		return fmt.Errorf("watching a spool: %w", err)
	}
	w.watches[watch] = kept
	kept.watches = append(kept.watches, watch)
	return nil
}

func (w *watcher) remove(kept *Kept) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, watch := range kept.watches {
		// The kernel drops the watch of a file system that is unmounted.
		_, _ = unix.InotifyRmWatch(w.descriptor, uint32(watch))
		delete(w.watches, watch)
	}
}

// run returns when the watcher is closed.
func (w *watcher) run() {
	for buffer := make([]byte, 4096); ; {
		n, err := w.events.Read(buffer)
		if err != nil {
			return
		}
		// The events of a file have no name, and so a fixed size.
		for event := range slices.Chunk(buffer[:n], unix.SizeofInotifyEvent) {
			w.dispatch(int(int32(binary.NativeEndian.Uint32(event))), binary.NativeEndian.Uint32(event[4:]))
		}
	}
}

func (w *watcher) dispatch(watch int, mask uint32) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch kept := w.watches[watch]; {
	case mask&unix.IN_Q_OVERFLOW != 0:
		for _, kept := range w.watches {
			kept.written.Notify()
			kept.closed.Notify()
		}
	case kept == nil:
	case mask&unix.IN_CLOSE_WRITE != 0:
		kept.closed.Notify()
	default:
		kept.written.Notify()
	}
}

// close loses nothing.
func (w *watcher) close() { _ = w.events.Close() }
