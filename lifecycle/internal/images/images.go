// Package images gets a container's image: from the node, the machine's Docker, a mirror or its registry.
package images

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/distribution/reference"
	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/image/credentials"
	"berth/internal/agent/image/pulled"
	"berth/internal/agent/podenv"
	"berth/internal/api/podspec"
	"berth/runtime"
)

// ErrNeverPull is the error for an absent image that may not be pulled.
var ErrNeverPull = errors.New("the image is not on the node and imagePullPolicy is Never; load the image or change the policy")

// Options configure a Finder.
type Options struct {
	Pulled *pulled.Store
	// Mirrors are HOST[/PATH] prefixes by registry. They are tried in order, before the registry.
	Mirrors map[string][]string
	// DockerConfigs are the paths of the node's config.json files.
	DockerConfigs []string
	MaxParallel   int
	// Docker may be nil.
	Docker Docker
	// ArchivesRead, if set, is closed once the archives that were there at the start have been imported.
	ArchivesRead <-chan struct{}
}

// Finder is safe for concurrent use.
type Finder struct {
	options Options
	runtime runtime.Runtime
	log     *slog.Logger
	pulls   *pulls
	// copies are those from Docker.
	copies *pulls
}

// New returns a Finder with no pull under way.
func New(images runtime.Runtime, options Options, log *slog.Logger) *Finder {
	f := &Finder{options: options, runtime: images, log: log}
	f.pulls = newPulls(options.MaxParallel, f.pullAndRecord)
	f.copies = newPulls(options.MaxParallel, f.copyAndRecord)
	return f
}

// Find applies the container's pull policy. It calls progress, which must not block, with a message for the pod's status.
func (f *Finder) Find(ctx context.Context, sources podenv.Sources, container *v1.Container, progress func(string)) (runtime.Image, error) {
	names, err := f.names(container.Image)
	if err != nil {
		return runtime.Image{}, err
	}
	policy, name := container.ImagePullPolicy, names[len(names)-1]
	origin := f.lookInDocker(ctx, name, policy)
	turn := dockerTurn(name, policy, origin)
	if turn == turnFirst {
		return f.fromDocker(ctx, name, origin, progress)
	}
	if policy != v1.PullAlways {
		if image, err := f.onNode(ctx, names, progress); !errors.Is(err, runtime.ErrNotFound) {
			return image, err
		}
	}
	if turn == turnBeforePull {
		image, err := f.fromDocker(ctx, name, origin, progress)
		if err == nil || ctx.Err() != nil || policy == v1.PullNever {
			return image, err
		}
		f.log.Warn("pulling an image that Docker has", "error", err)
	}
	if policy == v1.PullNever {
		return runtime.Image{}, ErrNeverPull
	}
	image, err := f.pull(ctx, sources, names, progress)
	if turn == turnAfterFailedPull && err != nil && ctx.Err() == nil && !errors.Is(err, runtime.ErrUnavailable) {
		f.log.Info("using an image that was built with Docker, as its pull has failed", "image", name.String(), "error", err)
		return f.fromDocker(ctx, name, origin, progress)
	}
	return image, err
}

// pull tries each name with each of its logins.
func (f *Finder) pull(ctx context.Context, sources podenv.Sources, names []reference.Named, progress func(string)) (runtime.Image, error) {
	keyrings, problems := f.keyrings(sources)
	var failures []string
	for _, name := range names {
		logins, loginProblems := loginsFor(ctx, keyrings, name)
		problems = append(problems, loginProblems...)
		for _, login := range logins {
			image, err := f.pulls.join(ctx, runtime.PullRequest{Reference: name.String(), Login: runtime.Login(login)}, progress)
			if err == nil || ctx.Err() != nil || errors.Is(err, runtime.ErrUnavailable) {
				return image, err
			}
			failures = append(failures, err.Error())
		}
	}
	return runtime.Image{}, errors.New(strings.Join(slices.Concat(problems, slices.Compact(failures)), "; "))
}

// OnNode returns an image without pulling it, or runtime.ErrNotFound.
func (f *Finder) OnNode(ctx context.Context, image string) (runtime.Image, error) {
	names, err := f.namesOnNode(image)
	if err != nil {
		return runtime.Image{}, err
	}
	return f.onNode(ctx, names, func(string) {})
}

