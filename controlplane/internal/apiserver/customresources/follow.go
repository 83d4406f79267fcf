package customresources

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"

	"berth/internal/backoff"
)

const (
	retryDelay = 100 * time.Millisecond
	// resyncPeriod is how soon this server takes over the deletion of a definition from another that has stopped.
	resyncPeriod = 30 * time.Second
)

// Run follows the definitions and runs their controllers, until ctx ends.
func (s *Server) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() {
		for {
			if err := s.follow(ctx); err != nil && ctx.Err() == nil {
				s.config.Log.Debug("following the CustomResourceDefinitions again", "error", err)
			}
			if backoff.Wait(ctx, retryDelay) != nil {
				return
			}
		}
	})
	select {
	case <-ctx.Done():
	case <-s.needed:
		s.library.Load().run(ctx)
	}
}

// Close must follow Run and the last request.
func (s *Server) Close() {
	if current := s.library.Load(); current != nil {
		current.storage.Close()
	}
}

// follow takes an event only as a sign to list the cache, which is also how a request catches up.
func (s *Server) follow(ctx context.Context) error {
	if err := s.refresh(ctx, 0); err != nil {
		return err
	}
	resource := apiextensionsv1.Resource("customresourcedefinitions")
	stream, err := s.config.Registry.Direct(s.config.Admission).Watch(ctx, resource, strconv.FormatUint(s.revision.Load(), 10))
	if err != nil {
		return err
	}
	defer stream.Stop()
	for {
		var resync <-chan time.Time
		if s.unsettled() {
			resync = time.After(resyncPeriod)
		}
		select {
		case <-resync:
			s.resync()
		case event, open := <-stream.ResultChan():
			switch {
			case !open:
				return nil
			case event.Type == watch.Error:
				return apierrors.FromObject(event.Object)
			case event.Type != watch.Bookmark:
				if err := s.refresh(ctx, 0); err != nil {
					return err
				}
			}
		}
	}
}

// unsettled reports whether a definition is being deleted, or has been of late.
func (s *Server) unsettled() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.deleted) > 0 || slices.ContainsFunc(s.ordered(), func(d *definition) bool { return d.DeletionTimestamp != nil })
}

func (s *Server) resync() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, d := range s.known {
		if d.DeletionTimestamp != nil {
			s.library.Load().informer.resync(d)
		}
	}
	s.updateCatalog()
}

// ordered needs the lock.
func (s *Server) ordered() []*definition {
	return slices.SortedFunc(maps.Values(s.known), func(a, b *definition) int { return cmp.Compare(a.Name, b.Name) })
}

func (s *Server) refresh(ctx context.Context, revision uint64) error {
	list, err := s.config.Registry.CachedDefinitions(ctx, revision)
	if err != nil {
		return err
	}
	return s.apply(list)
}

// apply tells the library, the catalogue and discovery of what has changed.
func (s *Server) apply(list *apiextensionsv1.CustomResourceDefinitionList) error {
	revision, err := strconv.ParseUint(list.ResourceVersion, 10, 64)
	if err != nil {
		return fmt.Errorf("reading the resource version of the CustomResourceDefinitions: %w", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if revision <= s.revision.Load() {
		return nil
	}
	now := map[string]*definition{}
	for _, listed := range list.Items {
		now[listed.Name] = s.known[listed.Name]
		if now[listed.Name] == nil || now[listed.Name].ResourceVersion != listed.ResourceVersion {
			now[listed.Name] = &listed
		}
	}
	if len(now) > 0 && s.library.Load() == nil {
		made, err := newLibrary(s.config)
		if err != nil {
			return err
		}
		s.library.Store(made)
		close(s.needed)
	}
	if current := s.library.Load(); current != nil {
		if err := current.informer.replace(s.known, now); err != nil {
			return err
		}
	}
	s.noteDeleted(now)
	s.known = now
	s.updateCatalog()
	s.publish()
	s.revision.Store(revision)
	return nil
}
