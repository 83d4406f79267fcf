// Package resolver follows the node's resolver file, which DHCP, a VPN or a person may write at any time.
package resolver

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"berth/internal/agent/host/pathwatch"
	"berth/internal/resolvconf"
)

// resolvedUpstream lists the servers behind systemd-resolved's stub on 127.0.0.53.
const resolvedUpstream = "/run/systemd/resolve/resolv.conf"

// File is the node's resolver file.
type File struct {
	Path    string
	changes atomic.Uint64
}

// Read returns the settings for a pod. One with its own network cannot reach the node's loopback,
// so it gets the servers behind systemd-resolved's stub in place of loopback ones.
func (f *File) Read(hostNetwork bool) (resolvconf.Config, error) {
	config, err := resolvconf.Read(f.Path)
	if err != nil || hostNetwork || !slices.ContainsFunc(config.Servers, isLoopback) {
		return config, err
	}
	config.Servers = slices.DeleteFunc(config.Servers, isLoopback)
	if len(config.Servers) > 0 {
		return config, nil
	}
	behind, err := resolvconf.Read(resolvedUpstream)
	config.Servers = slices.DeleteFunc(behind.Servers, isLoopback)
	return config, err
}

// Check says why the file gives pods no name server. An empty Path asks for none.
func (f *File) Check() error {
	if f.Path == "" {
		return nil
	}
	if _, err := os.Stat(f.Path); err != nil {
		return fmt.Errorf("looking for the node's resolver file: %w; correct --resolv-conf, or wait for DHCP to write the file", err)
	}
	config, err := f.Read(true)
	if err == nil && len(config.Servers) == 0 {
		return fmt.Errorf("%s has no name server; add one, or wait for DHCP to", f.Path)
	}
	return err
}

func isLoopback(server string) bool {
	address, err := netip.ParseAddr(server)
	return err == nil && address.IsLoopback()
}

// Revision rises with each change that Watch has seen, and is never 0.
func (f *File) Revision() uint64 { return f.changes.Load() + 1 }

// Touch raises the Revision, for another change that concerns the pods' resolver files.
func (f *File) Touch() { f.changes.Add(1) }

// Watch calls changed after each change, until ctx ends. It also looks every resync, as for a file that is bind-mounted.
func (f *File) Watch(ctx context.Context, resync time.Duration, log *slog.Logger, changed func()) {
	watcher := pathwatch.New(log, func(string) bool { return false })
	defer watcher.Close()
	// The first round counts as a change, as a pod may have read the file before it was watched.
	for last := ""; ; {
		watcher.Follow(f.Path)
		watcher.Follow(resolvedUpstream)
		watcher.DropUnused()
		// A file that cannot be read has no settings, and a pod that needs them says so.
		own, _ := f.Read(true)
		pods, _ := f.Read(false)
		if now := own.String() + "\n" + pods.String(); now != last {
			last = now
			if err := f.Check(); err != nil {
				log.Warn("new pods resolve no outside name", "error", err)
			}
			f.changes.Add(1)
			changed()
		}
		if !watcher.Wait(ctx, nil, resync) {
			return
		}
	}
}
