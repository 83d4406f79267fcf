package hostports

import (
	"fmt"
	"net/netip"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/host/listeners"
)

// Conflict is a host port on which a program of the machine listens.
type Conflict struct {
	Protocol v1.Protocol
	Socket   listeners.Socket
}

// Describe names the port and its holder.
func (c Conflict) Describe(holder string) string {
	text := fmt.Sprintf("host port %d/%s is held by %s", c.Socket.Address.Port(), c.Protocol, holder)
	if address := c.Socket.Address.Addr(); !address.IsUnspecified() {
		text += " on " + address.String()
	}
	return text
}

func (f forwarding) heldBy(sockets []listeners.Socket) []listeners.Socket {
	return slices.DeleteFunc(slices.Clone(sockets), func(s listeners.Socket) bool { return !s.Overlaps(f.protocol(), f.From) })
}

func conflictsOf(forwardings []forwarding, sockets []listeners.Socket) (conflicts []Conflict) {
	for _, f := range forwardings {
		for _, socket := range f.heldBy(sockets) {
			conflicts = append(conflicts, Conflict{f.Protocol, socket})
		}
	}
	return conflicts
}

// InUse lists the conflicts that a pod with these ports would have.
func InUse(ports []v1.ContainerPort) ([]Conflict, error) {
	wanted := forwardingsOf(netip.Addr{}, ports)
	if len(wanted) == 0 {
		return nil, nil
	}
	sockets, err := listeners.List()
	return conflictsOf(wanted, sockets), err
}

// Conflicts has an entry for each pod with open ports.
func (f Folder) Conflicts() (map[types.UID][]Conflict, error) {
	uids, _ := f.pods()
	if len(uids) == 0 {
		return nil, nil
	}
	sockets, err := listeners.List()
	conflicts := map[types.UID][]Conflict{}
	for _, uid := range uids {
		conflicts[uid] = conflictsOf(f.load(uid), sockets)
	}
	return conflicts, err
}
