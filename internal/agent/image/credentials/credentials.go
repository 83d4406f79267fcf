// Package credentials finds the logins for an image in Docker's config.json format.
package credentials

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/distribution/reference"
	v1 "k8s.io/api/core/v1"
)

// Login is an account at a registry.
type Login struct {
	Username, Password, IdentityToken string
}

type entry struct {
	Login
	// Auth is USER:PASSWORD in base64.
	Auth string
}

// Keyring is one config.json. No error of this package quotes from it.
type Keyring struct {
	Auths       map[string]entry
	CredHelpers map[string]string
	CredsStore  string
}

// FromSecret reads an image pull Secret. Credential helpers in it are ignored: a pod must not run programs on the node.
func FromSecret(data map[string][]byte) (Keyring, error) {
	if content, present := data[v1.DockerConfigJsonKey]; present {
		keyring, err := parse(content)
		return Keyring{Auths: keyring.Auths}, err
	}
	if content, present := data[v1.DockerConfigKey]; present {
		keyring, err := parse(fmt.Appendf(nil, `{"auths": %s}`, content))
		return Keyring{Auths: keyring.Auths}, err
	}
	return Keyring{}, errors.New("an image pull Secret needs the key " + v1.DockerConfigJsonKey)
}

// FromFile reads a config.json. A missing file is an empty keyring.
func FromFile(name string) (Keyring, error) {
	content, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return Keyring{}, nil
	}
	if err != nil {
		return Keyring{}, fmt.Errorf("reading registry logins: %w", err)
	}
	keyring, err := parse(content)
	if err != nil {
		return Keyring{}, fmt.Errorf("%s: %w", name, err)
	}
	return keyring, nil
}

func parse(content []byte) (Keyring, error) {
	var keyring Keyring
	if json.Unmarshal(bytes.TrimPrefix(content, []byte("\uFEFF")), &keyring) != nil {
		return Keyring{}, errors.New("not valid JSON in the format that docker login writes")
	}
	for registry, e := range keyring.Auths {
		if e.Auth == "" {
			continue
		}
		decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.TrimSpace(e.Auth), "="))
		var separated bool
		// The line break is what echo adds before base64.
		e.Username, e.Password, separated = strings.Cut(strings.TrimRight(string(decoded), "\r\n"), ":")
		if err != nil || !separated {
			return Keyring{}, errors.New("an auth value is not USER:PASSWORD in base64")
		}
		keyring.Auths[registry] = e
	}
	return keyring, nil
}

// Logins returns those that match an image, the most specific first.
func (k Keyring) Logins(ctx context.Context, image reference.Named) ([]Login, error) {
	var logins []Login
	helper := k.CredHelpers[reference.Domain(image)]
	helperKey := reference.Domain(image)
	keys := slices.SortedFunc(maps.Keys(k.Auths), func(a, b string) int {
		return cmp.Or(cmp.Compare(len(scope(b)), len(scope(a))), cmp.Compare(b, a))
	})
	for _, key := range keys {
		switch login := k.Auths[key].Login; {
		case !matches(scope(key), image):
		case login != Login{}:
			logins = append(logins, login)
		case helper == "":
			// docker login leaves an empty entry for what it has put in the store.
			helper, helperKey = k.CredsStore, key
		}
	}
	if helper == "" {
		return logins, nil
	}
	login, err := askHelper(ctx, helper, helperKey)
	if err != nil {
		return logins, err
	}
	return append(logins, login), nil
}

// scope reduces a key such as https://index.docker.io/v1/ to HOST[/PATH].
func scope(key string) string {
	key = strings.TrimPrefix(strings.TrimPrefix(key, "https://"), "http://")
	host, rest, _ := strings.Cut(strings.TrimSuffix(key, "/"), "/")
	host = strings.ToLower(host)
	if host == "index.docker.io" || host == "registry-1.docker.io" {
		host = "docker.io"
	}
	if rest == "" || rest == "v1" || rest == "v2" {
		return host
	}
	return host + "/" + rest
}

// matches follows Kubernetes: a * stands for one part of the host name, and the port must be the same.
func matches(scope string, image reference.Named) bool {
	pattern, prefix, _ := strings.Cut(scope, "/")
	asPath := strings.NewReplacer(".", "/", ":", "/:").Replace
	sameHost, _ := path.Match(asPath(pattern), asPath(strings.ToLower(reference.Domain(image))))
	return (sameHost || pattern == reference.Domain(image)) && (prefix == "" || strings.HasPrefix(reference.Path(image)+"/", prefix+"/"))
}

const (
	// helperTimeout ends a helper that waits for a passphrase, which nobody will type.
	helperTimeout = time.Minute
	// helperLinger bounds the wait for a process that the helper has started, and that holds its output open.
	helperLinger = 500 * time.Millisecond
)

func askHelper(ctx context.Context, helper, registry string) (Login, error) {
	ctx, cancel := context.WithTimeout(ctx, helperTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, "docker-credential-"+helper, "get")
	command.Stdin = strings.NewReader(registry)
	command.WaitDelay = helperLinger
	output, err := command.Output()
	if errors.Is(err, exec.ErrWaitDelay) {
		err = nil
	} else if err != nil {
		err = cmp.Or(ctx.Err(), err)
	}
	var answer struct{ Username, Secret string }
	if err != nil || json.Unmarshal(output, &answer) != nil {
		return Login{}, fmt.Errorf("docker-credential-%s gave no login for %s: %w", helper, registry, cmp.Or(err, errors.New("its answer is not JSON")))
	}
	if answer.Username == "<token>" {
		return Login{IdentityToken: answer.Secret}, nil
	}
	return Login{Username: answer.Username, Password: answer.Secret}, nil
}
