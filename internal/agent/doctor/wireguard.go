package doctor

import (
	"fmt"
	"strings"

	"berth/internal/agent/host/node"
	"berth/internal/agent/network/wireguard"
	"berth/status"
)

// checkWireGuard has nothing to say of a cluster that does not encrypt.
func (e examination) checkWireGuard() []Finding {
	s := e.server()
	if !s.encrypts && !wireguard.HasLink() {
		return nil
	}
	if problem := status.NoWireGuard().In(s.conditions); problem != nil {
		return failedWith(problem, "see the agent's log")
	}
	if !isRoot() {
		return needsRoot("WireGuard's peers")
	}
	if !wireguard.HasLink() && node.Holder(e.LockFile) <= 0 {
		return warning("the cluster encrypts, and the link "+wireguard.LinkName+" is not there yet", "start the agent")
	}
	if !wireguard.HasLink() {
		return failed("the cluster encrypts, and the agent has no link "+wireguard.LinkName, "see its log, and check that modprobe wireguard works")
	}
	link, err := wireguard.Inspect()
	if err != nil {
		return failedWith(err, "see the agent's log")
	}
	if len(link.Silent) > 0 {
		return warning(fmt.Sprintf("%d of %d other nodes have no session with this one, such as that with %s", len(link.Silent), link.Peers, strings.Join(link.Silent[0], " and ")),
			fmt.Sprintf("if they are up, open UDP port %d between the nodes, and if both are behind NAT, forward it to one of them", link.Port))
	}
	return fine(fmt.Sprintf("on UDP port %d, with a session to each of %d other nodes", link.Port, link.Peers))
}
