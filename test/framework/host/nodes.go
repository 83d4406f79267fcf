package host

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// LANAddress is the test's own host, as its nodes reach it. It is their gateway.
const LANAddress = "198.51.100.1"

// Node is one more machine, with a network, mounts, a host name and a runtime of its own.
// It shares the registry and the evidence with the test's host, on which the control plane runs.
type Node struct {
	*Host
	IP string
	// Agent is set by Join.
	Agent *Agent
	lan   *Host
	// port is its place on the bridge.
	port, bridge string
}

// AddNode makes a machine on the host's LAN, and starts its runtime. With "" it has none.
func (h *Host) AddNode(name, runtime string) *Node {
	h.T.Helper()
	return h.addNode(name, runtime, "lan", "198.51.100.")
}

// AddDistantNode makes a machine in another subnet, to which the host routes. It must not be the first.
func (h *Host) AddDistantNode(name, runtime string) *Node {
	h.T.Helper()
	h.Shell(`ip link add wan type bridge; ip addr add 203.0.113.1/24 dev wan; ip link set wan up; echo 1 >/proc/sys/net/ipv4/ip_forward`)
	return h.addNode(name, runtime, "wan", "203.0.113.")
}

func (h *Host) addNode(name, runtime, bridge, subnet string) *Node {
	h.T.Helper()
	if len(h.nodes) == 0 {
		h.Shell(`ip link add lan type bridge; ip addr add "$1/24" dev lan; ip link set lan up`, LANAddress)
	}
	holder := h.Start("unshare", "--net", "--mount", "--uts", "--ipc", "sh", "-c", "echo apart; exec sleep infinity")
	h.Eventually(func() error { return Missing(holder.Output(), "apart") })
	n := &Node{lan: h, bridge: bridge, IP: fmt.Sprint(subnet, 11+len(h.nodes)), port: fmt.Sprint("port", len(h.nodes)), Host: &Host{
		T: h.T, Name: name, Runtime: runtime, Dir: filepath.Join(h.Dir, name), Cgroup: h.Cgroup + "/" + name,
		Registry: h.Registry, Evidence: h.Evidence, AgentProgram: h.AgentProgram, Terse: h.Terse,
		daemons: map[string]*Process{}, holder: holder.command.Process.Pid,
	}}
	h.nodes = append(h.nodes, n)
	h.Must(os.Mkdir(n.Dir, 0o755))
	h.Shell(`ip link add "$1" type veth peer name eth0 netns "$2"; ip link set "$1" master "$3" up`, n.port, strconv.Itoa(n.holder), bridge)
	// /etc is copied, as overlays cannot be stacked at will.
	n.Shell(`cd "$1"
		mkdir lib log
		cp -a /etc etc
		mount -t tmpfs -o mode=755 tmpfs /run
		mount --bind lib /var/lib
		mount --bind log /var/log
		mount --bind etc /etc
		mount --make-rshared /
		rm -rf /etc/berth
		echo "$2" >/proc/sys/kernel/hostname
		echo 0 >/proc/sys/net/ipv4/ip_forward
		ip link set lo up
		ip addr add "$3/24" dev eth0
		ip link set eth0 up
		ip route add default via "$4"`, n.Dir, name, n.IP, subnet+"1")
	h.Must(n.InNetwork(func() error {
		listener, err := net.Listen("tcp4", strings.Replace(h.Registry.Address, "localhost", "127.0.0.1", 1))
		if err != nil {
			return fmt.Errorf("opening the registry's port on the node: %w", err)
		}
		h.serve(listener, http.HandlerFunc(h.Registry.answer))
		return nil
	}))
	if runtime != "" {
		n.StartRuntime()
	}
	return n
}

// Join has the node join a control plane that was started after the first AddNode, and starts its agent.
func (n *Node) Join(plane *ControlPlane, agentFlags ...string) {
	n.T.Helper()
	n.Run(Program("berth-agent"), plane.JoinArgs(LANAddress+":6443")...)
	n.Agent = n.StartAgent(agentFlags...)
}

// Disconnect drops every packet to and from the node, and tells nobody.
func (n *Node) Disconnect() { n.lan.Run("ip", "link", "set", n.port, "nomaster") }

// Reconnect undoes Disconnect.
func (n *Node) Reconnect() { n.lan.Run("ip", "link", "set", n.port, "master", n.bridge) }

// Path is where the test finds a file of this machine.
func (h *Host) Path(path string) string {
	if h.holder == 0 {
		return path
	}
	return fmt.Sprintf("/proc/%d/root%s", h.holder, path)
}

func (h *Host) command(ctx context.Context, program string, args []string) *exec.Cmd {
	if h.holder == 0 {
		return exec.CommandContext(ctx, program, args...)
	}
	return exec.CommandContext(ctx, "nsenter", slices.Concat([]string{"--target", strconv.Itoa(h.holder), "--net", "--mount", "--uts", "--ipc", program}, args)...)
}
