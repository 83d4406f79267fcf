package filesource

import (
	"fmt"
	"hash/maphash"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/desired"
	"berth/internal/api/podspec"
	"berth/podconfig/internal/lastgood"
	"berth/podconfig/internal/snapshot"
)

// burst has changes that follow each other closely count as one. A git checkout writes one file after the other,
// and in between, a pod that moves to another file is in neither.
type burst struct {
	seed    maphash.Seed
	listing uint64
	// lastChange is when the folder was last seen to change.
	lastChange time.Time
	// heldSince is when the first snapshot that is still unpublished came, or zero.
	heldSince time.Time
	published contents
	// settled means that the last listing is in force as it is: nothing is held back, being written or about to be removed.
	settled bool
}

func newBurst() *burst { return &burst{seed: maphash.MakeSeed()} }

// observe takes a listing and the time of the watcher's last event. It returns how much longer the folder must be quiet.
func (b *burst) observe(readings []lastgood.Reading, lastEvent, now time.Time) time.Duration {
	var listing maphash.Hash
	listing.SetSeed(b.seed)
	for _, r := range readings {
		// Writing to a hash cannot fail.
		_, _ = fmt.Fprintln(&listing, r.Name, r.Err, len(r.Data))
		_, _ = listing.Write(r.Data)
	}
	// A network file system sends no events.
	if listing.Sum64() != b.listing {
		b.listing = listing.Sum64()
		b.lastChange = now
	}
	if lastEvent.After(b.lastChange) {
		b.lastChange = lastEvent
	}
	return max(lastgood.RemovalSettle-now.Sub(b.lastChange), 0)
}

// shouldPublish reports whether a snapshot is to be published now. One that only adds need not wait, as it can replace nothing.
func (b *burst) shouldPublish(source snapshot.Source, quiet bool, now time.Time) bool {
	next := contentsOf(source)
	b.settled = false
	onlyAdds := next.keepsAll(b.published) && !slices.ContainsFunc(source.Files, func(file snapshot.File) bool { return file.Disappeared })
	if b.heldSince.IsZero() && !quiet && !onlyAdds {
		b.heldSince = now
	}
	if !b.heldSince.IsZero() && !quiet && now.Sub(b.heldSince) < lastgood.MaxBurst {
		return false
	}
	b.heldSince = time.Time{}
	b.published = next
	b.settled = !slices.ContainsFunc(source.Files, func(file snapshot.File) bool { return file.Disappeared || file.BeingWritten })
	return true
}

// contents are the pods and objects that a source has in force, by name.
type contents struct {
	pods      map[string]types.UID
	objects   map[podspec.Ref]desired.Revision
	resources map[podspec.Ref]string
}

// contentsOf gives each name to its first definition, as the merge does.
func contentsOf(source snapshot.Source) contents {
	result := contents{pods: map[string]types.UID{}, objects: map[podspec.Ref]desired.Revision{}, resources: map[podspec.Ref]string{}}
	for _, file := range slices.Backward(source.Files) {
		for _, pod := range slices.Backward(file.Pods) {
			result.pods[desired.FullName(pod.Pod)] = pod.UID
		}
		for _, object := range slices.Backward(file.Objects) {
			result.objects[object.Ref] = object.Revision()
		}
		for _, resource := range slices.Backward(file.Resources) {
			result.resources[resource.Ref] = resource.Digest
		}
	}
	return result
}

// keepsAll reports whether everything from before is still there as it was.
func (c contents) keepsAll(before contents) bool {
	return contains(c.pods, before.pods) && contains(c.objects, before.objects) && contains(c.resources, before.resources)
}

func contains[K, V comparable](all, part map[K]V) bool {
	for key, value := range part {
		if all[key] != value {
			return false
		}
	}
	return true
}
