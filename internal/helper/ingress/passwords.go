package ingress

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"sync"

	"github.com/tg123/go-htpasswd"

	"berth/internal/helper/routing"
)

// maxPasswordBytes bounds the cost of a hash that grows with the password.
const maxPasswordBytes = 256

// passwords checks a site's basic authentication.
type passwords struct {
	hashes map[string]string

	mu sync.Mutex
	// accepted has a digest of each user's last good password, as bcrypt is too slow for every request.
	accepted map[string][sha256.Size]byte
}

func newPasswords(auth *routing.BasicAuth) *passwords {
	if auth == nil {
		return nil
	}
	return &passwords{hashes: auth.Users, accepted: map[string][sha256.Size]byte{}}
}

// admit holds a place in hashing while it computes, so that guesses cannot take every processor.
func (p *passwords) admit(request *http.Request, hashing chan struct{}) bool {
	user, password, _ := request.BasicAuth()
	hash := p.hashes[user]
	if hash == "" || len(password) > maxPasswordBytes {
		return false
	}
	digest := sha256.Sum256([]byte(hash + password))
	p.mu.Lock()
	last := p.accepted[user]
	p.mu.Unlock()
	if subtle.ConstantTimeCompare(digest[:], last[:]) == 1 {
		return true
	}
	select {
	case hashing <- struct{}{}:
		defer func() { <-hashing }()
	case <-request.Context().Done():
		return false
	}
	if !matchesHash(hash, password) {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.accepted[user] = digest
	return true
}

func matchesHash(hash, password string) bool {
	for _, parse := range []htpasswd.PasswdParser{htpasswd.AcceptBcrypt, htpasswd.AcceptMd5, htpasswd.AcceptSha, htpasswd.AcceptSsha} {
		if encoded, err := parse(hash); err == nil && encoded != nil {
			return encoded.MatchesPassword(password)
		}
	}
	return false
}
