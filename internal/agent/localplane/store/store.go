// Package store is what a lone machine has in place of an API server: it applies each kind's rules, and keeps the objects in the controllers' own tables.
package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"berth/internal/api/allocator"
	"berth/internal/api/catalog"
	"berth/internal/api/podspec"
	"berth/internal/controller/cache"
)

// Store implements manager.Client. A table's subscribers are called during a write, so they must not write themselves.
type Store struct {
	Catalog *catalog.Snapshot
	// State must be set before the first call.
	State  *cache.State
	Ranges allocator.ServiceRanges
	// Admit may change a new object that has its defaults, or refuse it.
	Admit func(object cache.Object) error

	mu       sync.Mutex
	revision uint64
}

// Rules are those of an object's kind.
func (s *Store) Rules(object cache.Object) *catalog.Resource {
	return s.Catalog.Lookup(s.State.KindOf(object).Resource().GroupResource())
}

// RefOf names an object.
func (s *Store) RefOf(object cache.Object) podspec.Ref {
	return podspec.Ref{Kind: s.State.KindOf(object).Resource().Kind, Namespace: object.GetNamespace(), Name: object.GetName()}
}

// Table returns nil for a kind that the store lacks.
func (s *Store) Table(kind string) cache.Kind {
	for _, table := range s.State.Kinds() {
		if table.Resource().Kind == kind && !table.Resource().MetadataOnly {
			return table
		}
	}
	return nil
}

// Find returns nil for an absent object. One that it returns is shared.
func (s *Store) Find(ref podspec.Ref) cache.Object {
	table := s.Table(ref.Kind)
	if table == nil {
		return nil
	}
	return table.Lookup(cache.Key{Namespace: ref.Namespace, Name: ref.Name})
}

// Hold calls work while no write can happen.
func (s *Store) Hold(work func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	work()
}

// Fill takes over the objects of an earlier run. It comes before any write.
func (s *Store) Fill(objects []cache.Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, object := range objects {
		s.revision = max(s.revision, cache.VersionOf(object))
		s.State.KindOf(object).Put(object)
	}
}

// Put writes an object that the agent itself has made, with its status and without validation.
func (s *Store) Put(object cache.Object) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err := s.commit(Copy(object), Copy(s.State.KindOf(object).Lookup(cache.KeyOf(object))))
	return err
}

// Drop removes an object whatever its finalizers are, unless it has changed.
func (s *Store) Drop(object cache.Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if stored := s.State.KindOf(object).Lookup(cache.KeyOf(object)); stored != nil && stored.GetResourceVersion() == object.GetResourceVersion() {
		s.remove(Copy(stored))
	}
}

// Copy keeps nil nil. Even to encode or compare a stored object takes one, as a quantity caches its text.
func Copy(object cache.Object) cache.Object {
	if object == nil {
		return nil
	}
	return object.DeepCopyObject().(cache.Object)
}

// message is any built-in type.
type message interface {
	Marshal() ([]byte, error)
	Unmarshal([]byte) error
}

// commit passes an object through its encoding and its defaults, as an API server does: the controllers expect times in whole seconds.
// One that is as it was is not written.
func (s *Store) commit(object, old cache.Object) (cache.Object, error) {
	rules := s.Rules(object)
	rules.Default(object)
	var before []byte
	var err error
	if old != nil {
		object.SetResourceVersion(old.GetResourceVersion())
		before, err = old.(message).Marshal()
	}
	encoded, encodeErr := object.(message).Marshal()
	stored := rules.New()
	if err := errors.Join(err, encodeErr, stored.(message).Unmarshal(encoded)); err != nil {
		return nil, apierrors.NewInternalError(fmt.Errorf("encoding %s: %w", s.RefOf(object), err))
	}
	rules.Default(stored)
	if bytes.Equal(before, encoded) {
		return stored, nil
	}
	s.stamp(stored)
	result := Copy(stored)
	s.State.KindOf(stored).Put(stored)
	return result, nil
}

func (s *Store) stamp(object cache.Object) {
	s.revision++
	object.SetResourceVersion(strconv.FormatUint(s.revision, 10))
}

func (s *Store) remove(last cache.Object) {
	s.stamp(last)
	s.State.KindOf(last).Remove(last)
}

func (s *Store) lookup(resource cache.Resource, key cache.Key) (cache.Object, error) {
	object := s.State.KindNamed(resource.GroupKind()).Lookup(key)
	if object == nil {
		return nil, apierrors.NewNotFound(resource.GroupResource(), key.Name)
	}
	return Copy(object), nil
}

// Get implements manager.Client.
func (s *Store) Get(_ context.Context, resource cache.Resource, key cache.Key) (runtime.Object, error) {
	return s.lookup(resource, key)
}

// ListMetadata implements manager.Client.
func (s *Store) ListMetadata(_ context.Context, resource cache.Resource, namespace string) (*metav1.PartialObjectMetadataList, error) {
	list := &metav1.PartialObjectMetadataList{}
	for _, object := range s.State.KindNamed(resource.GroupKind()).Objects() {
		if namespace == "" || object.GetNamespace() == namespace {
			list.Items = append(list.Items, *meta.AsPartialObjectMetadata(object))
		}
	}
	return list, nil
}

// Bind implements manager.Client.
func (s *Store) Bind(context.Context, *v1.Binding) error {
	return apierrors.NewBadRequest("a lone machine's pods have their node from the start")
}
