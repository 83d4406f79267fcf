package podspec

import (
	"testing"

	v1 "k8s.io/api/core/v1"
)

func TestHostPortsOverlap(t *testing.T) {
	port := func(ip string, protocol v1.Protocol) v1.ContainerPort {
		return v1.ContainerPort{HostPort: 80, HostIP: ip, Protocol: protocol}
	}
	for other, want := range map[v1.ContainerPort]bool{
		port("10.0.0.1", v1.ProtocolTCP): true, port("", v1.ProtocolTCP): true, port("0.0.0.0", v1.ProtocolTCP): true,
		port("10.0.0.2", v1.ProtocolTCP): false, port("", v1.ProtocolUDP): false, {HostPort: 81, Protocol: v1.ProtocolTCP}: false,
	} {
		if mine := port("10.0.0.1", v1.ProtocolTCP); PortsOverlap(mine, other) != want || PortsOverlap(other, mine) != want {
			t.Errorf("%+v: want %v", other, want)
		}
	}
}
