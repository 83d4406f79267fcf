// Package detect finds the node's container runtime, and keeps the node from one on which its pods would start a second time.
package detect

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"berth/internal/agent/helperclient"
	"berth/internal/agent/host/node"
	"berth/internal/agent/volume"
	"berth/runtime"
	"berth/runtime/containerd"
	"berth/runtime/docker"
)

const probeTimeout = 10 * time.Second

// Finder looks for the node's runtime. It stores nothing.
type Finder struct {
	// Wanted is what the flags say. Its Runtime may be Auto, and its Socket empty.
	Wanted  Endpoint
	Owner   runtime.Owner
	Cgroups runtime.Cgroups
	// Handlers, SandboxDir and CgroupDriver are for containerd.
	Handlers     map[string]string
	SandboxDir   string
	CgroupDriver string
	// Helper is needed only by a runtime that is then watched, or starts containers.
	Helper *helperclient.Client
	Log    *slog.Logger
}

// Connection is a runtime that has answered, with the pods of this node that it holds.
type Connection struct {
	Endpoint Endpoint
	Runtime  runtime.Runtime
	Pods     []runtime.PodLabels
}

// Stored returns the last choice. It takes a damaged file for none.
func (f Finder) Stored() (last Endpoint, found bool) {
	last, found, _ = ChoiceFile(f.Owner.Root).Load()
	return last, found
}

// Candidates are in order of preference. Without flags, a node stays with its last runtime even while
// that is away: pods would otherwise start twice when the daemons come up in another order.
func (f Finder) Candidates() []Endpoint {
	if last, found := f.Stored(); found && f.Wanted == (Endpoint{Runtime: Auto}) {
		return []Endpoint{last}
	}
	all := usualEndpoints()
	if f.Wanted.Socket != "" {
		all = []Endpoint{{runtime.Containerd, f.Wanted.Socket}, {runtime.Docker, f.Wanted.Socket}}
	}
	return slices.DeleteFunc(all, func(candidate Endpoint) bool {
		return f.Wanted.Runtime != Auto && candidate.Runtime != f.Wanted.Runtime
	})
}

// Find takes the first runtime that holds pods of this node, or else the first that answers.
func (f Finder) Find(ctx context.Context) (Connection, error) {
	var chosen Connection
	var failures []string
	for _, candidate := range f.Candidates() {
		found, err := f.connect(ctx, candidate)
		switch {
		case err != nil:
			failures = append(failures, fmt.Sprintf("%s: %v", candidate, err))
		case len(found.Pods) > 0:
			chosen.close()
			return found, nil
		case chosen.Runtime == nil:
			chosen = found
		default:
			found.close()
		}
	}
	if chosen.Runtime == nil {
		return chosen, fmt.Errorf("%w (%s); start it, or set --runtime and --container-runtime-endpoint", runtime.ErrUnavailable, strings.Join(failures, "; "))
	}
	return chosen, nil
}

// MayHavePods is false only on a machine that has neither a runtime's socket nor a pod's folder.
func (f Finder) MayHavePods() bool {
	for _, candidate := range f.Candidates() {
		if _, err := os.Stat(candidate.Socket); err == nil {
			return true
		}
	}
	return f.hasPodFolders()
}

func (f Finder) hasPodFolders() bool {
	folders, err := volume.Layout{Root: f.Owner.Root}.Pods()
	return err != nil || len(folders) > 0
}

func (f Finder) connect(ctx context.Context, endpoint Endpoint) (Connection, error) {
	if _, err := os.Stat(endpoint.Socket); err != nil {
		// The callers name the socket.
		return Connection{}, errors.Unwrap(err)
	}
	backend, err := f.newBackend(endpoint)
	if err != nil {
		return Connection{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	pods, err := backend.Pods(ctx)
	if err != nil {
		return Connection{}, errors.Join(endpoint.cause(err), backend.Close())
	}
	return Connection{Endpoint: endpoint, Runtime: backend, Pods: pods}, nil
}

func (f Finder) newBackend(endpoint Endpoint) (runtime.Runtime, error) {
	if endpoint.Runtime == runtime.Docker {
		return docker.New(docker.Options{Socket: endpoint.Socket, Owner: f.Owner, Cgroups: f.Cgroups, SnapshotDir: containerd.SnapshotDir})
	}
	return containerd.New(containerd.Options{
		Socket:         endpoint.Socket,
		Owner:          f.Owner,
		Handlers:       f.Handlers,
		SandboxDir:     f.SandboxDir,
		Cgroups:        f.Cgroups,
		SystemdCgroups: f.CgroupDriver == "systemd" || f.CgroupDriver == "auto" && node.UsesSystemd(),
		// Docker's folder comes along, so that one CA file serves both runtimes.
		RegistryDirs: []string{"/etc/containerd/certs.d", "/etc/docker/certs.d"},
		Helper:       f.Helper,
		Log:          f.Log,
	})
}

// close is for a connection that was only looked at, where a failure changes nothing.
func (c Connection) close() {
	if c.Runtime != nil {
		_ = c.Runtime.Close()
	}
}
