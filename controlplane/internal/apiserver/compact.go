package apiserver

import (
	"reflect"

	"github.com/emicklei/go-restful/v3"
)

// compactRoutes frees what the library gives each of its many routes and no request reads. It must come before the first request.
func compactRoutes(container *restful.Container) {
	shared := map[parameterKey]*restful.Parameter{}
	for _, service := range container.RegisteredWebServices() {
		routes := service.Routes()
		for i := range routes {
			dropPathExpression(&routes[i])
			shareParameters(routes[i].ParameterDocs, shared)
		}
	}
}

// dropPathExpression frees a compiled regular expression of 4 KiB. It is for another router than the server's, and has no setter.
func dropPathExpression(route *restful.Route) {
	if field := reflect.ValueOf(route).Elem().FieldByName("pathExpr"); field.IsValid() {
		reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem().SetZero()
	}
}

type parameterKey struct{ name, description string }

// shareParameters replaces each with an equal one that an earlier route has. Only the OpenAPI documents read them.
func shareParameters(parameters []*restful.Parameter, shared map[parameterKey]*restful.Parameter) {
	for i, parameter := range parameters {
		data := parameter.Data()
		key := parameterKey{data.Name, data.Description}
		if earlier := shared[key]; earlier != nil && reflect.DeepEqual(earlier, parameter) {
			parameters[i] = earlier
			continue
		}
		shared[key] = parameter
	}
}
