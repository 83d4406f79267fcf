package images

import (
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/distribution/reference"
	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/image/pulled"
	"berth/runtime"
)

// dockerTimeout is the longest that a frozen Docker delays a start.
const dockerTimeout = 5 * time.Second

// Docker reads the images of the machine's Docker.
type Docker interface {
	// Running must hold before any other call, which could start the daemon.
	Running() bool
	// Inspect returns runtime.ErrNotFound for a name that Docker lacks.
	Inspect(ctx context.Context, reference string) (runtime.DockerImage, error)
	Save(ctx context.Context, id string, to io.Writer) error
}

// turn is when Docker's image is taken, among the other places that may have one of its name.
type turn int

const (
	turnNever turn = iota
	turnFirst
	// turnBeforePull comes after the runtime's own images.
	turnBeforePull
	turnAfterFailedPull
)

// dockerTurn is pure. origin is zero if Docker has no such image, and the node no copy.
func dockerTurn(name reference.Named, policy v1.PullPolicy, origin pulled.DockerOrigin) turn {
	always := policy == v1.PullAlways
	// Nobody pushes a build to Docker Hub's official images, so what Docker Hub has under such a name is another program.
	hasNoRegistry := strings.HasPrefix(name.Name(), "docker.io/library/")
	switch {
	case origin == pulled.DockerOrigin{}, always && !origin.Built:
		return turnNever
	case origin.Built && !origin.Superseded && (!always || hasNoRegistry):
		return turnFirst
	case always:
		return turnAfterFailedPull
	}
	return turnBeforePull
}

func (f *Finder) runsOnDocker() bool { return f.runtime.Name() == runtime.Docker }

// lookInDocker returns what Docker has under a name, or else what the node's copy was made from, or zero.
func (f *Finder) lookInDocker(ctx context.Context, name reference.Named, policy v1.PullPolicy) pulled.DockerOrigin {
	copied, valid := copyName(name)
	if f.options.Docker == nil || !valid || (f.runsOnDocker() && policy != v1.PullAlways) {
		return pulled.DockerOrigin{}
	}
	var present pulled.DockerOrigin
	if f.options.Docker.Running() {
		bounded, cancel := context.WithTimeout(ctx, dockerTimeout)
		defer cancel()
		image, err := f.options.Docker.Inspect(bounded, name.String())
		if err == nil || errors.Is(err, runtime.ErrNotFound) {
			present = pulled.DockerOrigin{ID: image.ID, Built: image.Built}
			f.updateOrigin(copied, present)
		} else if ctx.Err() == nil {
			f.log.Warn("cannot ask Docker for an image, so a new build of it is missed", "image", name.String(), "error", err)
		}
	}
	if present == (pulled.DockerOrigin{}) {
		_, origin, _ := f.findCopy(ctx, copied)
		return origin
	}
	// The runtime may be another Docker than the machine's usual one.
	if f.runsOnDocker() {
		if image, err := f.runtime.Image(ctx, name.String()); err != nil || image.Handle != present.ID {
			return pulled.DockerOrigin{}
		}
	}
	return present
}

// fromDocker copies the image unless the runtime has it already.
func (f *Finder) fromDocker(ctx context.Context, name reference.Named, origin pulled.DockerOrigin, allowed accessCheck, progress func(string)) (runtime.Image, error) {
	if f.runsOnDocker() {
		image, err := f.runtime.Image(ctx, name.String())
		if err == nil && !allowed(name, image) {
			return runtime.Image{}, errNoGrant
		}
		return image, err
	}
	copied, _ := copyName(name)
	if image, has, found := f.findCopy(ctx, copied); found && has.ID == origin.ID {
		return image, nil
	}
	image, err := f.copies.join(ctx, pullKey{reference: copied.String() + "@" + origin.ID}, func(string) { progress(CopyingFromDocker) })
	if err == nil {
		f.updateOrigin(copied, origin)
	}
	return image, err
}
