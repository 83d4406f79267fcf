package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/prometheus/procfs"

	"berth/internal/agent/host/listeners"
	"berth/internal/agent/host/node"
)

// port is one that the agent or its helper listens on.
type port struct {
	protocol string
	// An address that is not valid stands for all.
	address netip.Addr
	number  uint16
	// otherwise is the remedy, besides stopping the holder.
	otherwise string
}

func (p port) String() string { return fmt.Sprintf("%d/%s", p.number, p.protocol) }

// checkPorts reads the kernel's tables. Trying the ports themselves could take them from an agent that is just starting.
func (e examination) checkPorts() []Finding {
	ports, problems := e.ports()
	var states []string
	for _, p := range ports {
		socket, taken, err := listenerOn(p)
		if err != nil {
			return failed("cannot list the sockets: "+err.Error(), "mount /proc")
		}
		if !taken {
			states = append(states, p.String()+" is free")
			continue
		}
		owner, ownerName := node.Holder(e.LockFile), "agent"
		if p.address == e.ClusterNetwork.NameServer(true).Addr() && p.address.IsValid() {
			owner, ownerName = e.Helper.PID(), "helper"
		}
		if !isRoot() {
			problems = append(problems, needsRoot("whether it is the "+ownerName+" that holds "+p.String())...)
		} else if pid, holder := listeners.HolderOf(socket, owner); pid != 0 && pid == owner {
			states = append(states, p.String()+" is the running "+ownerName+"'s")
		} else {
			problems = append(problems, failed(p.String()+" is held by "+holder, "stop that, or "+p.otherwise)...)
		}
	}
	return orFine(problems, strings.Join(states, ", "))
}

func (e examination) ports() (ports []port, problems []Finding) {
	if status, err := net.ResolveTCPAddr("tcp", e.StatusAddr); err != nil {
		problems = failed("--status-addr: "+err.Error(), "write it as ADDRESS:PORT, such as 127.0.0.1:10255")
	} else {
		address := status.AddrPort().Addr().Unmap()
		ports = []port{{"tcp", address, uint16(status.Port), "choose another --status-addr"}}
		problems = checkLocal("--status-addr", address)
	}
	problems = append(problems, checkNodeIP(e.NodeIP)...)
	if e.Kubeconfig == "" {
		return ports, problems
	}
	if e.Port != 0 {
		ports = append(ports, port{"tcp", e.Address, e.Port, "choose another --port"})
		problems = append(problems, checkLocal("--address", e.Address)...)
	}
	if e.underBerth() || e.servesCluster() {
		ports = append(ports, port{"udp", netip.IPv4Unspecified(), e.ClusterNetwork.DrainPort, "choose another --drain-port on every node"})
	}
	if dns := e.ClusterNetwork.NameServer(e.underBerth()); dns.IsValid() {
		for _, protocol := range []string{"udp", "tcp"} {
			ports = append(ports, port{protocol, dns.Addr(), dns.Port(), "name another DNS server with --cluster-dns"})
		}
	}
	return ports, problems
}

func isAny(address netip.Addr) bool { return !address.IsValid() || address.IsUnspecified() }

func checkLocal(flag string, address netip.Addr) []Finding {
	if isAny(address) {
		return nil
	}
	// Port 0 is in nobody's way.
	trial, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(address, 0)))
	if err != nil {
		return failed(fmt.Sprintf("%s is not an address of this machine", address), "set "+flag+" to one that ip address shows")
	}
	_ = trial.Close()
	return nil
}

// checkNodeIP only warns, as the address may be one that is translated to the machine's.
func checkNodeIP(address netip.Addr) []Finding {
	if checkLocal("--node-ip", address) == nil {
		return nil
	}
	return warning(fmt.Sprintf("--node-ip is %s, which is not an address of this machine", address), "remove node-ip, and the node follows its address by itself")
}

// listenerOn returns the inode of a socket that is in the port's way.
func listenerOn(p port) (inode uint64, found bool, err error) {
	const tcpListen = 10
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return 0, false, fmt.Errorf("opening /proc: %w", err)
	}
	var v4, v6 procfs.NetIPSocket
	var v4Err, v6Err error
	//nolint:staticcheck // netlink, which procfs advises, needs kernel modules that small kernels lack.
	if p.protocol == "tcp" {
		v4, v4Err = asSockets(proc.NetTCP())
		v6, v6Err = asSockets(proc.NetTCP6())
	} else {
		v4, v4Err = asSockets(proc.NetUDP())
		v6, v6Err = asSockets(proc.NetUDP6())
	}
	if errors.Is(v6Err, fs.ErrNotExist) {
		v6Err = nil
	}
	for _, socket := range slices.Concat(v4, v6) {
		address, _ := netip.AddrFromSlice(socket.LocalAddr)
		if socket.LocalPort == uint64(p.number) && (p.protocol == "udp" || socket.St == tcpListen) &&
			(isAny(address.Unmap()) || isAny(p.address) || address.Unmap() == p.address) {
			return socket.Inode, true, nil
		}
	}
	return 0, false, errors.Join(v4Err, v6Err)
}

func asSockets[Table procfs.NetTCP | procfs.NetUDP](table Table, err error) (procfs.NetIPSocket, error) {
	return procfs.NetIPSocket(table), err
}
