package images

import (
	"context"
	"errors"
	"fmt"

	"github.com/distribution/reference"

	"berth/internal/agent/image/grants"
	"berth/internal/agent/podenv"
	"berth/runtime"
)

// errNoGrant is the error for an image that the pod may use only after a pull of its own.
var errNoGrant = errors.New("the image is on the node, but was pulled with a login that this pod does not have")

// ErrNeverVerify is the error for such an image if it may not be pulled.
var ErrNeverVerify = fmt.Errorf("%w, and imagePullPolicy is Never; add the login to imagePullSecrets or change the policy", errNoGrant)

// accessCheck reports whether an image on the node may be used under a name.
type accessCheck func(reference.Named, runtime.Image) bool

func (f *Finder) accessOf(ctx context.Context, sources podenv.Sources) accessCheck {
	return func(name reference.Named, image runtime.Image) bool {
		// The pull that follows a refusal tells of the problems.
		credentials, _ := podCredentials(ctx, sources, name)
		return f.options.Grants.Allows(grants.Image{Digest: image.Digest, Repository: name.Name()}, credentials)
	}
}

// pullWith pulls with one login, and records whom that has shown to have access.
func (f *Finder) pullWith(ctx context.Context, name reference.Named, with candidate, progress func(string)) (runtime.Image, error) {
	key := pullKey{reference: name.String(), login: with.login}
	if len(with.secrets) > 0 {
		key.privateRepository = name.Name()
	}
	image, err := f.pulls.join(ctx, key, progress)
	if err != nil {
		return image, err
	}
	// A pull may be shared by pods that have its login from different Secrets.
	granted := grants.Image{Digest: image.Digest, Repository: name.Name()}
	if len(with.secrets) == 0 {
		f.warnUnrecorded(key, f.options.Grants.GrantToAll(granted))
	}
	for _, secret := range with.secrets {
		f.warnUnrecorded(key, f.options.Grants.GrantToSecret(granted, secret))
	}
	return image, nil
}

// pullUnderIntent keeps what a pod's login brings from being open at any moment. before is what the name led to, or zero.
func (f *Finder) pullUnderIntent(ctx context.Context, key pullKey, before runtime.Image, progress func(runtime.Progress)) (runtime.Image, error) {
	request := runtime.PullRequest{Reference: key.reference, Login: runtime.Login(key.login), Progress: progress}
	if key.privateRepository == "" {
		return f.runtime.Pull(ctx, request)
	}
	intent, err := f.options.Grants.Begin(ctx, key.privateRepository)
	if err != nil {
		return runtime.Image{}, fmt.Errorf("preparing the pull: %w", err)
	}
	image, err := f.runtime.Pull(ctx, request)
	switch {
	case err == nil:
		f.warnUnrecorded(key, f.options.Grants.Finish(intent, image.Digest, key.login))
	case ctx.Err() == nil && !errors.Is(err, runtime.ErrUnavailable) && f.unchanged(ctx, key.reference, before):
		f.warnUnrecorded(key, f.options.Grants.Fail(intent))
	default:
		f.options.Grants.Interrupt(intent)
	}
	return image, err
}

// unchanged reports whether a name is known to lead where it did.
func (f *Finder) unchanged(ctx context.Context, name string, before runtime.Image) bool {
	now, err := f.runtime.Image(ctx, name)
	return errors.Is(err, runtime.ErrNotFound) || (err == nil && now.Digest == before.Digest)
}

func (f *Finder) warnUnrecorded(key pullKey, err error) {
	if err != nil {
		f.log.Warn("after a restart of the agent, pods may have to pull an image again", "image", key.reference, "error", err)
	}
}
