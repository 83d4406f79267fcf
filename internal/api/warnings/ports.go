package warnings

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// These stand for whatever a port has in their place, so that no port is compared with every other.
const (
	someHostPort = -1
	someHostIP   = "*"
)

type portUse struct {
	port     int32
	protocol v1.Protocol
	hostPort int32
	hostIP   string
}

// seenPorts are those of a pod's earlier containers and entries.
type seenPorts struct {
	names sets.Set[string]
	uses  sets.Set[portUse]
}

// overlaps adds a port, and reports whether an earlier one has its number without a host port or host address that sets the two apart.
func (s seenPorts) overlaps(port v1.ContainerPort) bool {
	on := func(hostPort int32, hostIP string) portUse {
		return portUse{port.ContainerPort, port.Protocol, hostPort, hostIP}
	}
	rivals := []portUse{on(0, someHostIP), on(port.HostPort, ""), on(port.HostPort, port.HostIP)}
	if port.HostPort == 0 {
		rivals = append(rivals, on(someHostPort, someHostIP))
	}
	if port.HostIP == "" {
		rivals = append(rivals, on(port.HostPort, someHostIP))
	}
	found := s.uses.HasAny(rivals...)
	s.uses.Insert(on(port.HostPort, port.HostIP), on(port.HostPort, someHostIP), on(someHostPort, someHostIP))
	return found
}

func (l *list) ports(at *field.Path, ports []v1.ContainerPort, seen seenPorts) {
	for i, port := range ports {
		l.addIf(seen.overlaps(port), at.Index(i), "repeats an earlier port of the pod")
		l.addIf(port.Name != "" && repeats(seen.names, port.Name), at.Index(i), "has the name of an earlier port, which Services will take")
		l.addIf(port.HostIP != "" && port.HostPort == 0, at.Index(i), "hostIP has no effect without hostPort")
	}
}
