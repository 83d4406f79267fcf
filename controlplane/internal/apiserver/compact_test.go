package apiserver

import (
	"net/http"
	"net/http/httptest"
	"reflect"
	"testing"

	"github.com/emicklei/go-restful/v3"
)

func TestCompactedRoutesStillRoute(t *testing.T) {
	container, service := restful.NewContainer(), new(restful.WebService).Path("/api")
	container.Router(restful.CurlyRouter{})
	for _, resource := range []string{"pods", "nodes"} {
		service.Route(service.GET("/" + resource + "/{name}").
			Param(service.QueryParameter("pretty", "Indents.")).Param(service.PathParameter("name", "One of the "+resource)).
			To(func(request *restful.Request, response *restful.Response) {
				response.AddHeader("Found", resource+" "+request.PathParameter("name"))
			}))
	}
	compactRoutes(container.Add(service))

	pods, nodes := service.Routes()[0], service.Routes()[1]
	if expression := reflect.ValueOf(pods).FieldByName("pathExpr"); !expression.IsValid() || !expression.IsNil() {
		t.Error("the path's expression was not dropped; see whether the library has renamed it")
	}
	if pods.ParameterDocs[0] != nodes.ParameterDocs[0] || pods.ParameterDocs[1] == nodes.ParameterDocs[1] {
		t.Error("the routes should share the equal parameter, and no other")
	}
	answer := httptest.NewRecorder()
	container.Dispatch(answer, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/api/nodes/a", nil))
	if found := answer.Header().Get("Found"); found != "nodes a" {
		t.Errorf("got %q, want the node a", found)
	}
}
