// Package grants remembers who may use an image that was pulled with a pod's login.
// An image of which it has no record is open to all.
package grants

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"berth/internal/agent/image/credentials"
)

// Image is an image on the node, under one of its names.
type Image struct {
	// Digest is the runtime's for the contents, and the same under every name.
	Digest string
	// Repository is in its full form, with the registry.
	Repository string
}

// Secret names an image pull Secret. Each source has Secrets of its own.
type Secret struct {
	Source    string `json:"source"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// Credential is a pod's login for a repository, and the Secret that holds it.
type Credential struct {
	Secret Secret
	Login  credentials.Login
}

// state is what is stored.
type state struct {
	// Images are by digest. One without a grant is closed to all.
	Images  map[string]record `json:"images,omitempty"`
	Intents []*Intent         `json:"intents,omitempty"`
}

// record has an image's grants by repository.
type record map[string]grant

// grant says who has pulled an image from one repository.
type grant struct {
	// Open means that it also came without a pod's login.
	Open bool `json:"open,omitempty"`
	// Logins are hashes. Both lists have the newest last.
	Logins  []string `json:"logins,omitempty"`
	Secrets []Secret `json:"secrets,omitempty"`
}

// Intent is a pull with a pod's login whose outcome is not on record.
type Intent struct {
	Repository string `json:"repository"`
	// Preloaded are the digests of the images that are open whatever the pull brings.
	Preloaded []string `json:"preloaded,omitempty"`
	// interrupted is zero while the pull is under way.
	interrupted time.Time
}

// mayBring reports whether the image could be the work of this pull.
func (i *Intent) mayBring(image Image) bool {
	return i.Repository == image.Repository && !slices.Contains(i.Preloaded, image.Digest)
}

// allows is the decision.
func (s state) allows(image Image, held []Credential) bool {
	grants, recorded := s.Images[image.Digest]
	if !recorded {
		return !s.expects(image)
	}
	granted := grants[image.Repository]
	return granted.Open || slices.ContainsFunc(held, func(c Credential) bool {
		return slices.Contains(granted.Secrets, c.Secret) || slices.Contains(granted.Logins, hash(image, c.Login))
	})
}

func (s state) expects(image Image) bool {
	return slices.ContainsFunc(s.Intents, func(intent *Intent) bool { return intent.mayBring(image) })
}

// hash is salted with the image, so that no table made beforehand gives the password.
func hash(image Image, login credentials.Login) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q%q%q%q%q", image.Digest, image.Repository, login.Username, login.Password, login.IdentityToken))
	return hex.EncodeToString(sum[:])
}
