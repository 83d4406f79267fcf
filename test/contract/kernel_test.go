package contract

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	registryv1 "github.com/google/go-containerregistry/pkg/v1"

	"berth/runtime"
	"berth/test/framework/host"
)

// kernelContract runs a clause about namespaces, users or files against the back ends that have such things.
func kernelContract(t *testing.T, clause func(h *host.Host, s *subject)) {
	host.OnBoth(t, func(h *host.Host) { clause(h, newSubject(h)) })
}

func TestASandboxSharesNetworkIPCAndHostname(t *testing.T) {
	kernelContract(t, func(h *host.Host, s *subject) {
		s.run(s.spec("one", "run", "--port=8080"))
		s.run(s.spec("two"))
		h.Evidence.Await("one start")
		host.Equal(h, "over loopback", h.Evidence.Ask("two", "get", "http://127.0.0.1:8080/name"), "one")
		for _, namespace := range []string{"/proc/self/ns/net", "/proc/self/ns/ipc"} {
			host.Equal(h, namespace, h.Evidence.Ask("one", "link", namespace), h.Evidence.Ask("two", "link", namespace))
			h.Lacks(h.Evidence.Ask("one", "link", namespace), h.Run("readlink", namespace))
		}
		h.Lacks(h.Evidence.Ask("one", "link", "/proc/self/ns/pid"), h.Evidence.Ask("two", "link", "/proc/self/ns/pid"))
		h.Contains(h.Evidence.Ask("one", "link", "/proc/self/ns/net"), h.Run("stat", "-Lc%i", s.sandbox.NetNS))
		h.Evidence.Ask("one", "write", "/dev/shm/note=shared")
		host.Equal(h, "/dev/shm", h.Evidence.Ask("two", "read", "/dev/shm/note"), "shared")
		host.Equal(h, "hostname", h.Evidence.Ask("two", "hostname", ""), "the-pod")
	})
}

func TestTheImageSuppliesTheUserAndTheFolder(t *testing.T) {
	kernelContract(t, func(h *host.Host, s *subject) {
		var err error
		reference := h.Registry.Push("configured:1", registryv1.Config{WorkingDir: "/tmp", User: "app"},
			map[string][]byte{"/etc/passwd": []byte("app:x:1234:2345::/home/app:\n"), "/etc/group": []byte("extra:x:77:app\n")})
		s.image, err = s.Pull(s.ctx, runtime.PullRequest{Reference: reference})
		h.Must(err)
		elsewhere := s.spec("elsewhere")
		elsewhere.WorkingDir = "/made/here"
		s.run(s.spec("plain"))
		s.run(elsewhere)
		host.Equal(h, "the image's folder", h.Evidence.Ask("plain", "link", "/proc/self/cwd"), "/tmp")
		host.Equal(h, "the spec's folder", h.Evidence.Ask("elsewhere", "link", "/proc/self/cwd"), "/made/here")
		host.Equal(h, "HOME", h.Evidence.Ask("plain", "env", "HOME"), "/home/app")
		h.Contains(h.Evidence.Ask("plain", "read", "/proc/self/status"), "Uid:\t1234", "Gid:\t2345", "Groups:\t77 2345")
	})
}

func TestAVolumeIsCopiedFromTheImageOrFromAnEarlierRun(t *testing.T) {
	kernelContract(t, func(h *host.Host, s *subject) {
		var err error
		declared := map[string]struct{}{"/data/": {}, "absent": {}, "/sys/fs/cgroup": {}}
		reference := h.Registry.Push("database:1", registryv1.Config{Volumes: declared}, map[string][]byte{"/data/seed": []byte("from the image")})
		s.image, err = s.Pull(s.ctx, runtime.PullRequest{Reference: reference})
		h.Must(err)
		host.Equal(h, "volumes", fmt.Sprint(s.image.Volumes), "[/absent /data]")
		copyOf := func(path, previous string) string {
			to := h.T.TempDir()
			h.Must(s.CopyVolume(s.ctx, runtime.VolumeRequest{Pod: podUID, Image: s.image, Previous: previous, Path: path, To: to}))
			return h.Shell(`cd "$1"; grep -r . | sort`, to)
		}
		host.Equal(h, "the image's", copyOf("/data", ""), "seed:from the image")
		host.Equal(h, "one that the image lacks", copyOf("/absent", ""), "")

		// One run has its data with the runtime, and one in a folder that has been lost since.
		awaitExit := s.watch()
		mounted := s.spec("mounted")
		mounted.Mounts = append(mounted.Mounts, runtime.Mount{Source: h.T.TempDir(), Target: "/data"})
		plainID, mountedID := s.run(s.spec("plain")), s.run(mounted)
		h.Evidence.Ask("plain", "fill", "/data/large=3")
		written, err := s.Written(s.ctx, plainID)
		h.Must(err)
		host.Equal(h, "whole MiB written", written.Bytes>>20, 3)
		host.Equal(h, "whether inodes are counted", written.Inodes > 0, true)
		h.Evidence.Ask("plain", "write", "/data/large=written")
		for _, name := range []string{"plain", "mounted"} {
			h.Evidence.Exit(name, 0)
			awaitExit(name)
		}
		h.Must(os.Remove(mounted.Mounts[1].Source))
		host.Equal(h, "the earlier run's", copyOf("/data", plainID), "large:written\nseed:from the image")
		host.Equal(h, "after a loss", copyOf("/data", mountedID), "seed:from the image")
		h.Must(s.Remove(s.ctx, plainID))
		host.Equal(h, "after a removal", copyOf("/data", plainID), "seed:from the image")
		h.Must(s.Remove(s.ctx, mountedID))
		h.Must(s.RemoveSandbox(s.ctx, podUID))
		h.Must(s.RemoveCgroup(s.ctx, podUID))
		h.AwaitClean()
	})
}

func TestAContainerMayOpenAsManyFilesAsTheDaemonsHardLimit(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		// As under the unit of containerd 2, which leaves systemd's soft limit.
		h.StopRuntime(syscall.SIGTERM)
		if daemon := h.Daemon(host.Containerd); !daemon.Exited() {
			daemon.Stop(syscall.SIGTERM)
		}
		h.Must(syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 1024, Max: 4000}))
		h.StartRuntime()
		s := newSubject(h)
		// Go raises its own soft limit, so a shell has to tell.
		h.Shell(`cp "$(command -v busybox)" "$1"`, h.Evidence.Dir)
		spec := s.spec("app")
		spec.Command = []string{"/evidence/busybox", "sh", "-c", "echo $(ulimit -Sn) $(ulimit -Hn) >/tmp/limits; exec /workload run"}
		id := s.run(spec)
		host.Equal(h, "the limits", h.Evidence.Ask("app", "read", "/tmp/limits"), "4000 4000\n")
		// A runtime that an old Go has built passes such a limit on by accident.
		show := map[string]string{host.Containerd: "ctr -n berth containers info", host.Docker: "docker inspect"}[h.Runtime]
		h.Contains(strings.ToLower(h.Shell(show+` "$1"`, id)), `"soft": 4000`)
	})
}
