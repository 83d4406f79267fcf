package helper

import (
	"context"
	"errors"
	"os"
	"sync"
	"syscall"

	"berth/internal/helper/dns"
	"berth/internal/helper/names"
	"berth/internal/helper/sockets"
)

// nameService runs the DNS server that the settings ask for.
type nameService struct {
	handler *dns.Handler

	mu       sync.Mutex
	settings names.Settings
	// server is nil while the settings have no address.
	server *dns.Server
}

// nameServices has one for each view. One without settings has no socket.
type nameServices map[names.View]*nameService

func newNameServices(folder *os.Root) nameServices {
	cluster := names.NewTable(folder, names.Cluster, nil)
	return nameServices{
		names.Cluster: {handler: dns.NewHandler(cluster)},
		names.Local:   {handler: dns.NewHandler(names.NewTable(folder, names.Local, cluster))},
	}
}

// start first serves those of a predecessor's pairs of sockets that the settings still ask for.
func (all nameServices) start(inherited []*os.File, settings map[names.View]names.Settings) error {
	var errs []error
	for view, service := range all {
		for pair := inherited; len(pair) >= 2; pair = pair[2:] {
			if address := settings[view].Address; address.IsValid() && sockets.BoundTo(pair[0]) == address {
				errs = append(errs, service.adopt(pair[0], pair[1], settings[view]))
			}
		}
		errs = append(errs, service.configure(settings[view]))
	}
	return errors.Join(errs...)
}

func (all nameServices) answers() bool { return len(all.sockets()) > 0 }

func (all nameServices) sockets() (open []syscall.Conn) {
	for _, view := range names.Views() {
		open = append(open, all[view].sockets()...)
	}
	return open
}

func (n *nameService) adopt(udp, tcp *os.File, settings names.Settings) (err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.handler.Configure(settings)
	n.server, err = dns.Adopt(udp, tcp, n.handler)
	return err
}

func (n *nameService) configure(settings names.Settings) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.settings = settings
	return n.apply()
}

func (n *nameService) retry() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.apply()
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
