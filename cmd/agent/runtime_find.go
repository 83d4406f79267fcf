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

	"berth/internal/agent/host/node"
	"berth/internal/agent/settings"
	"berth/internal/agent/volume"
	"berth/internal/statefile"
	"berth/runtime"
	"berth/runtime/containerd"
	"berth/runtime/docker"
)

const probeTimeout = 10 * time.Second

var errOtherRuntime = errors.New("the node's pods are on another runtime")

// candidate is a place where a runtime may be. The chosen one is stored.
type candidate struct {
	Runtime string `json:"runtime"`
	Socket  string `json:"socket"`
}

func (c candidate) String() string { return c.Runtime + " at " + c.Socket }

// appliedTo returns settings under which this is the only candidate.
func (c candidate) appliedTo(s settings.Settings) settings.Settings {
	s.Runtime, s.RuntimeSocket = c.Runtime, c.Socket
	return s
}

func usualCandidates() []candidate {
	return []candidate{
		{settings.RuntimeContainerd, "/run/containerd/containerd.sock"},
		{settings.RuntimeDocker, "/run/docker.sock"},
		{settings.RuntimeDocker, "/var/run/docker.sock"},
	}
}

func runtimeChoiceFile(root string) statefile.File[candidate] {
	return statefile.File[candidate]{Path: filepath.Join(root, "runtime.json")}
}

type backend = runtime.Runtime

// connection is a runtime that has answered, with the pods of this node that it holds.
type connection struct {
	candidate
	backend backend
	pods    []runtime.PodLabels
}

// runtimeFinder looks for the node's runtime. It stores nothing.
type runtimeFinder struct {
	settings settings.Settings
	log      *slog.Logger
}

// stored takes a damaged file for none.
func (f runtimeFinder) stored() (candidate, bool) {
	last, found, _ := runtimeChoiceFile(f.settings.Root).Load()
	return last, found
}

// candidates are in order of preference. Without flags, a node stays with its last runtime even while
// that is away: pods would otherwise start twice when the daemons come up in another order.
func (f runtimeFinder) candidates() []candidate {
	s, all := f.settings, usualCandidates()
	if s.RuntimeSocket != "" {
		all = []candidate{{settings.RuntimeContainerd, s.RuntimeSocket}, {settings.RuntimeDocker, s.RuntimeSocket}}
	}
	if last, found := f.stored(); found && s.Runtime == settings.RuntimeAuto && s.RuntimeSocket == "" {
		return []candidate{last}
	}
	return slices.DeleteFunc(all, func(c candidate) bool { return s.Runtime != settings.RuntimeAuto && c.Runtime != s.Runtime })
}

// find takes the first runtime that holds pods of this node, or else the first that answers.
func (f runtimeFinder) find(ctx context.Context) (connection, error) {
	var chosen connection
	var failures []string
	for _, c := range f.candidates() {
		found, err := f.connect(ctx, c)
		if err != nil {
			failures = append(failures, fmt.Sprintf("%s: %v", c, err))
			continue
		}
		if chosen.backend == nil || len(found.pods) > 0 {
			chosen, found = found, chosen
		}
		if found.backend != nil {
			_ = found.backend.Close()
		}
		if len(chosen.pods) > 0 {
			break
		}
	}
	if chosen.backend == nil {
		return chosen, fmt.Errorf("%w (%s); start it, or set --runtime and --container-runtime-endpoint", runtime.ErrUnavailable, strings.Join(failures, "; "))
	}
	return chosen, nil
}

