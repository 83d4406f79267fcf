package docker

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/docker/docker/api/types/versions"
	"github.com/docker/docker/client"

	"berth/runtime"
)

// identityAPI is the first version of the API that tells an image's origin in containerd's image store.
const identityAPI = "1.53"

// LocalImages reads the images of the machine's Docker, whatever the node's runtime is. It keeps no connection.
type LocalImages struct {
	Socket, PIDFile string
}

// UsualLocalImages are those of a Docker with the default paths.
func UsualLocalImages() LocalImages {
	return LocalImages{Socket: "/run/docker.sock", PIDFile: "/run/docker.pid"}
}

// Running does not go by the socket, as a connection to that has systemd start the daemon.
func (l LocalImages) Running() bool {
	pid, err := os.ReadFile(l.PIDFile)
	if err != nil {
		return false
	}
	name, err := os.ReadFile("/proc/" + strings.TrimSpace(string(pid)) + "/comm")
	return err == nil && strings.HasPrefix(string(name), "dockerd")
}

// Inspect returns runtime.ErrNotFound for a name that Docker lacks.
func (l LocalImages) Inspect(ctx context.Context, reference string) (runtime.DockerImage, error) {
	c, err := l.connect(ctx)
	if err != nil {
		return runtime.DockerImage{}, err
	}
	defer func() { _ = c.Close() }()
	var raw bytes.Buffer
	details, err := c.ImageInspect(ctx, reference, client.ImageInspectWithRawResponse(&raw))
	if err != nil {
		return runtime.DockerImage{}, classify(err)
	}
	// The SDK's type lacks this field.
	var origin struct {
		Identity struct{ Build, Pull []json.RawMessage }
	}
	if err := json.Unmarshal(raw.Bytes(), &origin); err != nil {
		return runtime.DockerImage{}, fmt.Errorf("reading the image's origin: %w", err)
	}
	// A pull or a push leaves a digest, and docker load sets no time. In containerd's store every image has both.
	onlyTagged := len(details.RepoDigests) == 0 && !details.Metadata.LastTagTime.IsZero()
	onlyBuilt := len(origin.Identity.Build) > 0 && len(origin.Identity.Pull) == 0
	return runtime.DockerImage{ID: details.ID, Built: onlyTagged || onlyBuilt}, nil
}

// Save writes an image's archive, as docker save does.
func (l LocalImages) Save(ctx context.Context, id string, to io.Writer) error {
	c, err := l.connect(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = c.Close() }()
	archive, err := c.ImageSave(ctx, []string{id})
	if err != nil {
		return fmt.Errorf("asking Docker for the image: %w", err)
	}
	defer func() { _ = archive.Close() }()
	if _, err := io.Copy(to, archive); err != nil {
		return fmt.Errorf("reading the image from Docker: %w", err)
	}
	return nil
}

// connect agrees on a version of the API that may be newer than the SDK's own.
func (l LocalImages) connect(ctx context.Context) (*client.Client, error) {
	c, err := client.NewClientWithOpts(client.WithHost("unix://"+l.Socket), client.WithVersion(identityAPI))
	if err != nil {
		return nil, fmt.Errorf("making Docker's client: %w", err)
	}
	ping, err := c.Ping(ctx)
	if err == nil && versions.LessThan(ping.APIVersion, identityAPI) {
		err = client.WithVersion(ping.APIVersion)(c)
	}
	if err != nil {
		_ = c.Close()
		return nil, fmt.Errorf("connecting to Docker: %w", err)
	}
	return c, nil
}
