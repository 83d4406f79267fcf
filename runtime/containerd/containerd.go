// Package containerd runs pods through containerd's own API, which works where CRI is switched off.
package containerd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/containerd/containerd/v2/client"
	"github.com/containerd/errdefs"
	"github.com/containerd/errdefs/pkg/errgrpc"
	containerdlog "github.com/containerd/log"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/agent/helperclient"
	"berth/runtime"
	"berth/runtime/containerd/internal/podindex"
	"berth/runtime/internal/podcgroup"
)

const (
	// namespace keeps Berth's containers and images apart from Docker's and the kubelet's.
	namespace   = "berth"
	snapshotter = "overlayfs"
	shim        = "io.containerd.runc.v2"
)

// Options configure the back end.
type Options struct {
	// Socket is the path of containerd's socket.
	Socket string
	Owner  runtime.Owner
	// SandboxDir holds the pods' namespaces. It must not outlive a reboot, and containerd must see its mounts.
	SandboxDir string
	Cgroups    runtime.Cgroups
	// SystemdCgroups has systemd make the cgroups.
	SystemdCgroups bool
	// Handlers add to the usual OCI runtimes, by the name that a RuntimeClass has for each.
	Handlers map[string]string
	// RegistryDirs hold a folder for each registry, with its CA certificates or a hosts.toml.
	RegistryDirs []string
	// Helper keeps the containers' output.
	Helper *helperclient.Client
	Log    *slog.Logger
}

// Runtime implements runtime.Runtime.
type Runtime struct {
	options Options
	client  *client.Client
	index   podindex.Index
	cgroups *podcgroup.Tree
	// watched is set by Watch. Until then, the caller may only be looking, and a list changes nothing about the logs.
	watched atomic.Bool
	// loadingAppArmor keeps pods that start together from each compiling the default profile.
	loadingAppArmor sync.Mutex

	mu sync.Mutex
	// images caches what never changes about an image, by the digest that its name points to.
	images map[string]*imageDetails
	// outOfMemory holds the containers that the kernel has killed in, until they are removed.
	outOfMemory sets.Set[string]
	// leases are the IDs of those in use.
	leases sets.Set[string]
}

var _ runtime.Runtime = (*Runtime)(nil)

// New does not connect: the daemon may be away.
func New(options Options) (*Runtime, error) {
	// The client has a logger of its own, and repeats there the errors that it returns.
	containerdlog.L.Logger.SetLevel(containerdlog.FatalLevel)
	c, err := client.New(options.Socket, client.WithDefaultNamespace(namespace), client.WithDialOpts([]grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		// containerd's own dialer waits for a missing socket, which would hide that the daemon is away.
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return (&net.Dialer{}).DialContext(ctx, "unix", options.Socket)
		}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 2, MaxDelay: time.Second},
			MinConnectTimeout: 5 * time.Second,
		}),
	}))
	if err != nil {
		return nil, fmt.Errorf("making containerd's client: %w", err)
	}
	options.Log = cmp.Or(options.Log, slog.Default())
	return &Runtime{
		options:     options,
		client:      c,
		cgroups:     podcgroup.New(options.Cgroups, options.SystemdCgroups),
		images:      map[string]*imageDetails{},
		outOfMemory: sets.New[string](),
		leases:      sets.New[string](),
	}, nil
}

// Name implements runtime.Runtime.
func (r *Runtime) Name() string { return runtime.Containerd }

// Version implements runtime.Runtime.
func (r *Runtime) Version(ctx context.Context) (string, error) {
	version, err := r.client.Version(ctx)
	return strings.TrimPrefix(version.Version, "v"), classify(err)
}

// Close ends the connection. It leaves containers alone.
func (r *Runtime) Close() error {
	if err := r.client.Close(); err != nil {
		return fmt.Errorf("closing containerd's client: %w", err)
	}
	return nil
}

// classify gives an error its class in the contract.
func classify(err error) error {
	if err == nil || errors.Is(err, runtime.ErrUnavailable) || errors.Is(err, runtime.ErrNotFound) {
		return err
	}
	err = native(err)
	switch {
	case errdefs.IsUnavailable(err):
		return fmt.Errorf("%w: %w", runtime.ErrUnavailable, err)
	case errdefs.IsNotFound(err):
		return fmt.Errorf("%w: %w", runtime.ErrNotFound, err)
	}
	return err
}

// native converts the errors of the services that are called without the client's wrappers.
func native(err error) error {
	if _, isGRPC := status.FromError(err); isGRPC {
		return errgrpc.ToNative(err) //nolint:wrapcheck // It is the same error in another form.
	}
	return err
}

func isNotFound(err error) bool { return errdefs.IsNotFound(native(err)) }

func ignoreNotFound(err error) error {
	if isNotFound(err) {
		return nil
	}
	return classify(err)
}