// checkOthers fails if the node is about to move to a runtime while another has, or may have, its containers.
func (f runtimeFinder) checkOthers(ctx context.Context, chosen connection) error {
	last, stored := f.stored()
	if last == chosen.candidate {
		return nil
	}
	// The same daemon may be behind another path, so it is the containers that tell.
	here, err := chosen.containers(ctx)
	if err != nil {
		return err
	}
	others := usualCandidates()
	if stored {
		others = append(others, last)
	}
	for _, other := range others {
		if other == chosen.candidate || other != last && len(here) > 0 {
			continue
		}
		there, err := f.containersAt(ctx, other)
		if err != nil && other == last && len(here) == 0 && f.hasPodFolders() {
			return f.errAway(last)
		}
		for id, pod := range there {
			if here[id] == "" {
				return fmt.Errorf("%w: %s holds %s, which %s would start a second time; set --runtime and --container-runtime-endpoint back, or first stop the pods with berth-agent reset",
					errOtherRuntime, other, pod, chosen.candidate)
			}
		}
	}
	return nil
}

// errAway is for a runtime that does not answer. Containers outlive their daemon.
func (f runtimeFinder) errAway(last candidate) error {
	return fmt.Errorf("%w: the node's pods may still run on %s, which does not answer; start it, or if it is gone for good, remove %s",
		runtime.ErrUnavailable, last, runtimeChoiceFile(f.settings.Root).Path)
}

func (f runtimeFinder) hasPodFolders() bool {
	folders, err := volume.Layout{Root: f.settings.Root}.Pods()
	return err != nil || len(folders) > 0
}

// wherePodsAre is for the commands that stop pods, whose flags may name another runtime than the one that has them.
func (f runtimeFinder) wherePodsAre(ctx context.Context) settings.Settings {
	last, stored := f.stored()
	if stored && f.hasPodFolders() {
		return last.appliedTo(f.settings)
	}
	if !stored {
		for _, c := range slices.Concat(f.candidates(), usualCandidates()) {
			if f.holdsPods(ctx, c) {
				return c.appliedTo(f.settings)
			}
		}
	}
	return f.settings
}

func (f runtimeFinder) holdsPods(ctx context.Context, c candidate) bool {
	containers, _ := f.containersAt(ctx, c)
	return len(containers) > 0
}

func (f runtimeFinder) containersAt(ctx context.Context, c candidate) (map[string]string, error) {
	found, err := f.connect(ctx, c)
	if err != nil {
		return nil, err
	}
	defer func() { _ = found.backend.Close() }()
	return found.containers(ctx)
}

// containers returns the name of each container's pod, by its ID.
func (c connection) containers(ctx context.Context) (map[string]string, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	pods := map[string]string{}
	for _, pod := range c.pods {
		observed, err := c.backend.Inspect(ctx, pod.UID)
		if err != nil {
			return nil, fmt.Errorf("inspecting the pods on %s: %w", c.candidate, err)
		}
		for _, container := range observed.Containers {
			pods[container.ID] = pod.Namespace + "/" + pod.Name
		}
	}
	return pods, nil
}

func (f runtimeFinder) connect(ctx context.Context, c candidate) (found connection, err error) {
	if _, err := os.Stat(c.Socket); err != nil {
		return found, errors.Unwrap(err)
	}
	s := f.settings
	owner := runtime.Owner{Node: s.NodeName, Root: s.Root}
	found.candidate = c
	if c.Runtime == settings.RuntimeDocker {
		found.backend, err = docker.New(docker.Options{Socket: c.Socket, Owner: owner})
	} else {
		// containerd's client has a logger of its own, and repeats there the errors that it returns.
		containerdlog.L.Logger.SetLevel(containerdlog.FatalLevel)
		found.backend, err = containerd.New(containerd.Options{
			Socket: c.Socket, Owner: owner, SandboxDir: sandboxDir, CgroupRoot: s.CgroupRoot,
			SystemdCgroups: s.CgroupDriver == "systemd" || s.CgroupDriver == "auto" && node.UsesSystemd(),
			// Docker's folder comes along, so that one CA file serves both runtimes.
			RegistryDirs: []string{"/etc/containerd/certs.d", "/etc/docker/certs.d"}, Log: f.log,
		})
	}
	if err != nil {
		return connection{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if found.pods, err = found.backend.Pods(ctx); err != nil {
		return connection{}, errors.Join(err, found.backend.Close())
	}
	return found, nil
}
