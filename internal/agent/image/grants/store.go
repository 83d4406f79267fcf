package grants

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"berth/internal/agent/image/credentials"
	"berth/internal/statefile"
)

// maxGrants bounds the logins, and the Secrets, of an image: a registry's tokens may change every hour.
const maxGrants = 256

// Store is safe for concurrent use. A change that cannot be saved still counts, and is saved with the next.
type Store struct {
	file       statefile.File[state]
	listImages ListFunc
	// listing is held from the start of a listing until it has been applied, so that none overtakes another.
	listing sync.Mutex

	mu    sync.Mutex
	state state
	// finished counts the pulls that have ended well.
	finished int
}

// Open returns a store that works even when it also returns an error.
func Open(path string, listImages ListFunc) (*Store, error) {
	s := &Store{file: statefile.File[state]{Path: path}, listImages: listImages}
	var err error
	s.state, _, err = s.file.Load()
	if s.state.Images == nil {
		s.state.Images = map[string]record{}
	}
	for _, intent := range s.state.Intents {
		intent.interrupted = time.Now()
	}
	return s, err
}

// Empty reports whether every image is open to all.
func (s *Store) Empty() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.state.Images) == 0 && len(s.state.Intents) == 0
}

// Allows reports whether a pod with these credentials may use the image without a pull.
func (s *Store) Allows(image Image, held []Credential) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state.allows(image, held)
}

// Begin comes before a pull with a pod's login. From then on, an image that appears in the repository is closed,
// even if the agent is killed. One of Finish, Fail and Interrupt must follow.
func (s *Store) Begin(ctx context.Context, repository string) (*Intent, error) {
	s.listing.Lock()
	defer s.listing.Unlock()
	found, err := s.list(ctx)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reconcile(found)
	intent := &Intent{Repository: repository, Preloaded: s.state.preloaded(found.images)}
	s.state.Intents = append(s.state.Intents, intent)
	if err := s.save(); err != nil {
		s.drop(intent)
		return nil, err
	}
	return intent, nil
}

// Finish grants the pulled image to the login, unless it was open before.
func (s *Store) Finish(intent *Intent, digest string, login credentials.Login) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.finished++
	s.drop(intent)
	image := Image{Digest: digest, Repository: intent.Repository}
	if s.state.Images[digest] == nil && intent.mayBring(image) {
		s.state.Images[digest] = record{}
	}
	if grants := s.state.Images[digest]; grants != nil {
		granted := grants[image.Repository]
		granted.Logins = remember(granted.Logins, hash(image, login))
		grants[image.Repository] = granted
	}
	return s.save()
}

// Fail ends a pull that is known to have brought nothing.
func (s *Store) Fail(intent *Intent) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drop(intent)
	return s.save()
}

// Interrupt ends a pull whose outcome is unknown. A later listing settles it.
func (s *Store) Interrupt(intent *Intent) {
	s.mu.Lock()
	defer s.mu.Unlock()
	intent.interrupted = time.Now()
}

// GrantToSecret follows a pull that has succeeded with the Secret's login.
func (s *Store) GrantToSecret(image Image, secret Secret) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	grants := s.state.Images[image.Digest]
	granted := grants[image.Repository]
	if grants == nil || granted.Open || slices.Contains(granted.Secrets, secret) {
		return nil
	}
	granted.Secrets = remember(granted.Secrets, secret)
	grants[image.Repository] = granted
	return s.save()
}

// GrantToAll is for an image that has come without a pod's login.
func (s *Store) GrantToAll(image Image) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state.allows(image, nil) {
		return nil
	}
	if grants := s.state.Images[image.Digest]; grants != nil {
		grants[image.Repository] = grant{Open: true}
	}
	for _, intent := range s.state.Intents {
		if intent.mayBring(image) {
			intent.Preloaded = append(intent.Preloaded, image.Digest)
		}
	}
	return s.save()
}

func (s *Store) drop(intent *Intent) {
	s.state.Intents = slices.DeleteFunc(s.state.Intents, func(other *Intent) bool { return other == intent })
}

func (s *Store) save() error {
	if err := s.file.SaveDurably(s.state); err != nil {
		return fmt.Errorf("recording who may use an image: %w", err)
	}
	return nil
}

// remember puts an item last, and forgets the oldest beyond maxGrants.
func remember[T comparable](items []T, item T) []T {
	items = append(slices.DeleteFunc(items, func(other T) bool { return other == item }), item)
	return items[max(0, len(items)-maxGrants):]
}
