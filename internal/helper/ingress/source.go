package ingress

import (
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"berth/internal/helper/journal"
	"berth/internal/helper/names"
	"berth/internal/helper/routing"
)

// maxAge is how far a request's routes may lag behind the journals. It is well within the wait before a pod is stopped.
const maxAge = 5 * time.Millisecond

// source follows the agent's journals. It needs no goroutine, and goes on in a helper that has been replaced.
type source struct {
	began time.Time
	// readAt is the time since began at which the last reading started.
	readAt atomic.Int64
	hosts  atomic.Pointer[hosts]

	mu sync.RWMutex
	// views has the node's own manifests first, as they come before the cluster's.
	views []*view
}

// view is what one journal holds.
type view struct {
	name     names.View
	journal  journal.Reader[routing.Line]
	sites    map[names.Key]*site
	services map[names.Key]*service
}

func newSource(folder *os.Root) *source {
	s := &source{began: time.Now().Add(-2 * maxAge)}
	s.hosts.Store(new(hosts{}))
	for _, name := range []names.View{names.Local, names.Cluster} {
		s.views = append(s.views, &view{name: name, journal: journal.Reader[routing.Line]{Folder: folder, Name: routing.JournalName(name)}})
	}
	return s
}

func (s *source) isFreshAt(now time.Duration) bool {
	return now-time.Duration(s.readAt.Load()) < maxAge
}

// current returns the routes as they are now.
func (s *source) current() hosts {
	if now := time.Since(s.began); !s.isFreshAt(now) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if !s.isFreshAt(now) {
			s.read()
		}
	}
	return *s.hosts.Load()
}

// read needs the mutex.
func (s *source) read() {
	started, changed := time.Since(s.began), false
	for _, v := range s.views {
		changed = v.read() || changed
	}
	if changed {
		all := hosts{}
		for _, v := range s.views {
			all.add(v, slices.Collect(maps.Values(v.sites)))
		}
		s.hosts.Store(&all)
	}
	s.readAt.Store(int64(started))
}

func (v *view) read() (sitesChanged bool) {
	before := v.services
	reset := func() {
		v.sites, v.services = map[names.Key]*site{}, map[names.Key]*service{}
		sitesChanged = true
	}
	v.journal.Read(reset, func(line *routing.Line) {
		if ingress := line.Ingress; ingress != nil {
			sitesChanged = true
			delete(v.sites, ingress.Key)
			if len(ingress.Routes) > 0 {
				v.sites[ingress.Key] = newSite(v, ingress)
			}
		}
		if described := line.Service; described != nil {
			v.services[described.Key] = newService(described, before[described.Key])
			if described.IsDeleted() {
				delete(v.services, described.Key)
			}
		}
	})
	return sitesChanged
}

// backendOf is nil if the route's Service does not exist, or has no such port.
func (s *source) backendOf(r *route) *backend {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if found := r.site.view.services[names.Key{Namespace: r.site.Namespace, Name: r.Service}]; found != nil {
		return found.backendFor(r.Port)
	}
	return nil
}

func (s *source) eachService(visit func(names.View, *service)) {
	s.current()
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, v := range s.views {
		for _, found := range v.services {
			visit(v.name, found)
		}
	}
}
