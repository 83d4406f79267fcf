package scheme

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime"

	"berth/internal/api/catalog/catalogtest"
	"berth/internal/api/cluster"
)

// A second type for a kind makes the scheme panic, which would end the server.
func TestTheCatalogueRefusesEveryKindThatTheSchemeHas(t *testing.T) {
	for kind := range Published(cluster.NewCatalog().Snapshot()).AllKnownTypes() {
		if kind.Version == runtime.APIVersionInternal {
			continue
		}
		entry := catalogtest.Widgets()
		entry.GroupVersionResource = kind.GroupVersion().WithResource("widgets")
		entry.Kind = kind.Kind
		if cluster.NewCatalog().Set(entry) == nil {
			t.Errorf("it takes an entry of %s", kind)
		}
	}
}
