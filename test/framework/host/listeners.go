package host

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
)

// MachineAnswer is what a program of Listen says.
const MachineAnswer = "machine"

// Holder is how Berth describes the program of Listen.
func Holder() string { return fmt.Sprintf(".test (process %d)", os.Getpid()) }

// Listen is a program of the machine that answers HTTP or datagrams until it is stopped.
func (h *Host) Listen(network, address string) (stop func()) {
	h.T.Helper()
	var socket io.Closer
	h.Must(h.InNetwork(func() error {
		if strings.HasPrefix(network, "udp") {
			conn, err := net.ListenPacket(network, address)
			if err != nil {
				return fmt.Errorf("listening for datagrams: %w", err)
			}
			socket = conn
			go answerDatagrams(conn)
			return nil
		}
		listener, err := net.Listen(network, address)
		if err != nil {
			return fmt.Errorf("listening for connections: %w", err)
		}
		socket = listener
		h.serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, MachineAnswer) }))
		return nil
	}))
	return func() { h.Must(socket.Close()) }
}

func answerDatagrams(conn net.PacketConn) {
	for buffer := make([]byte, 1<<16); ; {
		_, from, err := conn.ReadFrom(buffer)
		if err != nil {
			return
		}
		_, _ = conn.WriteTo([]byte(MachineAnswer), from)
	}
}
