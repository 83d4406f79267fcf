package hostports

import (
	"fmt"
	"net/netip"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/host/listeners"
)

// Clash is a host port on which a program of the machine listens.
type Clash struct {
	Protocol v1.Protocol
	Socket   listeners.Socket
}

// Describe names the port and its holder.
func (c Clash) Describe(holder string) string {
	text := fmt.Sprintf("host port %d/%s is held by %s", c.Socket.Address.Port(), c.Protocol, holder)
	if address := c.Socket.Address.Addr(); !address.IsUnspecified() {
		text += " on " + address.String()
	}
	return text
}

func (f forwarding) heldBy(sockets []listeners.Socket) []listeners.Socket {
	return slices.DeleteFunc(slices.Clone(sockets), func(s listeners.Socket) bool { return !s.Overlaps(f.protocol(), f.From) })
}

func clashesOf(forwardings []forwarding, sockets []listeners.Socket) (clashes []Clash) {
	for _, f := range forwardings {
		for _, socket := range f.heldBy(sockets) {
			clashes = append(clashes, Clash{f.Protocol, socket})
		}
	}
	return clashes
}

// InUse lists the clashes that a pod with these ports would have.
func InUse(ports []v1.ContainerPort) ([]Clash, error) {
	wanted := forwardingsOf(netip.Addr{}, ports)
	if len(wanted) == 0 {
		return nil, nil
	}
	sockets, err := listeners.List()
	return clashesOf(wanted, sockets), err
}

// Clashes has an entry for each pod with open ports.
func (f Folder) Clashes() (map[types.UID][]Clash, error) {
	uids, _ := f.pods()
	if len(uids) == 0 {
		return nil, nil
	}
	sockets, err := listeners.List()
	clashes := map[types.UID][]Clash{}
	for _, uid := range uids {
		clashes[uid] = clashesOf(f.load(uid), sockets)
	}
	return clashes, err
}
