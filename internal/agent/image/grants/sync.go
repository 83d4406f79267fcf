package grants

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/distribution/reference"
)

const (
	listTimeout = time.Minute
	// settleTime is how long the runtime may go on with a pull that nobody waits for.
	settleTime = time.Minute
)

// StoredImage is an image on the node, with all of its names.
type StoredImage struct {
	Digest string
	Names  []string
}

// ListFunc lists the node's images.
type ListFunc func(context.Context) ([]StoredImage, error)

// listing is the node's images, and how things stood before they were asked for.
type listing struct {
	images   []StoredImage
	began    time.Time
	finished int
}

// Sync lists the node's images. It drops the records of those that have gone, and settles interrupted pulls.
func (s *Store) Sync(ctx context.Context) error {
	if s.Empty() {
		return nil
	}
	s.listing.Lock()
	defer s.listing.Unlock()
	found, err := s.list(ctx)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.reconcile(found) {
		return nil
	}
	return s.save()
}

func (s *Store) list(ctx context.Context) (listing, error) {
	s.mu.Lock()
	found := listing{began: time.Now(), finished: s.finished}
	s.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	var err error
	found.images, err = s.listImages(ctx)
	if err != nil {
		return listing{}, fmt.Errorf("listing the node's images: %w", err)
	}
	return found, nil
}

func (s *Store) reconcile(found listing) (changed bool) {
	// The listing may lack the image of a pull that has ended since it began.
	if found.finished == s.finished {
		changed = s.state.prune(found.images)
	}
	for _, intent := range slices.Clone(s.state.Intents) {
		if intent.interrupted.IsZero() {
			continue
		}
		for _, stored := range found.images {
			if s.state.Images[stored.Digest] == nil && slices.ContainsFunc(namesOf(stored), intent.mayBring) {
				// Nothing tells that it was this pull's login which brought it, so nobody gets a grant.
				s.state.Images[stored.Digest] = record{}
				changed = true
			}
		}
		if found.began.Sub(intent.interrupted) >= settleTime {
			s.drop(intent)
			changed = true
		}
	}
	return changed
}

func (s state) prune(images []StoredImage) (changed bool) {
	for digest := range s.Images {
		if !slices.ContainsFunc(images, func(stored StoredImage) bool { return stored.Digest == digest }) {
			delete(s.Images, digest)
			changed = true
		}
	}
	return changed
}

// preloaded picks the digests of the images that no pull with a pod's login has brought, or may have.
func (s state) preloaded(images []StoredImage) (digests []string) {
	for _, stored := range images {
		if s.Images[stored.Digest] == nil && !slices.ContainsFunc(namesOf(stored), s.expects) {
			digests = append(digests, stored.Digest)
		}
	}
	return digests
}

func namesOf(stored StoredImage) (images []Image) {
	for _, name := range stored.Names {
		if named, err := reference.ParseNormalizedNamed(name); err == nil {
			images = append(images, Image{Digest: stored.Digest, Repository: named.Name()})
		}
	}
	return images
}
