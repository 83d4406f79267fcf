// Package logs turns containers' raw output into timestamped, rotated files in the CRI log format.
//
// The shim appends output to a spool file, with or without the agent. The Keeper moves it from there
// as it comes and cuts the spool back, so no helper process is needed and a container never waits.
package logs

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"strings"
	"sync"

	"github.com/fsnotify/fsnotify"
)

// Log is the place and size of one container's log. It is stored in a label.
type Log struct {
	Path     string `json:"path"`
	MaxBytes int64  `json:"maxBytes"`
	MaxFiles int    `json:"maxFiles"`
	// Terminal marks a spool that the shim writes by position and not by appending.
	Terminal bool `json:"terminal,omitempty"`
	// Container is the ID of the one with that label.
	Container string `json:"-"`
}

// Spool is the file for the shim to write to.
func (l Log) Spool() string { return l.Path + ".spool" }

// CreateSpool must come before Keep.
func (l Log) CreateSpool() error {
	file, err := os.OpenFile(l.Spool(), os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return fmt.Errorf("creating the spool: %w", err)
	}
	if err := file.Close(); err != nil {
		return fmt.Errorf("creating the spool: %w", err)
	}
	return nil
}

// Keeper looks after the logs of the running containers.
type Keeper struct {
	log     *slog.Logger
	watcher *fsnotify.Watcher
	running sync.WaitGroup

	mu sync.Mutex
	// pumps are by spool.
	pumps map[string]*pump
}

// NewKeeper keeps nothing yet.
func NewKeeper(log *slog.Logger) (*Keeper, error) {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, fmt.Errorf("watching the spools: %w", err)
	}
	k := &Keeper{log: log, watcher: watcher, pumps: map[string]*pump{}}
	k.running.Go(k.dispatch)
	return k, nil
}

func (k *Keeper) dispatch() {
	for {
		var spool string
		var open bool
		select {
		case event, ok := <-k.watcher.Events:
			spool, open = event.Name, ok
		case _, open = <-k.watcher.Errors:
		}
		if !open {
			return
		}
		k.mu.Lock()
		if p := k.pumps[spool]; p != nil {
			p.written.Notify()
		} else if spool == "" {
			// Events were lost, so any spool may have grown.
			for _, p := range k.pumps {
				p.written.Notify()
			}
		}
		k.mu.Unlock()
	}
}

// Keep starts moving a log's output unless that has begun. A log without a spool needs nothing.
func (k *Keeper) Keep(log Log) { k.pumpFor(log) }

func (k *Keeper) pumpFor(log Log) *pump {
	k.mu.Lock()
	p, kept := k.pumps[log.Spool()]
	if kept || log.Path == "" {
		k.mu.Unlock()
		return p
	}
	p, err := openPump(log)
	if err == nil {
		k.pumps[log.Spool()] = p
		k.running.Go(func() { p.run(k.log) })
	}
	k.mu.Unlock()
	if err == nil {
		err = k.watcher.Add(log.Spool())
		p.written.Notify()
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		k.log.Warn("cannot follow a container's output, so its log is not rotated", "path", log.Path, "error", err)
	}
	return p
}

// Finish moves the last output of a container whose shim has gone, and removes the spool.
func (k *Keeper) Finish(log Log) {
	if p := k.pumpFor(log); p != nil {
		k.drop(p, true)
	}
}

// Kept returns the logs that are being moved, of the containers whose ID has the prefix.
func (k *Keeper) Kept(prefix string) (kept []Log) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, p := range k.pumps {
		if strings.HasPrefix(p.Container, prefix) {
			kept = append(kept, p.Log)
		}
	}
	return kept
}

// Abandon lets go of a log and leaves its files, so Keep can take it up again.
func (k *Keeper) Abandon(log Log) {
	k.mu.Lock()
	p := k.pumps[log.Spool()]
	k.mu.Unlock()
	if p != nil {
		k.drop(p, false)
	}
}

func (k *Keeper) drop(p *pump, finished bool) {
	// The kernel may have dropped the watch already.
	_ = k.watcher.Remove(p.Spool())
	if err := p.close(finished); err != nil {
		k.log.Warn("cannot store the last of a container's output", "path", p.Path, "error", err)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.pumps[p.Spool()] == p {
		delete(k.pumps, p.Spool())
	}
}

// Close leaves the spools for the next Keeper.
func (k *Keeper) Close() error {
	errs := []error{k.watcher.Close()}
	k.mu.Lock()
	for _, p := range k.pumps {
		errs = append(errs, p.close(false))
	}
	clear(k.pumps)
	k.mu.Unlock()
	k.running.Wait()
	return errors.Join(errs...)
}
