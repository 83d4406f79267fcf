package main

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// transportHeader is the length of SCTP's. Like those of TCP and UDP, it begins with the two ports.
const transportHeader = 12

// addPackets adds the routes for single packets of SCTP, which the kernel may have no sockets for. They need NET_RAW.
func addPackets(route func(string, func(*http.Request, string) (string, error))) {
	var mu sync.Mutex
	var heard []string
	route("/listen-sctp", func(*http.Request, string) (string, error) {
		conn, err := net.ListenPacket(fmt.Sprint("ip4:", unix.IPPROTO_SCTP), "0.0.0.0")
		if err != nil {
			return "", fmt.Errorf("opening a raw socket: %w", err)
		}
		go func() {
			for buffer := make([]byte, 1500); ; {
				if n, _, err := conn.ReadFrom(buffer); err == nil && n > transportHeader {
					mu.Lock()
					heard = append(heard, string(buffer[transportHeader:n]))
					mu.Unlock()
				}
			}
		}()
		return "", nil
	})
	route("/heard-sctp", func(*http.Request, string) (string, error) {
		mu.Lock()
		defer mu.Unlock()
		return strings.Join(heard, " "), nil
	})
	// Its argument is "SOURCE ADDRESS:PORT WORD".
	route("/send-sctp", func(_ *http.Request, arg string) (string, error) {
		words := strings.Fields(arg)
		return "", sendPacket(netip.MustParseAddr(words[0]), netip.MustParseAddrPort(words[1]), words[2])
	})
}

func sendPacket(from netip.Addr, to netip.AddrPort, word string) error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_RAW, unix.IPPROTO_RAW)
	if err != nil {
		return fmt.Errorf("opening a raw socket: %w", err)
	}
	defer func() { _ = unix.Close(socket) }()
	// The kernel fills in the length, the ID and the checksum.
	packet := []byte{0x45, 0, 0, 0, 0, 0, 0, 0, 64, unix.IPPROTO_SCTP, 0, 0}
	packet = append(append(packet, from.AsSlice()...), to.Addr().AsSlice()...)
	header := make([]byte, transportHeader)
	binary.BigEndian.PutUint16(header, 40000)
	binary.BigEndian.PutUint16(header[2:], to.Port())
	if err := unix.Sendto(socket, append(append(packet, header...), word...), 0, &unix.SockaddrInet4{Addr: to.Addr().As4()}); err != nil {
		return fmt.Errorf("sending the packet: %w", err)
	}
	return nil
}
