package cache

import v1 "k8s.io/api/core/v1"

// NamespaceTerminating reports whether a namespace is being deleted, and so refuses every create.
func (s *State) NamespaceTerminating(namespace string) bool {
	stored := s.Namespaces.Get(Key{Name: namespace})
	return stored != nil && stored.DeletionTimestamp != nil
}

// WatchNamespaceRemoval is for a controller that asks NamespaceTerminating. It calls enqueue with the objects that a table has in a namespace
// that goes: the table may be ahead, and those objects be in a new namespace of the same name.
func WatchNamespaceRemoval[T Typed](s *State, table *Table[T], enqueue func(Key)) {
	s.Namespaces.Subscribe(func(old, now *v1.Namespace) {
		if now == nil {
			for _, object := range table.InNamespace(old.Name) {
				enqueue(KeyOf(object))
			}
		}
	})
}
