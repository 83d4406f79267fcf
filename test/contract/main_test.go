// Package contract holds the one suite that every runtime back end must pass.
package contract

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/helperclient"
	"berth/runtime"
	"berth/runtime/containerd"
	"berth/runtime/docker"
	"berth/test/framework/host"
	"berth/test/framework/memruntime"
)

func TestMain(m *testing.M) { os.Exit(host.Main(m)) }

const podUID = types.UID("11111111-2222-3333-4444-555555555555")

func podCgroup() runtime.PodCgroup { return runtime.PodCgroup{UID: podUID, Class: v1.PodQOSBurstable} }

// subject is a back end with one pod's sandbox.
type subject struct {
	*host.Host
	runtime.Runtime
	ctx     context.Context
	pod     runtime.PodLabels
	sandbox runtime.Sandbox
	image   runtime.Image
	helper  *helperclient.Client
	// memory is nil on a host with a real runtime.
	memory *memruntime.Daemon
}

func (s *subject) connect(owner runtime.Owner) (backend runtime.Runtime) {
	var err error
	switch s.Host.Runtime {
	case host.Docker:
		backend, err = docker.New(docker.Options{Socket: host.DockerSocket, Owner: owner, Cgroups: runtime.Cgroups{Root: s.Cgroup}, SnapshotDir: containerd.SnapshotDir})
	case host.Containerd:
		backend, err = containerd.New(containerd.Options{Socket: host.ContainerdSocket, Owner: owner, SandboxDir: "/run/berth/sandboxes", Cgroups: runtime.Cgroups{Root: s.Cgroup}, Helper: s.helper})
	default:
		backend = s.memory.Connect(owner)
	}
	s.Must(err)
	return backend
}

func (s *subject) setDown(down bool) {
	switch {
	case s.memory != nil:
		s.memory.SetDown(down)
	case down:
		s.StopRuntime(syscall.SIGKILL)
	default:
		s.StartRuntime()
	}
}

// contract runs one clause against each back end, and against the in-memory runtime.
func contract(t *testing.T, clause func(h *host.Host, s *subject)) {
	kernelContract(t, clause)
	t.Run("memory", func(t *testing.T) { host.On(t, "", func(h *host.Host) { clause(h, newSubject(h)) }) })
}

func newSubject(h *host.Host) *subject {
	s := &subject{ctx: h.T.Context(), Host: h, pod: runtime.PodLabels{
		Owner: runtime.Owner{Node: "node", Root: "/root-dir"}, Source: "file", Namespace: "space", Name: "pod", UID: podUID,
		Started: time.Unix(1700000000, 5).UTC(),
	}}
	if h.Runtime == "" {
		s.memory = memruntime.New(newHostWorld(h))
	}
	s.helper = helperclient.New(helperclient.Options{
		Program: host.Program(helperclient.ProgramName), RunDir: "/run/berth", Resync: time.Hour, Health: func(error) bool { return true }, Log: slog.Default(),
	})
	go s.helper.Run(s.ctx)
	s.Runtime = s.connect(s.pod.Owner)
	var err error
	s.image, err = s.Pull(s.ctx, runtime.PullRequest{Reference: h.Registry.Workload()})
	h.Must(err)
	s.sandbox, err = s.CreateSandbox(s.ctx, runtime.SandboxSpec{Labels: s.pod, Hostname: "the-pod", Cgroup: podCgroup()})
	h.Must(err)
	return s
}

func (s *subject) spec(name string, args ...string) runtime.ContainerSpec {
	return runtime.ContainerSpec{
		Labels: runtime.ContainerLabels{
			Pod: s.pod, Name: name, SandboxID: s.sandbox.ID, Stop: runtime.StopRules{GracePeriod: 7 * time.Second, Signal: syscall.SIGTERM},
		},
		Sandbox: s.sandbox, Cgroup: podCgroup(), Image: s.image, Args: args, Env: []string{"WORKLOAD=" + name},
		Mounts: []runtime.Mount{{Source: s.Evidence.Dir, Target: "/evidence"}},
		Log:    runtime.Log{Path: filepath.Join(s.Dir, name+".log"), MaxBytes: 1 << 20, MaxFiles: 2},
	}
}

func (s *subject) run(spec runtime.ContainerSpec) string {
	s.T.Helper()
	id, err := s.Create(s.ctx, spec)
	s.Must(err)
	s.Must(s.Runtime.Start(s.ctx, id))
	return id
}

func (s *subject) inspect() runtime.Pod {
	s.T.Helper()
	pod, err := s.Inspect(s.ctx, podUID)
	s.Must(err)
	return pod
}

// watch returns a function that waits, by events alone, until a container has exited.
func (s *subject) watch() (awaitExit func(name string) runtime.Container) {
	events := make(chan types.UID, 100)
	_, err := s.Watch(s.ctx, func(uid types.UID) { events <- uid })
	s.Must(err)
	return func(name string) runtime.Container {
		s.T.Helper()
		for {
			select {
			case uid := <-events:
				host.Equal(s.Host, "the event's pod", uid, podUID)
			case <-time.After(30 * time.Second):
				s.T.Fatalf("no event told of the exit of %s", name)
			}
			if c := s.inspect().Latest(name); c.State == runtime.Exited {
				return *c
			}
		}
	}
}
