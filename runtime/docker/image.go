package docker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/distribution/reference"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/registry"
	"github.com/docker/docker/client"

	"berth/runtime"
)

// Image implements runtime.Runtime.
func (r *Runtime) Image(ctx context.Context, ref string) (runtime.Image, error) {
	named, err := reference.ParseDockerRef(ref)
	if err != nil {
		return runtime.Image{}, fmt.Errorf("parsing the image's name: %w", err)
	}
	details, err := r.client().ImageInspect(ctx, named.String())
	if err != nil {
		return runtime.Image{}, classify(err)
	}
	found := runtime.Image{Handle: details.ID, ID: details.ID, Digest: details.ID, RuntimeMountsVolumes: true}
	for _, repoDigest := range details.RepoDigests {
		if digest, ok := strings.CutPrefix(repoDigest, reference.FamiliarName(named)+"@"); ok {
			found.ID = named.Name() + "@" + digest
		}
	}
	if details.Config != nil {
		found.User = details.Config.User
		found.StopSignal = details.Config.StopSignal
		found.Volumes = runtime.VolumePaths(details.Config.Volumes)
	}
	return found, nil
}

// ListImages implements runtime.Runtime.
func (r *Runtime) ListImages(ctx context.Context) (stored []runtime.StoredImage, err error) {
	summaries, err := r.client().ImageList(ctx, image.ListOptions{})
	for _, summary := range summaries {
		var names []string
		for _, name := range slices.Concat(summary.RepoTags, summary.RepoDigests) {
			// This also leaves out "<none>:<none>".
			if named, err := reference.ParseNormalizedNamed(name); err == nil {
				names = append(names, named.String())
			}
		}
		if len(names) > 0 {
			stored = append(stored, runtime.StoredImage{Digest: summary.ID, Names: names, Bytes: summary.Size})
		}
	}
	return stored, classify(err)
}

// Pull implements runtime.Runtime.
func (r *Runtime) Pull(ctx context.Context, request runtime.PullRequest) (runtime.Image, error) {
	named, err := reference.ParseDockerRef(request.Reference)
	if err != nil {
		return runtime.Image{}, fmt.Errorf("parsing the image's name: %w", err)
	}
	var options image.PullOptions
	if login := request.Login; login != (runtime.Login{}) {
		options.RegistryAuth, err = registry.EncodeAuthConfig(registry.AuthConfig{
			ServerAddress: reference.Domain(named),
			Username:      login.Username,
			Password:      login.Password,
			IdentityToken: login.IdentityToken,
		})
		if err != nil {
			return runtime.Image{}, fmt.Errorf("encoding the login: %w", err)
		}
	}
	downloaded, addUp := false, sumLayers(request.Progress)
	stream, err := r.client().ImagePull(ctx, named.String(), options)
	if err == nil {
		err = readMessages(stream, func(m message) {
			downloaded = downloaded || m.Status == "Download complete"
			addUp(m)
		})
	}
	if _, byDigest := named.(reference.Digested); err == nil && byDigest && !downloaded {
		// Docker takes a manifest that it knows by digest from its cache, so the registry has not checked the login yet.
		_, err = r.client().DistributionInspect(ctx, named.String(), options.RegistryAuth)
	}
	if err != nil {
		return runtime.Image{}, fmt.Errorf("pulling %s: %w", request.Reference, classify(err))
	}
	return r.Image(ctx, request.Reference)
}

// sumLayers turns Docker's progress for each layer into that of the whole pull.
func sumLayers(report func(runtime.Progress)) func(message) {
	layers := map[string]runtime.Progress{}
	return func(m message) {
		switch m.Status {
		case "Downloading":
			layers[m.ID] = runtime.Progress{Done: m.ProgressDetail.Current, Total: m.ProgressDetail.Total}
		case "Download complete":
			layers[m.ID] = runtime.Progress{Done: layers[m.ID].Total, Total: layers[m.ID].Total}
		}
		var sum runtime.Progress
		for _, layer := range layers {
			sum.Done, sum.Total = sum.Done+layer.Done, sum.Total+layer.Total
		}
		if report != nil {
			report(sum)
		}
	}
}

// Import implements runtime.Runtime.
func (r *Runtime) Import(ctx context.Context, archive io.Reader) (references []string, err error) {
	response, err := r.client().ImageLoad(ctx, archive, client.ImageLoadWithQuiet(true))
	if err != nil {
		return nil, classify(err)
	}
	err = readMessages(response.Body, func(m message) {
		if name, loaded := strings.CutPrefix(m.Stream, "Loaded image: "); loaded {
			references = append(references, strings.TrimSpace(name))
		}
	})
	return references, classify(err)
}

// RemoveImage implements runtime.Runtime.
func (r *Runtime) RemoveImage(ctx context.Context, ref, id string) error {
	name := id
	details, err := r.client().ImageInspect(ctx, name)
	if _, digest, named := strings.Cut(id, "@"); named && errdefs.IsNotFound(err) {
		// In containerd's image store, an image loses every name when its tag moves on, and its digest is its ID.
		name = digest
		details, err = r.client().ImageInspect(ctx, name)
		if err == nil && len(details.RepoTags) > 0 {
			// Somebody has given it a name of their own.
			return nil
		}
	}
	if err != nil {
		return ignoreNotFound(err)
	}
	// Docker would take the name from an image in use, as long as it has another.
	users, err := r.client().ContainerList(ctx, container.ListOptions{All: true, Filters: filters.NewArgs(filters.Arg("ancestor", details.ID))})
	if err != nil {
		return classify(err)
	}
	if len(users) > 0 {
		return runtime.ErrInUse
	}
	if current, err := r.Image(ctx, ref); err == nil && current.Handle == details.ID {
		name = ref
	}
	_, err = r.client().ImageRemove(ctx, name, image.RemoveOptions{})
	return ignoreNotFound(err)
}

// ImageDir implements runtime.Runtime.
func (r *Runtime) ImageDir(ctx context.Context) (string, error) {
	info, err := r.client().Info(ctx)
	// From Docker 29 on, a new installation keeps its images in containerd, whose folder may be on another disk.
	inContainerd := slices.Contains(info.DriverStatus, [2]string{"driver-type", "io.containerd.snapshotter.v1"})
	if err != nil || !inContainerd || info.Containerd == nil {
		return info.DockerRootDir, classify(err)
	}
	// Docker in a container names a socket of its own file system.
	if _, err := os.Stat(info.Containerd.Address); err != nil {
		return info.DockerRootDir, nil //nolint:nilerr // Its containerd keeps the images in Docker's folder.
	}
	dir, err := r.options.SnapshotDir(ctx, info.Containerd.Address, info.Driver)
	return cmp.Or(dir, info.DockerRootDir), err
}

// message is one entry of the stream that Docker answers a pull, load or import with.
type message struct {
	ID, Status, Stream string
	ProgressDetail     struct{ Current, Total int64 }
	ErrorDetail        struct{ Message string }
}

// readMessages reads such a stream to its end. Docker reports late failures in it.
func readMessages(stream io.ReadCloser, each func(message)) error {
	defer func() { _ = stream.Close() }()
	decoder := json.NewDecoder(stream)
	for {
		var m message
		if err := decoder.Decode(&m); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("reading Docker's progress: %w", err)
		}
		if m.ErrorDetail.Message != "" {
			return errors.New(m.ErrorDetail.Message)
		}
		each(m)
	}
}
