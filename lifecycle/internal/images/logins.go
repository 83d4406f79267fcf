package images

import (
	"context"
	"slices"

	"github.com/distribution/reference"

	"berth/internal/agent/desired"
	"berth/internal/agent/image/credentials"
	"berth/internal/agent/image/grants"
	"berth/internal/agent/podenv"
	"berth/internal/api/podspec"
)

// candidate is a login to try.
type candidate struct {
	login credentials.Login
	// secrets are those of the pod that hold it. The anonymous login and the node's own have none, as they are every pod's.
	secrets []grants.Secret
}

// podCredentials goes on past a Secret that is missing or broken, as the image may not need it. A failed pull names the problems.
func podCredentials(ctx context.Context, sources podenv.Sources, name reference.Named) (found []grants.Credential, problems []error) {
	pod := sources.Pod
	for _, ref := range pod.Spec.ImagePullSecrets {
		object, err := sources.Object(podspec.KindSecret, ref.Name, nil)
		if err != nil {
			problems = append(problems, err)
			continue
		}
		keyring, err := credentials.FromSecret(object.Data)
		if err != nil {
			problems = append(problems, err)
			continue
		}
		logins, err := keyring.Logins(ctx, name)
		if err != nil {
			problems = append(problems, err)
		}
		secret := grants.Secret{Source: desired.SourceOf(pod), Namespace: pod.Namespace, Name: ref.Name}
		for _, login := range logins {
			found = append(found, grants.Credential{Secret: secret, Login: login})
		}
	}
	return found, problems
}

// nodeLogins goes on past a file that is broken.
func (f *Finder) nodeLogins(ctx context.Context, name reference.Named) (found []credentials.Login, problems []error) {
	for _, path := range f.options.DockerConfigs {
		keyring, err := credentials.FromFile(path)
		if err != nil {
			problems = append(problems, err)
			continue
		}
		logins, err := keyring.Logins(ctx, name)
		if err != nil {
			problems = append(problems, err)
		}
		found = append(found, logins...)
	}
	return found, problems
}

// candidates has each login once, the pod's first. It gives the anonymous login if there is no other.
func candidates(ofPod []grants.Credential, ofNode []credentials.Login) []candidate {
	var all []candidate
	place := func(login credentials.Login) int {
		if index := slices.IndexFunc(all, func(c candidate) bool { return c.login == login }); index >= 0 {
			return index
		}
		all = append(all, candidate{login: login})
		return len(all) - 1
	}
	for _, credential := range ofPod {
		index := place(credential.Login)
		all[index].secrets = append(all[index].secrets, credential.Secret)
	}
	for _, login := range ofNode {
		index := place(login)
		all[index].secrets = nil
	}
	if len(all) == 0 {
		return []candidate{{}}
	}
	return all
}
