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

	"berth/internal/agent/image/grants"
	"berth/internal/agent/image/pulled"
	"berth/internal/agent/podenv"
	"berth/runtime"
)

// ErrNeverPull is the error for an absent image that may not be pulled.
var ErrNeverPull = errors.New("the image is not on the node and imagePullPolicy is Never; load the image or change the policy")

// Options configure a Finder.
type Options struct {
	Pulled *pulled.Store
	Grants *grants.Store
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
	allowed := f.accessOf(ctx, sources)
	origin := f.lookInDocker(ctx, name, policy)
	turn := dockerTurn(name, policy, origin)
	if turn == turnFirst {
		if image, err := f.fromDocker(ctx, name, origin, allowed, progress); !errors.Is(err, errNoGrant) {
			return image, err
		}
	}
	withheld := false
	if policy != v1.PullAlways {
		image, err := f.onNode(ctx, names, allowed, progress)
		withheld = errors.Is(err, errNoGrant)
		if !withheld && !errors.Is(err, runtime.ErrNotFound) {
			return image, err
		}
	}
	if turn == turnBeforePull {
		image, err := f.fromDocker(ctx, name, origin, allowed, progress)
		if err == nil || ctx.Err() != nil || policy == v1.PullNever {
			return image, err
		}
		f.log.Warn("pulling an image that Docker has", "error", err)
	}
	if policy == v1.PullNever && withheld {
		return runtime.Image{}, ErrNeverVerify
	}
	if policy == v1.PullNever {
		return runtime.Image{}, ErrNeverPull
	}
	image, err := f.pull(ctx, sources, names, progress)
	if turn == turnAfterFailedPull && err != nil && ctx.Err() == nil && !errors.Is(err, runtime.ErrUnavailable) {
		f.log.Info("using an image that was built with Docker, as its pull has failed", "image", name.String(), "error", err)
		return f.fromDocker(ctx, name, origin, allowed, progress)
	}
	if err != nil && withheld {
		return image, fmt.Errorf("%w; %w", errNoGrant, err)
	}
	return image, err
}

// pull tries each name with each of its logins.
func (f *Finder) pull(ctx context.Context, sources podenv.Sources, names []reference.Named, progress func(string)) (runtime.Image, error) {
	var problems, failures []string
	for _, name := range names {
		ofPod, podProblems := podCredentials(ctx, sources, name)
		ofNode, nodeProblems := f.nodeLogins(ctx, name)
		for _, problem := range slices.Concat(podProblems, nodeProblems) {
			if !slices.Contains(problems, problem.Error()) {
				problems = append(problems, problem.Error())
			}
		}
		for _, with := range candidates(ofPod, ofNode) {
			image, err := f.pullWith(ctx, name, with, progress)
			if err == nil || ctx.Err() != nil || errors.Is(err, runtime.ErrUnavailable) {
				return image, err
			}
			failures = append(failures, err.Error())
		}
	}
	return runtime.Image{}, errors.New(strings.Join(slices.Concat(problems, slices.Compact(failures)), "; "))
}

// OnNode returns the image of a container that has run already, or runtime.ErrNotFound. It neither pulls nor checks access.
func (f *Finder) OnNode(ctx context.Context, image string) (runtime.Image, error) {
	names, err := f.namesOnNode(image)
	if err != nil {
		return runtime.Image{}, err
	}
	return f.onNode(ctx, names, func(reference.Named, runtime.Image) bool { return true }, func(string) {})
}

// onNode lets a pending archive go before a registry, which may hold another image of that name.
// It returns errNoGrant if the node has only images that are not allowed.
func (f *Finder) onNode(ctx context.Context, names []reference.Named, allowed accessCheck, progress func(string)) (runtime.Image, error) {
	for pending := f.options.ArchivesRead; ; pending = nil {
		select {
		case <-pending:
			pending = nil
		default:
		}
		missing := runtime.ErrNotFound
		for _, name := range names {
			switch image, err := f.runtime.Image(ctx, name.String()); {
			case errors.Is(err, runtime.ErrNotFound):
			case err == nil && !allowed(name, image):
				missing = errNoGrant
			default:
				f.options.Pulled.Touch(name.String(), image.ID)
				return image, err
			}
		}
		if pending == nil {
			return runtime.Image{}, missing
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

// pullAndRecord records an image for collection only if its name was not on the node already, by somebody else's doing.
func (f *Finder) pullAndRecord(ctx context.Context, key pullKey, progress func(runtime.Progress)) (runtime.Image, error) {
	before, err := f.runtime.Image(ctx, key.reference)
	ours := errors.Is(err, runtime.ErrNotFound) || (err == nil && f.options.Pulled.Touch(key.reference, before.ID))
	image, err := f.pullUnderIntent(ctx, key, before, progress)
	if err == nil && ours {
		if err := f.options.Pulled.Add(key.reference, image.ID); err != nil {
			f.log.Warn("cannot record a pulled image, so it may never be collected", "image", key.reference, "error", err)
		}
	}
	return image, err
}
