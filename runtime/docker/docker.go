// Package docker runs pods through the Docker Engine API.
package docker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/client"

	"berth/runtime"
)

// Options configure the back end.
type Options struct {
	// Socket is the path of Docker's socket.
	Socket  string
	Owner   runtime.Owner
	Cgroups runtime.Cgroups
	// SnapshotDir asks the containerd at a socket for a snapshotter's folder, which Docker does not tell.
	SnapshotDir func(ctx context.Context, socket, snapshotter string) (string, error)
}

// Runtime implements runtime.Runtime.
type Runtime struct {
	options Options
	// current is replaced at each Watch, as a client agrees on the version of the API only once.
	current atomic.Pointer[client.Client]
	// known is nil until a call needs it, and again after each Watch.
	known atomic.Pointer[daemon]
	// importing keeps pods that start together from each importing the sandbox image.
	importing sync.Mutex
}

var _ runtime.Runtime = (*Runtime)(nil)

// New does not connect: the daemon may be away.
func New(options Options) (*Runtime, error) {
	r := &Runtime{options: options}
	first, err := r.newClient()
	if err != nil {
		return nil, err
	}
	r.current.Store(first)
	return r, nil
}

func (r *Runtime) newClient() (*client.Client, error) {
	c, err := client.NewClientWithOpts(client.WithHost("unix://"+r.options.Socket), client.WithAPIVersionNegotiation())
	if err != nil {
		return nil, fmt.Errorf("making Docker's client: %w", err)
	}
	return c, nil
}

func (r *Runtime) client() *client.Client { return r.current.Load() }

// negotiate agrees on the API's version anew. A daemon that has been upgraded may refuse the old one.
func (r *Runtime) negotiate(ctx context.Context) error {
	next, err := r.newClient()
	if err != nil {
		return err
	}
	ping, err := next.Ping(ctx)
	if err != nil {
		return classify(err)
	}
	next.NegotiateAPIVersionPing(ping)
	// This closes only its idle connections, so calls that are under way go on.
	_ = r.current.Swap(next).Close()
	r.known.Store(nil)
	return nil
}

// Name implements runtime.Runtime.
func (r *Runtime) Name() string { return runtime.Docker }

// Version implements runtime.Runtime.
func (r *Runtime) Version(ctx context.Context) (string, error) {
	version, err := r.client().ServerVersion(ctx)
	return version.Version, classify(err)
}

// Close ends the connection. It leaves containers alone.
func (r *Runtime) Close() error {
	if err := r.client().Close(); err != nil {
		return fmt.Errorf("closing Docker's client: %w", err)
	}
	return nil
}

// classify gives an error its class in the contract.
func classify(err error) error {
	switch {
	case err == nil, errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return err
	case client.IsErrConnectionFailed(err), errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, syscall.ECONNRESET):
		return fmt.Errorf("%w: %w", runtime.ErrUnavailable, err)
	case errdefs.IsNotFound(err):
		return fmt.Errorf("%w: %w", runtime.ErrNotFound, err)
	}
	return err
}

func ignoreNotFound(err error) error {
	if errdefs.IsNotFound(err) {
		return nil
	}
	return classify(err)
}
