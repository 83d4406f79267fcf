package ingress

import (
	"context"
	"log/slog"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/agent/network/clustercache"
	"berth/internal/agent/network/services"
	"berth/internal/backoff"
	"berth/internal/helper/names"
	"berth/internal/helper/routing"
	"berth/internal/mailbox"
)

// RoutesOptions are the collaborators of Routes.
type RoutesOptions struct {
	View  names.View
	Ports *Ports
	// Standalone is the range of the built-in bridge.
	Standalone netip.Prefix
	Log        *slog.Logger
}

// Routes keeps the helper's journal of one view in line with its Ingresses and its Services.
type Routes struct {
	RoutesOptions
	changed mailbox.Signal

	// source is nil until the Ingresses are known, and is another after each change.
	source atomic.Pointer[source]

	mu sync.Mutex
	// following is nil but during Follow.
	following *following
}

// source lists all Ingresses, which must not be changed.
type source func() []Served

// following is what has been written from one cache.
type following struct {
	cache     *clustercache.Cache
	changes   *clustercache.Changes
	freshness func() (services.Freshness, <-chan struct{})
	journal   *routing.Journal
	// inherited means that an earlier run has left a journal, which may be newer than what this one has from the disk.
	inherited bool
	taken     *source
	ingresses map[names.Key]*routing.Ingress
	services  map[names.Key]*routing.Service
	routed    sets.Set[names.Key]
	// unwritten is set at first, and after a failure.
	unwritten bool
}

// NewRoutes starts nothing.
func NewRoutes(options RoutesOptions) *Routes {
	return &Routes{RoutesOptions: options, changed: mailbox.NewSignal()}
}

// Set takes all Ingresses, and does not change them.
func (r *Routes) Set(served []Served) { r.setSource(func() []Served { return served }) }

// setSource never blocks.
func (r *Routes) setSource(list source) {
	r.source.Store(&list)
	r.changed.Notify()
}

func (r *Routes) currentlyServed() []Served {
	if list := r.source.Load(); list != nil {
		return (*list)()
	}
	return nil
}

// Follow works until ctx ends, and leaves the routes in force. The channel that freshness returns is closed when that changes.
func (r *Routes) Follow(ctx context.Context, cache *clustercache.Cache, freshness func() (services.Freshness, <-chan struct{})) {
	journal := r.Ports.Helper.RoutesJournal(r.View)
	f := &following{cache: cache, changes: cache.Track(), freshness: freshness, journal: journal, inherited: journal.Exists(), unwritten: true}
	r.setFollowing(f)
	r.Ports.watchServices(r.View, cache)
	defer journal.Close()
	defer f.changes.Stop()
	defer r.setFollowing(nil)
	for failures := 0; backoff.Wait(ctx, services.RetryPolicy().Delay(failures)) == nil; {
		cacheMoved := cache.Moved()
		_, freshnessMoved := freshness()
		if err := r.Flush(); err != nil {
			failures++
			services.WarnNowAndThen(r.Log, failures, "cannot update the routes of Ingresses", err)
			continue
		}
		failures = 0
		select {
		case <-ctx.Done():
		case <-cacheMoved:
		case <-freshnessMoved:
		case <-r.changed:
		}
	}
}

func (r *Routes) setFollowing(f *following) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.following = f
}

// Flush returns once the journal has all that the cache has now. The helper reads it before its next request.
func (r *Routes) Flush() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	f := r.following
	if f == nil {
		return nil
	}
	list := r.source.Load()
	if fresh, _ := f.freshness(); fresh == services.Incomplete || f.inherited && (fresh != services.Live || list == nil) {
		return nil
	}
	var lines []routing.Line
	routedBefore := f.routed
	if list != f.taken {
		lines = f.takeIngresses((*list)())
		f.taken = list
	}
	entries, _ := f.changes.Take(false)
	if len(lines) > 0 {
		for key := range f.routed.SymmetricDifference(routedBefore) {
			entries = append(entries, f.cache.Lookup(clustercache.Key{Namespace: key.Namespace, Name: key.Name}))
		}
	}
	// A route never comes before its Service.
	lines = append(f.takeServices(entries, r.Standalone), lines...)
	if len(lines) == 0 && !f.unwritten {
		return nil
	}
	err := r.write(f, lines)
	f.unwritten = err != nil
	return err
}

func (f *following) takeIngresses(served []Served) (lines []routing.Line) {
	before := f.ingresses
	f.ingresses, f.routed = map[names.Key]*routing.Ingress{}, sets.New[names.Key]()
	for _, one := range served {
		described := one.describe()
		if len(described.Routes) == 0 {
			continue
		}
		f.ingresses[described.Key] = described
		for _, route := range described.Routes {
			f.routed.Insert(names.Key{Namespace: described.Namespace, Name: route.Service})
		}
		if !reflect.DeepEqual(described, before[described.Key]) {
			lines = append(lines, routing.Line{Ingress: described})
		}
	}
	for key := range before {
		if f.ingresses[key] == nil {
			lines = append(lines, routing.Line{Ingress: &routing.Ingress{Key: key}})
		}
	}
	return lines
}

func (f *following) takeServices(entries []clustercache.Entry, standalone netip.Prefix) (lines []routing.Line) {
	if f.services == nil {
		f.services = map[names.Key]*routing.Service{}
	}
	for _, entry := range entries {
		key := names.Key{Namespace: entry.Namespace, Name: entry.Name}
		described, before := describeService(f.cache, entry, f.routed.Has(key), standalone), f.services[key]
		if described.IsDeleted() && before == nil || reflect.DeepEqual(described, before) {
			continue
		}
		lines = append(lines, routing.Line{Service: described})
		f.services[key] = described
		if described.IsDeleted() {
			delete(f.services, key)
		}
	}
	return lines
}

// write makes no file on a node that has never had a use for one. When the last Ingress goes, so do the keys.
func (r *Routes) write(f *following, changed []routing.Line) error {
	needs := routing.Needs{Ingress: len(f.ingresses) > 0}
	for _, service := range f.services {
		if service.HealthCheckPort != 0 {
			needs.HealthChecks = append(needs.HealthChecks, service.HealthCheckPort)
		}
	}
	slices.Sort(needs.HealthChecks)
	var err error
	switch {
	case len(f.ingresses)+len(f.services) == 0 && !f.journal.Exists():
	case f.journal.NeedsRewrite() || !needs.Ingress:
		err = r.Ports.Helper.Prepare()
		if err == nil {
			err = f.journal.Rewrite(f.allLines())
		}
	default:
		err = f.journal.Append(changed)
	}
	if err != nil {
		return err
	}
	return r.Ports.setNeeds(r.View, needs)
}

func (f *following) allLines() (lines []routing.Line) {
	for _, service := range f.services {
		lines = append(lines, routing.Line{Service: service})
	}
	for _, ingress := range f.ingresses {
		lines = append(lines, routing.Line{Ingress: ingress})
	}
	return lines
}
