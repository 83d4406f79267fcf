package discovery

import (
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/emicklei/go-restful/v3"
	"k8s.io/apiextensions-apiserver/pkg/controller/openapi/builder"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/server/mux"
	"k8s.io/apiserver/pkg/server/routes"
	"k8s.io/kube-openapi/pkg/cached"
	"k8s.io/kube-openapi/pkg/spec3"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

// documentsKept is how long the OpenAPI documents outlast their last reader. They would double an idle server's heap.
const documentsKept = 5 * time.Minute

// apis are those of a Directory at one moment. An API that has changed has another pointer.
type apis = map[schema.GroupVersion]*API

// InstallOpenAPI serves the documents of the built-in routes and of the directory's APIs.
func (d *Directory) InstallOpenAPI(builtIn routes.OpenAPI, services *restful.Container, paths *mux.PathRecorderMux) {
	v2 := &onDemand{directory: d, install: func(into *mux.PathRecorderMux) func(before, now apis) { return d.installV2(builtIn, services, into) }}
	v3 := &onDemand{directory: d, install: func(into *mux.PathRecorderMux) func(before, now apis) { return d.installV3(builtIn, services, into) }}
	paths.Handle("/openapi/v2", v2)
	paths.Handle("/openapi/v3", v3)
	paths.HandlePrefix("/openapi/v3/", v3)
}

func (d *Directory) installV2(builtIn routes.OpenAPI, services *restful.Container, into *mux.PathRecorderMux) (update func(before, now apis)) {
	service, base := builtIn.InstallV2(services, into)
	built := map[*API]cached.Value[*spec.Swagger]{}
	return func(_, now apis) {
		maps.DeleteFunc(built, func(api *API, _ cached.Value[*spec.Swagger]) bool { return now[api.GroupVersion] != api })
		var parts []cached.Value[*spec.Swagger]
		for _, api := range slices.SortedFunc(maps.Values(now), func(a, b *API) int { return strings.Compare(a.String(), b.String()) }) {
			if built[api] == nil {
				built[api] = lazily(d, api, api.V2)
			}
			parts = append(parts, built[api])
		}
		service.UpdateSpecLazy(cached.MergeList(func(results []cached.Result[*spec.Swagger]) (*spec.Swagger, string, error) {
			var documents []*spec.Swagger
			for _, result := range results {
				documents = append(documents, result.Value)
			}
			merged, err := builder.MergeSpecs(base, documents...)
			if err != nil {
				return nil, "", fmt.Errorf("merging the OpenAPI documents: %w", err)
			}
			return merged, rand.Text(), nil
		}, parts))
	}
}

func (d *Directory) installV3(builtIn routes.OpenAPI, services *restful.Container, into *mux.PathRecorderMux) (update func(before, now apis)) {
	service := builtIn.InstallV3(services, into)
	return func(before, now apis) {
		for name := range before {
			if now[name] == nil || now[name].V3 == nil {
				service.DeleteGroupVersion("apis/" + name.String())
			}
		}
		for name, api := range now {
			if api != before[name] && api.V3 != nil {
				service.UpdateGroupVersionLazy("apis/"+name.String(), lazily[spec3.OpenAPI](d, api, api.V3))
			}
		}
	}
}

// lazily gives an empty document for one that cannot be built, which would otherwise take all others with it.
func lazily[T spec.Swagger | spec3.OpenAPI](d *Directory, api *API, build func() (*T, error)) cached.Value[*T] {
	return cached.Once(cached.Func(func() (*T, string, error) {
		if build != nil {
			document, err := build()
			if err == nil {
				return document, rand.Text(), nil
			}
			d.Log.Warn("an API has no OpenAPI document", "api", api.String(), "error", err)
		}
		return new(T), rand.Text(), nil
	}))
}

// onDemand holds routes only while they are in use.
type onDemand struct {
	directory *Directory
	install   func(*mux.PathRecorderMux) (update func(before, now apis))

	mu     sync.Mutex
	routes *mux.PathRecorderMux
	update func(before, now apis)
	shown  apis
	expiry *time.Timer
}

func (o *onDemand) ServeHTTP(w http.ResponseWriter, r *http.Request) { o.use().ServeHTTP(w, r) }

func (o *onDemand) use() http.Handler {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.routes == nil {
		o.routes = mux.NewPathRecorderMux("openapi")
		o.expiry = time.AfterFunc(documentsKept, o.drop)
		o.update = o.install(o.routes)
	}
	if now := o.directory.all(); !maps.Equal(now, o.shown) {
		o.update(o.shown, now)
		o.shown = now
	}
	o.expiry.Reset(documentsKept)
	return o.routes
}

func (o *onDemand) drop() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.routes = nil
	o.update = nil
	o.shown = nil
}
