package podconfig

import (
	"fmt"
	"hash/maphash"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/agent/desired"
)

// maxBurst bounds the wait for a folder that never comes to rest.
const maxBurst = 5 * time.Second

// burst has changes that follow each other closely count as one. A git checkout writes one file after the other,
// and in between, a pod that moves to another file is in neither.
type burst struct {
	seed    maphash.Seed
	listing uint64
	// lastChange is when the folder was last seen to change.
	lastChange time.Time
	// heldSince is when the first view that is still unpublished came, or zero.
	heldSince time.Time
	published desired.State
}

func newBurst() *burst { return &burst{seed: maphash.MakeSeed()} }

// observe takes a listing and the time of the watcher's last event. It returns how long the folder has yet to rest.
func (b *burst) observe(readings []reading, lastEvent, now time.Time) time.Duration {
	var listing maphash.Hash
	listing.SetSeed(b.seed)
	for _, r := range readings {
		// Writing to a hash cannot fail.
		_, _ = fmt.Fprintln(&listing, r.name, r.err, len(r.data))
		_, _ = listing.Write(r.data)
	}
	// A network file system sends no events.
	if listing.Sum64() != b.listing {
		b.listing, b.lastChange = listing.Sum64(), now
	}
	if lastEvent.After(b.lastChange) {
		b.lastChange = lastEvent
	}
	return max(removalSettle-now.Sub(b.lastChange), 0)
}

// admit reports whether a view is to be published now. One that only adds need not wait, as it can replace nothing.
func (b *burst) admit(v view, atRest bool, now time.Time) bool {
	next := merge([]view{v}).state
	onlyAdds := keepsAll(b.published, next) && !slices.ContainsFunc(v.files, func(file fileView) bool { return file.leaving })
	if b.heldSince.IsZero() && !atRest && !onlyAdds {
		b.heldSince = now
	}
	if !b.heldSince.IsZero() && !atRest && now.Sub(b.heldSince) < maxBurst {
		return false
	}
	b.heldSince, b.published = time.Time{}, next
	return true
}

// keepsAll reports whether every pod, ConfigMap and Secret of one state is in the next as it was.
func keepsAll(before, next desired.State) bool {
	kept := sets.New[types.UID]()
	for _, pod := range next.Pods {
		kept.Insert(pod.UID)
	}
	for _, pod := range before.Pods {
		if !kept.Has(pod.UID) {
			return false
		}
	}
	for source, config := range before.Configs {
		for object := range config.Objects() {
			if object.Revision() != next.Configs[source].Object(object.Ref).Revision() {
				return false
			}
		}
	}
	return true
}
