// Package customresources serves the resources that CustomResourceDefinitions define, with the handler and the
// controllers of k8s.io/apiextensions-apiserver. None of those exists before the first definition.
package customresources

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"

	"berth/controlplane/internal/apiserver/admission"
	"berth/controlplane/internal/apiserver/discovery"
	"berth/controlplane/internal/apiserver/registry"
	"berth/controlplane/internal/apiserver/services"
	"berth/internal/api/catalog"
)

type definition = apiextensionsv1.CustomResourceDefinition

// Config is what a Server needs.
type Config struct {
	Catalog    *catalog.Catalog
	Registry   *registry.Registry
	Directory  *discovery.Directory
	Admission  admission.Chain
	Authorizer authorizer.UnconditionalAuthorizer
	Services   services.Dialer
	// NotServed answers the requests that are for no custom resource.
	NotServed                         http.Handler
	RequestTimeout, MinRequestTimeout time.Duration
	MaxBodyBytes                      int64
	Log                               *slog.Logger
}

// Server follows the stored definitions.
type Server struct {
	config Config
	// library is nil until there has been a definition, when needed is closed.
	library atomic.Pointer[library]
	needed  chan struct{}
	// revision is that of the definitions which are being served.
	revision atomic.Uint64

	// mu is held while a newer list is applied.
	mu        sync.Mutex
	known     map[string]*definition
	deleted   []deletedResource
	published map[schema.GroupVersion][]*definition
}

// New returns with the stored definitions served and in the catalogue, so that nothing mistakes their objects for missing.
func New(ctx context.Context, config Config) (*Server, error) {
	s := &Server{config: config, needed: make(chan struct{})}
	return s, s.refresh(ctx, 0)
}

// ServeHTTP implements http.Handler.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	info, _ := request.RequestInfoFrom(r.Context())
	if !info.IsResourceRequest || info.APIGroup == "" {
		s.config.NotServed.ServeHTTP(w, r)
		return
	}
	name := info.Resource + "." + info.APIGroup
	// The definition may just have been written, also through another server. An older schema would drop the new fields.
	if r.Method != http.MethodGet || !s.serves(name, info.APIVersion) {
		if err := s.catchUp(r.Context(), name); err != nil {
			responsewriters.ErrorNegotiated(err, s.config.Registry.Codecs, schema.GroupVersion{Version: "v1"}, w, r)
			return
		}
	}
	if !s.serves(name, info.APIVersion) {
		s.config.NotServed.ServeHTTP(w, r)
		return
	}
	s.library.Load().handler.ServeHTTP(w, r)
}

func (s *Server) serves(name, version string) bool {
	current := s.library.Load()
	if current == nil {
		return false
	}
	found, err := current.informer.Lister().Get(name)
	return err == nil && isServed(found) && apihelpers.HasServedCRDVersion(found, version)
}

// isServed is the library's own test. A definition stays established when a later name of it is refused.
func isServed(d *definition) bool {
	return apihelpers.IsCRDConditionTrue(d, apiextensionsv1.NamesAccepted) || apihelpers.IsCRDConditionTrue(d, apiextensionsv1.Established)
}

func (s *Server) catchUp(ctx context.Context, name string) error {
	revision, err := s.config.Registry.DefinitionRevision(ctx, name)
	if err != nil || revision <= s.revision.Load() {
		return err
	}
	return s.refresh(ctx, revision)
}

// SyncCatalog returns when the catalogue has every resource in which any server may have stored an object.
func (s *Server) SyncCatalog(ctx context.Context) error {
	list, err := s.config.Registry.CurrentDefinitions(ctx)
	if err != nil {
		return err
	}
	return s.apply(list)
}
