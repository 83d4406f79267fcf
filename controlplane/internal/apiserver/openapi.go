package apiserver

import (
	"net/http"
	"sync"
	"time"

	namer "k8s.io/apiserver/pkg/endpoints/openapi"
	generic "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/mux"
	"k8s.io/apiserver/pkg/server/routes"

	"berth/controlplane/internal/apiserver/openapi"
	"berth/controlplane/internal/apiserver/scheme"
	"berth/internal/api/catalog"
)

// documentsKept is how long the OpenAPI documents outlast their last reader.
const documentsKept = 5 * time.Minute

// configureOpenAPI has the library build only the schemas that an apply needs. The documents would double an idle server's heap.
func configureOpenAPI(c *generic.Config, snapshot *catalog.Snapshot) {
	names := namer.NewDefinitionNamer(scheme.Published(snapshot))
	c.OpenAPIConfig = generic.DefaultOpenAPIConfig(openapi.Definitions(snapshot), names)
	c.OpenAPIV3Config = generic.DefaultOpenAPIV3Config(openapi.Definitions(snapshot), names)
	c.OpenAPIConfig.Info.Title = "Berth"
	c.OpenAPIV3Config.Info.Title = "Berth"
	c.SkipOpenAPIInstallation = true
}

// installOpenAPI must follow the last API group.
func installOpenAPI(api *generic.GenericAPIServer, c *generic.Config) {
	c.OpenAPIV3Config.Definitions = nil
	documents := routes.OpenAPI{Config: c.OpenAPIConfig, V3Config: c.OpenAPIV3Config}
	services := api.Handler.GoRestfulContainer
	paths := api.Handler.NonGoRestfulMux
	v2 := &onDemand{install: func(into *mux.PathRecorderMux) { documents.InstallV2(services, into) }}
	v3 := &onDemand{install: func(into *mux.PathRecorderMux) { documents.InstallV3(services, into) }}
	paths.Handle("/openapi/v2", v2)
	paths.Handle("/openapi/v3", v3)
	paths.HandlePrefix("/openapi/v3/", v3)
}

// onDemand holds routes only while they are in use.
type onDemand struct {
	install func(*mux.PathRecorderMux)

	mu     sync.Mutex
	routes *mux.PathRecorderMux
	expiry *time.Timer
}

func (o *onDemand) ServeHTTP(w http.ResponseWriter, r *http.Request) { o.use().ServeHTTP(w, r) }

func (o *onDemand) use() http.Handler {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.routes == nil {
		o.routes = mux.NewPathRecorderMux("openapi")
		o.expiry = time.AfterFunc(documentsKept, o.drop)
		o.install(o.routes)
	}
	o.expiry.Reset(documentsKept)
	return o.routes
}

func (o *onDemand) drop() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.routes = nil
}
