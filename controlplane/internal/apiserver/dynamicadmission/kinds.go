package dynamicadmission

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"berth/internal/api/catalog"
)

// readTimeout bounds a read for which the library gives no context.
const readTimeout = 5 * time.Second

// Kinds finds the resources that the server answers for: those of the catalogue, and by discovery any other.
type Kinds struct {
	catalog *catalog.Catalog
	client  func() (*rest.RESTClient, error)
}

// NewKinds makes its client when it is first needed.
func NewKinds(resources *catalog.Catalog, loopback *rest.Config) *Kinds {
	return &Kinds{catalog: resources, client: sync.OnceValues(func() (*rest.RESTClient, error) {
		return rest.UnversionedRESTClientFor(dynamic.ConfigFor(loopback))
	})}
}

// find returns the first resource of a version that is wanted.
func (k *Kinds) find(ctx context.Context, version schema.GroupVersion, wanted func(metav1.APIResource) bool) (metav1.APIResource, error) {
	for _, entry := range k.catalog.Snapshot().Resources() {
		resource := metav1.APIResource{Name: entry.Resource, Kind: entry.Kind, Namespaced: entry.Namespaced}
		if wanted(resource) && !entry.Deleted && slices.Contains(entry.GroupVersions(), version) {
			return resource, nil
		}
	}
	client, err := k.client()
	if err != nil {
		return metav1.APIResource{}, fmt.Errorf("making the loopback client: %w", err)
	}
	var served metav1.APIResourceList
	if err := client.Get().AbsPath("/apis", version.String()).Do(ctx).Into(&served); err != nil {
		// A NotFound would pass for a missing object.
		return metav1.APIResource{}, fmt.Errorf("discovering %s: %s", version, err.Error())
	}
	for _, resource := range served.APIResources {
		if wanted(resource) && !strings.Contains(resource.Name, "/") {
			return resource, nil
		}
	}
	return metav1.APIResource{}, fmt.Errorf("%s has no such resource", version)
}

func (k *Kinds) resourceOf(ctx context.Context, kind schema.GroupVersionKind) (metav1.APIResource, error) {
	return k.find(ctx, kind.GroupVersion(), func(resource metav1.APIResource) bool { return resource.Kind == kind.Kind })
}
