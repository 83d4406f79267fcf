package containerd

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"

	"github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/remotes/docker"
	"github.com/containerd/containerd/v2/core/remotes/docker/config"
	"github.com/containerd/errdefs"
	"github.com/distribution/reference"

	"berth/runtime"
)

const parallelLayers = 3

// Pull implements runtime.Runtime.
func (r *Runtime) Pull(ctx context.Context, request runtime.PullRequest) (runtime.Image, error) {
	named, err := reference.ParseDockerRef(request.Reference)
	if err != nil {
		return runtime.Image{}, fmt.Errorf("parsing the image's name: %w", err)
	}
	meter := &meter{report: request.Progress}
	hosts := config.ConfigureHosts(ctx, config.HostOptions{
		HostDir:      r.registryDir,
		Credentials:  loginFor(reference.Domain(named), request.Login),
		UpdateClient: r.useProxy(ctx),
	})
	resolver := docker.NewResolver(docker.ResolverOptions{Hosts: meter.wrap(hosts)})
	err = r.leased(ctx, func(ctx context.Context) error {
		_, err := r.client.Pull(ctx, named.String(), client.WithResolver(resolver),
			client.WithPullUnpack, client.WithPullSnapshotter(snapshotter), client.WithMaxConcurrentDownloads(parallelLayers))
		return err //nolint:wrapcheck // Pull says what was being done.
	})
	if err != nil {
		return runtime.Image{}, fmt.Errorf("pulling %s: %w", request.Reference, classify(err))
	}
	return r.Image(ctx, request.Reference)
}

func (r *Runtime) registryDir(host string) (string, error) {
	for _, root := range r.options.RegistryDirs {
		if dir, err := config.HostDirFromRoot(root)(host); !errdefs.IsNotFound(err) {
			return dir, err
		}
	}
	return "", errdefs.ErrNotFound
}

// loginFor gives the login to its own registry only, never to a mirror from a hosts.toml.
func loginFor(registry string, login runtime.Login) func(host string) (string, string, error) {
	return func(host string) (string, string, error) {
		own, err := docker.DefaultHost(registry)
		if err != nil {
			return "", "", fmt.Errorf("finding the registry's host: %w", err)
		}
		if host != own {
			return "", "", nil
		}
		if login.IdentityToken != "" {
			return "", login.IdentityToken, nil
		}
		return login.Username, login.Password, nil
	}
}

// meter counts the bytes of a pull as they arrive, which needs no polling.
type meter struct {
	report      func(runtime.Progress)
	done, total atomic.Int64
}

func (m *meter) wrap(hosts docker.RegistryHosts) docker.RegistryHosts {
	return func(name string) ([]docker.RegistryHost, error) {
		found, err := hosts(name)
		for i := range found {
			metered := *found[i].Client
			metered.Transport = meteredTransport{metered.Transport, m}
			found[i].Client = &metered
		}
		return found, err
	}
}

type meteredTransport struct {
	next  http.RoundTripper
	meter *meter
}

func (t meteredTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	// Each pull has a transport of its own, whose idle connections would otherwise linger.
	request = request.Clone(request.Context())
	request.Close = true
	response, err := t.next.RoundTrip(request)
	if err == nil && t.meter.report != nil && request.Method == http.MethodGet && response.StatusCode/100 == 2 && response.ContentLength > 0 {
		t.meter.total.Add(response.ContentLength)
		response.Body = meteredBody{response.Body, t.meter}
	}
	return response, err //nolint:wrapcheck // http.Client adds the method and the URL.
}

type meteredBody struct {
	io.ReadCloser
	meter *meter
}

func (b meteredBody) Read(buffer []byte) (int, error) {
	n, err := b.ReadCloser.Read(buffer)
	b.meter.report(runtime.Progress{Done: b.meter.done.Add(int64(n)), Total: b.meter.total.Load()})
	return n, err //nolint:wrapcheck // io.EOF must pass unchanged.
}