// onNode lets a pending archive go before a registry, which may hold another image of that name.
func (f *Finder) onNode(ctx context.Context, names []reference.Named, progress func(string)) (runtime.Image, error) {
	for pending := f.options.ArchivesRead; ; pending = nil {
		select {
		case <-pending:
			pending = nil
		default:
		}
		for _, name := range names {
			if image, err := f.runtime.Image(ctx, name.String()); !errors.Is(err, runtime.ErrNotFound) {
				f.options.Pulled.Touch(name.String(), image.ID)
				return image, err
			}
		}
		if pending == nil {
			return runtime.Image{}, runtime.ErrNotFound
		}
		progress("waiting for the image archives to be imported")
		select {
		case <-pending:
		case <-ctx.Done():
			return runtime.Image{}, ctx.Err()
		}
	}
}

// names lists where an image may come from. One from a mirror keeps the mirror's name on the node,
// as Docker cannot give an image another registry's digest.
func (f *Finder) names(image string) ([]reference.Named, error) {
	named, err := reference.ParseDockerRef(image)
	if err != nil {
		return nil, fmt.Errorf("parsing the image's name: %w", err)
	}
	var names []reference.Named
	for _, mirror := range f.options.Mirrors[reference.Domain(named)] {
		mirrored, err := reference.ParseDockerRef(mirror + strings.TrimPrefix(named.String(), reference.Domain(named)))
		if err != nil {
			return nil, fmt.Errorf("mirror %s: %w", mirror, err)
		}
		names = append(names, mirrored)
	}
	return append(names, named), nil
}

// namesOnNode adds the name of a copy from Docker.
func (f *Finder) namesOnNode(image string) ([]reference.Named, error) {
	names, err := f.names(image)
	if err != nil {
		return nil, err
	}
	if copied, valid := copyName(names[len(names)-1]); valid {
		names = append(names, copied)
	}
	return names, nil
}

// Names lists the references under which the node may hold an image.
func (f *Finder) Names(image string) (references []string) {
	// An image that has no valid name is not on the node.
	names, _ := f.namesOnNode(image)
	for _, name := range names {
		references = append(references, name.String())
	}
	return references
}

// keyrings goes on past one that is missing or broken, as the image may not need it. A failed pull names them.
func (f *Finder) keyrings(sources podenv.Sources) (keyrings []credentials.Keyring, problems []string) {
	add := func(keyring credentials.Keyring, err error) {
		keyrings = append(keyrings, keyring)
		if err != nil {
			problems = append(problems, err.Error())
		}
	}
	for _, ref := range sources.Pod.Spec.ImagePullSecrets {
		if secret, err := sources.Object(podspec.KindSecret, ref.Name, nil); err != nil {
			problems = append(problems, err.Error())
		} else {
			add(credentials.FromSecret(secret.Data))
		}
	}
	for _, path := range f.options.DockerConfigs {
		add(credentials.FromFile(path))
	}
	return keyrings, problems
}

// loginsFor gives the anonymous login if there is no other.
func loginsFor(ctx context.Context, keyrings []credentials.Keyring, name reference.Named) (logins []credentials.Login, problems []string) {
	for _, keyring := range keyrings {
		found, err := keyring.Logins(ctx, name)
		logins = append(logins, found...)
		if err != nil {
			problems = append(problems, err.Error())
		}
	}
	if len(logins) == 0 {
		logins = []credentials.Login{{}}
	}
	return slices.Compact(logins), problems
}

// pullAndRecord records an image for collection only if its name was not on the node already, by somebody else's doing.
func (f *Finder) pullAndRecord(ctx context.Context, request runtime.PullRequest) (runtime.Image, error) {
	before, err := f.runtime.Image(ctx, request.Reference)
	ours := errors.Is(err, runtime.ErrNotFound) || (err == nil && f.options.Pulled.Touch(request.Reference, before.ID))
	image, err := f.runtime.Pull(ctx, request)
	if err == nil && ours {
		if err := f.options.Pulled.Add(request.Reference, image.ID); err != nil {
			f.log.Warn("cannot record a pulled image, so it may never be collected", "image", request.Reference, "error", err)
		}
	}
	return image, err
}
