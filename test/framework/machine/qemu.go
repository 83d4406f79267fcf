package machine

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"testing"
	"time"

	"berth/test/framework/example"
	"berth/test/framework/postgres"
)

// Virtual boots Debian's kernel in qemu, with cgroup v2, containerd, a Docker that is not enabled, and no network device.
func Virtual(t *testing.T) *Machine { return virtual(t, "vm", func(*Machine) {}) }

// VirtualWithStorage also has an NFS server, the tools for XFS and ext4, and PostgreSQL's image in PostgresArchive.
func VirtualWithStorage(t *testing.T) *Machine {
	addImage := func(m *Machine) {
		m.writeArchive(filepath.Join(m.root, PostgresArchive), PostgresImage, postgres.Image(m.Check))
	}
	return virtual(t, "storage", addImage, "nfs-kernel-server", "xfsprogs", "e2fsprogs")
}

// VirtualWithExample also has the archives of the example's images in ExampleImages.
func VirtualWithExample(t *testing.T) *Machine {
	return virtual(t, "vm", func(m *Machine) { example.WriteImages(m.Check, filepath.Join(m.root, ExampleImages)) })
}

// VirtualWithTcpdump also has that program.
func VirtualWithTcpdump(t *testing.T) *Machine {
	return virtual(t, "vm", func(m *Machine) {
		m.Check.Shell(`DEBIAN_FRONTEND=noninteractive chroot "$1" apt-get install -y -qq --no-install-recommends tcpdump`, m.root)
	})
}

// ExampleImages is a folder of the machine.
const ExampleImages = "/example-images"

// containerTypes are those that Debian 12's policy names and lacks.
const containerTypes = `(type container_t) (roletype system_r container_t)
(type container_file_t) (roletype object_r container_file_t)
(type container_ro_file_t) (roletype object_r container_ro_file_t)
`

// VirtualWithSELinux also has Debian's policy, which applies once KernelArgs turn SELinux on.
func VirtualWithSELinux(t *testing.T) *Machine {
	addTypes := func(m *Machine) {
		m.Check.Write(filepath.Join(m.root, "containers.cil"), containerTypes)
		m.Check.Run("chroot", m.root, "semodule", "--noreload", "--install=/containers.cil")
	}
	return virtual(t, "selinux", addTypes, "selinux-policy-default", "policycoreutils")
}

func virtual(t *testing.T, kind string, prepare func(*Machine), extraPackages ...string) *Machine {
	if runtime.GOARCH != "amd64" {
		t.Fatal("the virtual machine is amd64, and needs a machine of that kind to build it")
	}
	packages := []string{"linux-image-cloud-amd64", "udev", "qemu-guest-agent", "docker.io", "apparmor", "containernetworking-plugins", "iptables"}
	m := newMachine(t, kind, 5*time.Minute, append(packages, extraPackages...)...)
	prepare(m)
	disk, agent := filepath.Join(m.dir, "disk"), guestAgent(filepath.Join(m.dir, "agent.sock"))
	// Under emulation each boot's units count, and so does each look at the machine.
	m.pause = 3 * time.Second
	m.Check.Shell(`chroot "$1" systemctl --quiet disable docker.service docker.socket e2scrub_reap.service
		chroot "$1" systemctl --quiet mask getty.target timers.target`, m.root)
	m.Check.Shell(`PATH=$PATH:/usr/sbin; mke2fs -q -t ext4 -d "$1" "$2" 6G`, m.root, disk)
	m.start = func() *exec.Cmd {
		return exec.Command("qemu-system-x86_64", "-nodefaults", "-no-reboot", "-display", "none", "-serial", "stdio", "-accel", accelerator(), "-m", "2G", "-smp", "1",
			"-kernel", filepath.Join(m.root, "vmlinuz"), "-initrd", filepath.Join(m.root, "initrd.img"), "-append", "root=/dev/vda rw console=ttyS0 quiet panic=-1 mitigations=off "+m.KernelArgs,
			"-drive", "if=virtio,format=raw,cache=unsafe,file="+disk, "-device", "virtio-rng-pci", "-device", "virtio-serial",
			"-chardev", "socket,id=agent,server=on,wait=off,path="+string(agent), "-device", "virtserialport,chardev=agent,name=org.qemu.guest_agent.0")
	}
	m.execute = agent.execute
	m.powerOn()
	return m
}

// accelerator wants the processor's support too, as some virtual machines have a /dev/kvm that runs no ordinary kernel.
func accelerator() string {
	processor, _ := os.ReadFile("/proc/cpuinfo")
	if _, err := os.Stat("/dev/kvm"); err == nil && regexp.MustCompile(`\b(vmx|svm)\b`).Match(processor) {
		return "kvm"
	}
	return "tcg"
}

// guestAgent is the socket of qemu's agent in the machine.
type guestAgent string

type guestArguments struct {
	Path    string   `json:"path,omitempty"`
	Args    []string `json:"arg,omitempty"`
	Capture bool     `json:"capture-output,omitempty"`
	PID     int      `json:"pid,omitempty"`
}

type guestAnswer struct {
	ID     int32
	Error  struct{ Desc string }
	Return struct {
		PID, ExitCode, Signal int
		Exited                bool
		Output                []byte `json:"out-data"`
	}
}

type guestSession struct {
	conn  net.Conn
	lines *bufio.Reader
}

// call passes over the answers to earlier sessions that gave up.
func (s guestSession) call(command string, arguments guestArguments, limit time.Duration) (guestAnswer, error) {
	id := rand.Int32()
	err := errors.Join(s.conn.SetDeadline(time.Now().Add(limit)), json.NewEncoder(s.conn).Encode(struct {
		ID        int32          `json:"id"`
		Execute   string         `json:"execute"`
		Arguments guestArguments `json:"arguments"`
	}{id, command, arguments}))
	for err == nil {
		var line []byte
		var answer guestAnswer
		line, err = s.lines.ReadBytes('\n')
		if json.Unmarshal(line, &answer) != nil || answer.ID != id {
			continue
		}
		if answer.Error.Desc != "" {
			return answer, errors.New(answer.Error.Desc)
		}
		return answer, nil
	}
	return guestAnswer{}, fmt.Errorf("calling %s: %w", command, err)
}

func (a guestAgent) execute(ctx context.Context, script string) (string, error) {
	conn, err := net.Dial("unix", string(a))
	if err != nil {
		return "", fmt.Errorf("connecting to the guest agent: %w", err)
	}
	defer func() { _ = conn.Close() }()
	session := guestSession{conn, bufio.NewReader(conn)}
	// A script that is sent before the agent listens might run at any later time.
	if _, err := session.call("guest-ping", guestArguments{}, 20*time.Second); err != nil {
		return "", err
	}
	started, err := session.call("guest-exec", guestArguments{Path: "/bin/sh", Args: []string{"-c", script}, Capture: true}, time.Minute)
	ticker := time.NewTicker(100 * time.Millisecond)
	defer ticker.Stop()
	for ; err == nil && ctx.Err() == nil; <-ticker.C {
		var status guestAnswer
		status, err = session.call("guest-exec-status", guestArguments{PID: started.Return.PID}, time.Minute)
		if !status.Return.Exited {
			continue
		}
		if result := status.Return; result.ExitCode != 0 || result.Signal != 0 {
			err = fmt.Errorf("exit code %d, signal %d", result.ExitCode, result.Signal)
		}
		return string(status.Return.Output), err
	}
	return "", errors.Join(err, ctx.Err())
}
