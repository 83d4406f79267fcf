package customresources

import (
	"slices"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"berth/internal/api/catalog"
)

// deletedKept is how long the garbage collector has for the dependents of a deleted definition's objects.
const deletedKept = 10 * time.Minute

type deletedResource struct {
	entry catalog.Custom
	at    time.Time
}

// entryOf prefers the storage version, which is read without a conversion webhook.
func entryOf(d *definition) (entry catalog.Custom, served bool) {
	version := ""
	for _, candidate := range d.Spec.Versions {
		if candidate.Served && (version == "" || candidate.Storage) {
			version = candidate.Name
		}
	}
	return catalog.Custom{
		GroupVersionResource: schema.GroupVersionResource{Group: d.Spec.Group, Version: version, Resource: d.Status.AcceptedNames.Plural},
		Kind:                 d.Status.AcceptedNames.Kind,
		Namespaced:           d.Spec.Scope == apiextensionsv1.NamespaceScoped,
	}, version != "" && isServed(d)
}

// noteDeleted needs the lock, as does updateCatalog.
func (s *Server) noteDeleted(now map[string]*definition) {
	for name, d := range s.known {
		if entry, _ := entryOf(d); isServed(d) && now[name] == nil {
			entry.Deleted = true
			s.deleted = append(s.deleted, deletedResource{entry, time.Now()})
		}
	}
}

func (s *Server) updateCatalog() {
	var entries []catalog.Custom
	kinds := map[schema.GroupKind]bool{}
	for _, d := range s.ordered() {
		entry, served := entryOf(d)
		kinds[schema.GroupKind{Group: entry.Group, Kind: entry.Kind}] = true
		if served {
			entries = append(entries, entry)
		}
	}
	s.deleted = slices.DeleteFunc(s.deleted, func(gone deletedResource) bool {
		defined := s.known[gone.entry.GroupResource().String()] != nil || kinds[schema.GroupKind{Group: gone.entry.Group, Kind: gone.entry.Kind}]
		return defined || time.Since(gone.at) > deletedKept
	})
	for _, gone := range s.deleted {
		entries = append(entries, gone.entry)
	}
	s.config.Catalog.SetCustom(entries...)
}
