package main

import (
	"errors"
	"net"
	"os"
	"sync"
)

const healthFile = "/tmp/healthy"

// health shows to probes as a file and as TCP port 9090.
type health struct {
	mu   sync.Mutex
	port net.Listener
}

func (h *health) set(healthy bool) (err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !healthy {
		return errors.Join(os.Remove(healthFile), h.port.Close())
	}
	h.port, err = net.Listen("tcp", ":9090")
	return errors.Join(err, os.WriteFile(healthFile, nil, 0o644))
}
