// Package machine gives a test a Debian of its own with a booted systemd, in a container or in qemu.
package machine

import (
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"berth/test/framework/host"
)

// rootsEnv names a folder that keeps the bootstrapped roots between runs.
const rootsEnv = "BERTH_TEST_ROOTS"

// Machine is seen from outside.
type Machine struct {
	// Check has the assertions. It is no host of its own.
	Check *host.Host
	// KernelArgs are added to a virtual machine's command line at its next boot.
	KernelArgs string
	// dir is a scratch folder, and root the machine's files before its first boot.
	dir, root string
	// timeout bounds every wait, and pause is the time between its looks.
	timeout, pause time.Duration
	// start powers the machine on, and execute runs a script in it.
	start   func() *exec.Cmd
	execute func(ctx context.Context, script string) (output string, err error)
	process *os.Process
	off     chan struct{}
}

// newMachine prepares a root with Berth's packages in /packages, and what they depend on in apt's cache.
func newMachine(t *testing.T, kind string, timeout time.Duration, extraPackages ...string) *Machine {
	debs, _ := filepath.Glob(host.Program("packages/*.deb"))
	if os.Geteuid() != 0 || len(debs) != 2 {
		t.Fatal("this test needs root and the built packages; run make test-packages or make test-vm")
	}
	// A short path, as a socket lives in it.
	dir, err := os.MkdirTemp("/tmp", "berth-test-")
	m := &Machine{Check: &host.Host{T: t}, dir: dir, root: filepath.Join(dir, "root"), timeout: timeout, pause: 150 * time.Millisecond}
	m.Check.Must(err)
	t.Cleanup(func() { m.Check.Must(os.RemoveAll(dir)) })
	bootstrap := func(root string) {
		m.Check.Run("../../scripts/test-root.sh", append([]string{root}, extraPackages...)...)
	}
	if roots := os.Getenv(rootsEnv); roots == "" {
		bootstrap(m.root)
	} else {
		kept := filepath.Join(roots, kind)
		if _, err := os.Stat(kept); err != nil {
			bootstrap(kept + ".new")
			m.Check.Must(os.Rename(kept+".new", kept))
		}
		m.Check.Run("cp", "-a", kept, m.root)
	}
	m.Check.Shell(`cp -r "$2" "$1/packages"
		cp "$3" "$4" "$(command -v busybox)" "$1/usr/local/bin/"
		mkdir "$1/evidence"
		chroot "$1" sh -c 'apt-get install -y -qq --download-only --no-install-recommends /packages/*.deb'
		ln -s ../uplink.service "$1/etc/systemd/system/multi-user.target.wants/"`, m.root, host.Program("packages"), host.Program("kubectl"), host.Program("etcd"))
	m.Check.Write(filepath.Join(m.root, "etc/systemd/system/uplink.service"), uplinkUnit)
	m.Check.Write(filepath.Join(m.root, "etc/systemd/system.conf.d/stop.conf"), fmt.Sprintf("[Manager]\nDefaultTimeoutStopSec=%d\n", m.stopTimeout()))
	m.writeImage(filepath.Join(m.root, ImageArchive))
	return m
}

// stopTimeout is the seconds that systemd gives a unit to stop. It is short, so that a test can outlast it.
func (m *Machine) stopTimeout() int { return 2 + int(m.timeout/time.Minute)*2 }

// uplinkUnit stands for the machine's network. Its link leads nowhere.
const uplinkUnit = `[Unit]
Wants=network.target
Before=network.target
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/sh -ec 'ip link add uplink type bridge; ip address add 192.0.2.1/24 dev uplink; ip link set uplink up; ip route add default dev uplink'
ExecStop=/bin/sh -ec 'ip link delete uplink; echo network down >>/evidence/log'
`

// powerOn is the first boot. The power is cut when the test ends.
func (m *Machine) powerOn() {
	m.Check.T.Cleanup(func() {
		if m.process != nil {
			m.explainFailure()
			// It may have ended by itself.
			_ = m.process.Kill()
			<-m.off
		}
	})
	m.boot()
}

