package listeners

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestAListenerIsFoundAndAConnectedSocketIsNot(t *testing.T) {
	server, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = server.Close() }()
	client, err := net.DialUDP("udp", nil, &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 9})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = client.Close() }()
	sockets, err := List()
	if err != nil {
		t.Fatal(err)
	}
	find := func(protocol byte, address net.Addr) int {
		return slices.IndexFunc(sockets, func(s Socket) bool { return s.Protocol == protocol && s.Address.String() == address.String() })
	}
	if find(unix.IPPROTO_UDP, client.LocalAddr()) >= 0 {
		t.Error("a connected UDP socket is listed")
	}
	i := find(unix.IPPROTO_TCP, server.Addr())
	if i < 0 {
		t.Fatalf("%s is not among %v", server.Addr(), sockets)
	}
	if holder := (Holders{}).Describe(sockets[i], nil); !strings.HasSuffix(holder, fmt.Sprintf("(process %d)", os.Getpid())) {
		t.Errorf("the holder is %s", holder)
	}
}

func TestOverlaps(t *testing.T) {
	for _, c := range []struct {
		socket, port string
		want         bool
	}{
		{"0.0.0.0:22", "192.0.2.1:22", true}, {"127.0.0.53:22", "0.0.0.0:22", true}, {"192.0.2.1:22", "192.0.2.1:22", true},
		{"127.0.0.53:22", "192.0.2.1:22", false}, {"0.0.0.0:22", "0.0.0.0:23", false},
	} {
		socket, port := Socket{Protocol: unix.IPPROTO_TCP, Address: netip.MustParseAddrPort(c.socket)}, netip.MustParseAddrPort(c.port)
		if socket.Overlaps(unix.IPPROTO_TCP, port) != c.want || socket.Overlaps(unix.IPPROTO_UDP, port) {
			t.Errorf("%+v", c)
		}
	}
}
