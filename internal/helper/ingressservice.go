package helper

import (
	"context"
	"os"
	"runtime/debug"
	"sync"
	"syscall"

	"berth/internal/heaptrim"
	"berth/internal/helper/ingress"
	"berth/internal/helper/routing"
)

// ballastBytes spaces out the collections of a heap that is otherwise tiny. Its pages are never touched, and so take no memory.
const ballastBytes = 48 << 20

// ingressService runs the server that the settings ask for. It has none until they first do.
type ingressService struct {
	folder *os.Root

	mu       sync.Mutex
	settings routing.Settings
	server   *ingress.Server
	ballast  []byte
}

// configure takes those of a predecessor's sockets that the settings ask for.
func (i *ingressService) configure(settings routing.Settings, inherited []*os.File) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.settings = settings
	return i.apply(inherited)
}

func (i *ingressService) retry() error {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.apply(nil)
}

// apply needs the mutex.
func (i *ingressService) apply(inherited []*os.File) error {
	if i.server == nil && !i.settings.Listens() {
		return nil
	}
	if i.server == nil {
		i.server = ingress.NewServer(i.folder)
	}
	if i.ballast == nil && i.settings.ServesIngress() {
		// Memory that has been used before would have to be cleared, which touches it.
		debug.FreeOSMemory()
		i.ballast = make([]byte, ballastBytes)
		go heaptrim.Run(context.Background())
	}
	return i.server.Configure(i.settings, inherited)
}

// with calls use unless there has never been a server.
func (i *ingressService) with(use func(*ingress.Server)) {
	i.mu.Lock()
	server := i.server
	i.mu.Unlock()
	if server != nil {
		use(server)
	}
}

func (i *ingressService) sockets() (all []syscall.Conn) {
	i.with(func(server *ingress.Server) { all = server.Sockets() })
	return all
}
