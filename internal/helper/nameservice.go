package helper

import (
	"context"
	"os"
	"sync"
	"syscall"
	"time"

	"berth/internal/backoff"
	"berth/internal/helper/dns"
	"berth/internal/helper/names"
)

// nameService runs the DNS server that the settings ask for.
type nameService struct {
	handler *dns.Handler

	mu       sync.Mutex
	settings names.Settings
	// server is nil on a node that has no cluster DNS.
	server *dns.Server
}

func newNameService(folder *os.Root) *nameService {
	return &nameService{handler: dns.NewHandler(names.NewTable(folder))}
}

// adopt serves a predecessor's sockets, if it had any.
func (n *nameService) adopt(sockets []*os.File, settings names.Settings) (err error) {
	if len(sockets) < 2 {
		return nil
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.handler.Configure(settings)
	n.server, err = dns.Adopt(sockets[0], sockets[1], n.handler)
	return err
}

func (n *nameService) configure(settings names.Settings) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.settings = settings
	return n.apply()
}

// keepTrying is for a port that is still held at the start, as by a predecessor that is finishing its questions.
func (n *nameService) keepTrying(ctx context.Context) {
	retry := backoff.Policy{Start: 50 * time.Millisecond, Max: time.Second}
	for failures := 1; backoff.Wait(ctx, retry.Delay(failures)) == nil; failures++ {
		n.mu.Lock()
		err := n.apply()
		n.mu.Unlock()
		if err == nil {
			return
		}
	}
}

// apply needs the mutex.
func (n *nameService) apply() (err error) {
	settings := n.settings
	n.handler.Configure(settings)
	if n.server != nil && n.server.Address() != settings.Address {
		ended, end := context.WithCancel(context.Background())
		end()
		n.server.Stop(ended)
		n.server = nil
	}
	if n.server == nil && settings.Address.IsValid() {
		n.server, err = dns.Listen(settings.Address, n.handler)
	}
	return err
}

func (n *nameService) answers() bool { return len(n.sockets()) > 0 }

func (n *nameService) sockets() []syscall.Conn {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.server == nil {
		return nil
	}
	return n.server.Sockets()
}

func (n *nameService) stop(ctx context.Context) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.server != nil {
		n.server.Stop(ctx)
	}
}
