package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	containerdlog "github.com/containerd/log"
	"k8s.io/apimachinery/pkg/types"

	"berth/cmd/agent/internal/settings"
	"berth/internal/mailbox"
	"berth/internal/node"
	"berth/internal/statefile"
	"berth/runtime"
	"berth/runtime/containerd"
	"berth/runtime/docker"
)

// candidate is a place where a runtime may be. The chosen one is stored.
type candidate struct {
	Runtime string `json:"runtime"`
	Socket  string `json:"socket"`
}

func runtimeChoiceFile(root string) statefile.File[candidate] {
	return statefile.File[candidate]{Path: filepath.Join(root, "runtime.json")}
}

type backend interface {
	runtime.Runtime
	runtime.Dismantler
	Close() error
}

// autoRuntime picks a back end at the first Watch that finds one, so the agent can start before any runtime has.
// The lifecycle makes no other call until a Watch has succeeded.
type autoRuntime struct {
	backend
	settings settings.Settings
	owner    runtime.Owner
	log      *slog.Logger
	// imageNews rings when the agent has added or removed an image.
	imageNews mailbox.Bell
}

func (a *autoRuntime) Watch(ctx context.Context, changed func(types.UID)) (<-chan error, error) {
	if a.backend == nil {
		if err := a.choose(ctx); err != nil {
			return nil, err
		}
	}
	return a.backend.Watch(ctx, changed)
}

// candidates are in order of preference. Without flags, a node stays with its last runtime even while
// that is away: pods would otherwise start twice when the daemons come up in another order.
func (a *autoRuntime) candidates() []candidate {
	s := a.settings
	all := []candidate{
		{settings.RuntimeContainerd, "/run/containerd/containerd.sock"},
		{settings.RuntimeDocker, "/run/docker.sock"},
		{settings.RuntimeDocker, "/var/run/docker.sock"},
	}
	if s.RuntimeSocket != "" {
		all = []candidate{{settings.RuntimeContainerd, s.RuntimeSocket}, {settings.RuntimeDocker, s.RuntimeSocket}}
	}
	wanted := s.Runtime
	if last, found, _ := runtimeChoiceFile(s.Root).Load(); found && wanted == settings.RuntimeAuto && s.RuntimeSocket == "" {
		return []candidate{last}
	}
	return slices.DeleteFunc(all, func(c candidate) bool { return wanted != settings.RuntimeAuto && c.Runtime != wanted })
}

func (a *autoRuntime) choose(ctx context.Context) error {
	chosen, err := a.find(ctx)
	if err != nil {
		return err
	}
	return runtimeChoiceFile(a.settings.Root).Save(chosen)
}

// find takes the first runtime that holds pods of this node, or else the first that answers.
func (a *autoRuntime) find(ctx context.Context) (chosen candidate, err error) {
	var failures []string
	for _, c := range a.candidates() {
		found, hasPods, err := a.probe(ctx, c)
		if err != nil {
			failures = append(failures, fmt.Sprintf("%s at %s: %v", c.Runtime, c.Socket, err))
			continue
		}
		if a.backend == nil || hasPods {
			a.backend, found, chosen = found, a.backend, c
		}
		if found != nil {
			_ = found.Close()
		}
		if hasPods {
			break
		}
	}
	if a.backend == nil {
		return chosen, fmt.Errorf("%w (%s); start it, or set --runtime and --container-runtime-endpoint", runtime.ErrUnavailable, strings.Join(failures, "; "))
	}
	return chosen, nil
}

func (a *autoRuntime) probe(ctx context.Context, c candidate) (found backend, hasPods bool, err error) {
	if _, err := os.Stat(c.Socket); err != nil {
		return nil, false, errors.Unwrap(err)
	}
	if c.Runtime == settings.RuntimeDocker {
		found, err = docker.New(docker.Options{Socket: c.Socket, Owner: a.owner})
	} else {
		// containerd's client has a logger of its own, and repeats there the errors that it returns.
		containerdlog.L.Logger.SetLevel(containerdlog.FatalLevel)
		found, err = containerd.New(containerd.Options{
			Socket: c.Socket, Owner: a.owner, SandboxDir: sandboxDir, CgroupRoot: a.settings.CgroupRoot,
			SystemdCgroups: a.settings.CgroupDriver == "systemd" || a.settings.CgroupDriver == "auto" && node.UsesSystemd(),
			// Docker's folder comes along, so that one CA file serves both runtimes.
			RegistryDirs: []string{"/etc/containerd/certs.d", "/etc/docker/certs.d"}, Log: a.log,
		})
	}
	if err != nil {
		return nil, false, err
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	pods, err := found.Pods(ctx)
	if err != nil {
		return nil, false, errors.Join(err, found.Close())
	}
	return found, len(pods) > 0, nil
}
