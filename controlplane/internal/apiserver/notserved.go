package apiserver

import (
	"fmt"
	"net/http"
	"path"

	"github.com/emicklei/go-restful/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"
)

// notServed answers a request that no route has, and names what it asked for.
type notServed struct {
	serializer runtime.NegotiatedSerializer
	// index lists the server's paths, for a request that is for no resource.
	index http.Handler
}

func (n notServed) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	info, _ := request.RequestInfoFrom(r.Context())
	if !info.IsResourceRequest {
		n.index.ServeHTTP(w, r)
		return
	}
	asked := path.Join(info.Resource, info.Subresource) + " in " + schema.GroupVersion{Group: info.APIGroup, Version: info.APIVersion}.String()
	if info.Namespace != "" && info.Resource != "namespaces" {
		asked += " for a namespace"
	}
	// The details name no object. That tells this from a missing one, whose dependents would be deleted.
	n.refuse(w, r, &apierrors.StatusError{ErrStatus: metav1.Status{
		Status:  metav1.StatusFailure,
		Code:    http.StatusNotFound,
		Reason:  metav1.StatusReasonNotFound,
		Details: &metav1.StatusDetails{Group: info.APIGroup, Kind: info.Resource},
		Message: fmt.Sprintf("the server could not find the requested resource: it does not serve %s; kubectl api-resources lists what it does", asked),
	}})
}

// routingFailed is for the paths below a built-in group, which the library's router keeps to itself.
func (n notServed) routingFailed(failure restful.ServiceError, r *restful.Request, w *restful.Response) {
	if info, _ := request.RequestInfoFrom(r.Request.Context()); failure.Code == http.StatusNotFound && info.IsResourceRequest {
		n.ServeHTTP(w, r.Request)
		return
	}
	n.refuse(w, r.Request, apierrors.NewGenericServerResponse(failure.Code, "", schema.GroupResource{}, "", failure.Message, 0, false))
}

func (n notServed) refuse(w http.ResponseWriter, r *http.Request, err error) {
	responsewriters.ErrorNegotiated(err, n.serializer, schema.GroupVersion{Version: "v1"}, w, r)
}