// boot returns once systemd has started all its units.
func (m *Machine) boot() {
	m.Check.T.Helper()
	console, err := os.Create(filepath.Join(m.dir, "console"))
	m.Check.Must(err)
	command, off := m.start(), make(chan struct{})
	command.Stdout, command.Stderr, command.SysProcAttr = console, console, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	m.Check.Must(command.Start())
	m.Check.Must(console.Close())
	m.process, m.off = command.Process, off
	go func() {
		// A container that reboots exits with a code of its own.
		_ = command.Wait()
		close(off)
	}()
	m.Await(`case $(systemctl is-system-running) in running | degraded) ;; *) exit 1 ;; esac`)
}

func (m *Machine) explainFailure() {
	if t := m.Check.T; t.Failed() {
		journal, _ := m.Try("journalctl --no-pager --no-hostname -u 'berth*' -u init.scope | grep -v -e '\\.mount:' -e 0x -e '\\.go:' | tail -n 100; cat /evidence/log")
		console := m.Check.Read(filepath.Join(m.dir, "console"))
		t.Logf("the console's end:\n%s\nthe journal's end:\n%s", console[max(0, len(console)-2000):], journal)
	}
}

// Reboot has systemd shut the machine down, and boots it again.
func (m *Machine) Reboot() {
	m.Check.T.Helper()
	// The delay lets this script's answer out.
	m.Shell("systemd-run --quiet --on-active=0.2 --timer-property=AccuracySec=10ms systemctl reboot")
	select {
	case <-m.off:
	case <-time.After(m.timeout):
		m.Check.T.Fatalf("the machine is still up after %s", m.timeout)
	}
	m.boot()
}

// CutPower ends a virtual machine between two instructions, and boots it again.
func (m *Machine) CutPower() {
	m.Check.T.Helper()
	m.Check.Must(m.process.Kill())
	<-m.off
	m.boot()
}

// Try runs a script as root, until a line fails. It returns all that the script printed.
func (m *Machine) Try(script string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), m.timeout)
	defer cancel()
	output, err := m.execute(ctx, `set -e; exec 2>&1; cd /
		export HOME=/root PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin DEBIAN_FRONTEND=noninteractive KUBECONFIG=/var/lib/berth-controlplane/admin.kubeconfig
		`+script)
	return strings.TrimSpace(output), err
}

// Shell is Try for a script that must succeed.
func (m *Machine) Shell(script string) string {
	m.Check.T.Helper()
	output, err := m.Try(script)
	if err != nil {
		m.Check.T.Fatalf("%s\n%v\n%s", script, err, output)
	}
	return output
}

// Expect fails the test unless a script succeeds and prints exactly that.
func (m *Machine) Expect(script, want string) {
	m.Check.T.Helper()
	host.Equal(m.Check, script, m.Shell(script), want)
}

// Await repeats a script until it succeeds and prints every part.
func (m *Machine) Await(script string, parts ...string) string {
	m.Check.T.Helper()
	ticker := time.NewTicker(m.pause)
	defer ticker.Stop()
	for start := time.Now(); ; <-ticker.C {
		output, err := m.Try(script)
		if err == nil {
			err = host.Missing(output, parts...)
			if err == nil {
				return output
			}
		}
		if time.Since(start) > m.timeout {
			m.Check.T.Fatalf("%s\nstill after %s: %v\n%s", script, m.timeout, err, output)
		}
	}
}

// Write writes a file in the machine, and makes its folder.
func (m *Machine) Write(path, content string) {
	m.Check.T.Helper()
	m.Shell(fmt.Sprintf("mkdir -p %s; echo %s | base64 -d >%s", filepath.Dir(path), base64.StdEncoding.EncodeToString([]byte(content)), path))
}

// Property returns one of a unit's.
func (m *Machine) Property(unit, name string) string {
	m.Check.T.Helper()
	return m.Shell("systemctl show --value -p " + name + " " + unit)
}

// Install installs one of Berth's packages with what it depends on.
func (m *Machine) Install(name string) {
	m.Check.T.Helper()
	m.Shell("apt-get install -y -qq --no-install-recommends /packages/" + name + "_*.deb")
}

// Step runs a part of a test. Parts build on each other, so one that fails ends the test.
func (m *Machine) Step(name string, step func(*Machine)) {
	outer := m.Check.T
	passed := outer.Run(name, func(t *testing.T) {
		m.Check.T = t
		step(m)
	})
	m.Check.T = outer
	if !passed {
		outer.FailNow()
	}
}
