// Package host gives each test a private machine with a real container runtime.
//
// The test binary runs itself again inside new network, mount, host name, IPC and process namespaces.
// The test's code then uses default paths and loopback as on a machine of its own, and nothing outlives it.
package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// The runtimes, named as --runtime names them.
const (
	Containerd = "containerd"
	Docker     = "docker"
)

const (
	// binEnv names a folder with the built programs. Without it, Main builds them.
	binEnv = "BERTH_TEST_BIN"
	// scratchEnv is set inside a host.
	scratchEnv  = "BERTH_TEST_SCRATCH"
	testTimeout = 4 * time.Minute
)

// Host is the private machine, seen from inside.
type Host struct {
	T *testing.T
	// Name is its node's.
	Name    string
	Runtime string
	// Dir is a scratch folder.
	Dir string
	// Cgroup is the parent of the host's containers. Cgroups have no namespace, so it is unique.
	Cgroup   string
	Registry *Registry
	Evidence *Evidence
	// AgentProgram is the built program that StartAgent runs.
	AgentProgram string
	// ContainerdConfig is added to containerd's configuration at its next start.
	ContainerdConfig string
	// Terse keeps the programs' output out of a failed test's log, for a test that starts hundreds.
	Terse   bool
	daemons map[string]*Process
	// holder is the process whose namespaces make a machine of AddNode. It is 0 for the test's own host.
	holder int
	// nodes are those that AddNode has made.
	nodes []*Node
}

// Main is a package's TestMain.
func Main(m *testing.M) int {
	if os.Geteuid() != 0 {
		fmt.Fprintln(os.Stderr, "these tests start container runtimes and need root; run make test")
		return 1
	}
	if os.Getenv(binEnv) != "" {
		return m.Run()
	}
	bin, err := os.MkdirTemp("", "berth-bin")
	if err == nil {
		defer func() { _ = os.RemoveAll(bin) }()
		err = errors.Join(os.Setenv(binEnv, bin), build("berth-agent", "cmd/agent"), build("berth-helper", "cmd/helper"), build("berth-apparmor", "cmd/apparmor"), build("workload", "test/cmd/workload"),
			build("grpchealth", "test/cmd/grpchealth"), build("example-web", "examples/web"), build("mkimage", "scripts/mkimage"),
			build("berth-controlplane", "cmd/controlplane"), build("kubectl", "test/cmd/kubectl"), build("etcd", "test/cmd/etcd"))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return m.Run()
}

func build(name, folder string) error {
	command := exec.Command("go", "build", "-tags=grpcnotrace", "-o", Program(name), "berth/"+folder)
	command.Env, command.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	if err := command.Run(); err != nil {
		return fmt.Errorf("building %s: %w", name, err)
	}
	return nil
}

// Program returns the path of a built program.
func Program(name string) string { return filepath.Join(os.Getenv(binEnv), name) }

// Inside reports whether this is the run of a test inside its host.
func Inside() bool { return os.Getenv(scratchEnv) != "" }

// OnBoth runs a test on a host of each runtime.
func OnBoth(t *testing.T, test func(*Host)) {
	t.Parallel()
	for _, runtime := range []string{Containerd, Docker} {
		t.Run(runtime, func(t *testing.T) { On(t, runtime, test) })
	}
}

// On runs a test on a new host with a running runtime. With "" it has none.
func On(t *testing.T, runtime string, test func(*Host)) { OnFor(t, runtime, testTimeout, test) }

// OnFor is On with another time limit.
func OnFor(t *testing.T, runtime string, limit time.Duration, test func(*Host)) {
	if !Inside() {
		t.Parallel()
	}
	run(t, runtime, limit, test)
}

// OnAlone is On with no other test beside it, for one that needs the processors.
func OnAlone(t *testing.T, runtime string, test func(*Host)) { run(t, runtime, testTimeout, test) }

func run(t *testing.T, runtime string, limit time.Duration, test func(*Host)) {
	scratch := os.Getenv(scratchEnv)
	if scratch == "" {
		runInside(t, limit)
		return
	}
	h := &Host{T: t, Name: NodeName, Runtime: runtime, Dir: scratch, Cgroup: "/" + filepath.Base(scratch),
		AgentProgram: "berth-agent", daemons: map[string]*Process{}}
	h.furnish()
	h.Registry, h.Evidence = newRegistry(h), newEvidence(h)
	if runtime != "" {
		h.StartRuntime()
	}
	test(h)
}

func runInside(t *testing.T, limit time.Duration) {
	// A short path, as sockets live in it.
	scratch, err := os.MkdirTemp("/tmp", "berth-test-")
	if err != nil {
		t.Fatal(err)
	}
	defer func() {
		if err := errors.Join(os.RemoveAll(scratch), RemoveCgroups(filepath.Base(scratch))); err != nil {
			t.Errorf("cleaning up the host: %v", err)
		}
	}()
	var pattern []string
	for name := range strings.SplitSeq(t.Name(), "/") {
		pattern = append(pattern, "^"+regexp.QuoteMeta(name)+"$")
	}
	ctx, cancel := context.WithTimeout(t.Context(), limit+time.Minute)
	defer cancel()
	command := exec.CommandContext(ctx, "unshare", "--net", "--mount", "--uts", "--ipc", "--pid", "--fork", "--kill-child", "--mount-proc",
		"tini", "--", os.Args[0], "-test.run="+strings.Join(pattern, "/"), "-test.v", "-test.timeout="+limit.String())
	command.Env = append(slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(entry), "=")
		return strings.HasSuffix(name, "_PROXY") || strings.HasPrefix(name, "DOCKER_")
	}), scratchEnv+"="+scratch, "HOME="+scratch)
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	output, err := command.CombinedOutput()
	// The prefix keeps tools that count results from counting the inner ones.
	inner := "| " + strings.ReplaceAll(string(output), "\n", "\n| ")
	if err != nil || !strings.Contains(inner, "--- PASS: "+t.Name()+" ") {
		t.Fatalf("inside the host (%v):\n%s", err, inner)
	}
	t.Log("\n" + inner)
}

