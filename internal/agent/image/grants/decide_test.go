package grants

import (
	"testing"

	"berth/internal/agent/image/credentials"
)

const repository = "registry.example/team/app"

func TestWhoMayUseAnImage(t *testing.T) {
	private := Image{Digest: "sha256:private", Repository: repository}
	secret := Secret{Source: "api", Namespace: "team", Name: "pull"}
	login := credentials.Login{Username: "robot", Password: "first"}
	rotated := credentials.Login{Username: "robot", Password: "second"}
	known := state{
		Images: map[string]record{
			private.Digest: {
				repository:                    {Logins: []string{hash(private, login)}, Secrets: []Secret{secret}},
				"registry.example/public/app": {Open: true},
			},
			"sha256:interrupted": {},
		},
		Intents: []*Intent{{Repository: repository, Preloaded: []string{"sha256:preloaded"}}},
	}
	for name, test := range map[string]struct {
		image       Image
		credentials []Credential
		want        bool
	}{
		"no login":                          {private, nil, false},
		"the Secret of the pull":            {private, []Credential{{secret, login}}, true},
		"that Secret with a new password":   {private, []Credential{{secret, rotated}}, true},
		"that login in another Secret":      {private, []Credential{{Secret{"api", "other", "copy"}, login}}, true},
		"a later one of several":            {private, []Credential{{Secret{"api", "team", "old"}, rotated}, {secret, login}}, true},
		"another Secret and password":       {private, []Credential{{Secret{"api", "team", "other"}, rotated}}, false},
		"that name in another namespace":    {private, []Credential{{Secret{"api", "other", "pull"}, rotated}}, false},
		"that name in another source":       {private, []Credential{{Secret{"http", "team", "pull"}, rotated}}, false},
		"the same letters, split elsewhere": {private, []Credential{{Secret{}, credentials.Login{Username: "robotf", Password: "irst"}}}, false},
		"a repository that has it for all":  {Image{private.Digest, "registry.example/public/app"}, nil, true},
		"a repository that it is not from":  {Image{private.Digest, "docker.io/library/alias"}, []Credential{{secret, login}}, false},
		"the image of an interrupted pull":  {Image{"sha256:interrupted", repository}, []Credential{{secret, login}}, false},
		"what a pull under way has brought": {Image{"sha256:new", repository}, []Credential{{secret, login}}, false},
		"what was there before that pull":   {Image{"sha256:preloaded", repository}, nil, true},
		"a new image of another repository": {Image{"sha256:new", "docker.io/library/built"}, nil, true},
	} {
		if got := known.allows(test.image, test.credentials); got != test.want {
			t.Errorf("%s: allowed is %t, want %t", name, got, test.want)
		}
	}
}