// Cgroups lists a cgroup of the top level in each hierarchy, with its children.
func Cgroups(name string) (groups []string) {
	roots, _ := filepath.Glob(filepath.Join("/sys/fs/cgroup/*", name))
	for _, root := range append(roots, filepath.Join("/sys/fs/cgroup", name)) {
		_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				groups = append(groups, path)
			}
			return nil
		})
	}
	return groups
}

// RemoveCgroups removes them, children first.
func RemoveCgroups(name string) error {
	for _, group := range slices.Backward(Cgroups(name)) {
		if err := os.Remove(group); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("removing a cgroup: %w", err)
		}
	}
	return nil
}

// furnish gives the host its own /run, /var/lib, /var/log and /etc.
func (h *Host) furnish() {
	h.Shell(`cd "$1"
		mkdir lib log etc etc-work
		mount -t tmpfs -o mode=755 tmpfs /run
		mount --bind lib /var/lib
		mount --bind log /var/log
		mount -t overlay -o "lowerdir=/etc,upperdir=$1/etc,workdir=$1/etc-work" overlay /etc
		mount --make-rshared /
		rm -rf /etc/berth /etc/cni /etc/containerd /etc/docker /etc/resolv.conf /etc/hosts
		printf 'nameserver 192.0.2.53\nsearch example.test\n' >/etc/resolv.conf
		printf '127.0.0.1 localhost\n192.0.2.77 only-on-the-node\n' >/etc/hosts
		echo Test-Host >/proc/sys/kernel/hostname
		ip link set lo up
		echo 0 >/proc/sys/net/ipv4/ip_forward`, h.Dir)
}
