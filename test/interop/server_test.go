package interop

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"berth/test/framework/host"
)

// server plays a script against one API server.
type server struct {
	host   *host.Host
	client *http.Client
	url    string
	began  time.Time
	// object is the URL path of the script's current object.
	object string
	// aliases stand for what a server chose at random for that object. They show whether it keeps its choice.
	aliases map[string]string
	choices int
	// message is that of the last error, and explains a difference.
	message string
}

func newServer(h *host.Host, config *rest.Config) *server {
	client, err := rest.HTTPClientFor(config)
	h.Must(err)
	return &server{host: h, client: client, url: config.Host, began: time.Now().Truncate(time.Second)}
}

func (s *server) call(method, path, accept string, body []byte) (code int, response []byte) {
	request, err := http.NewRequestWithContext(s.host.T.Context(), method, s.url+path, bytes.NewReader(body))
	s.host.Must(err)
	request.Header = http.Header{"Accept": {accept}, "Content-Type": {"application/json"}}
	reply, err := s.client.Do(request)
	s.host.Must(err)
	response, err = io.ReadAll(reply.Body)
	s.host.Must(err)
	s.host.Must(reply.Body.Close())
	return reply.StatusCode, response
}

func (s *server) get(path string) (object map[string]any) {
	_, body := s.call(http.MethodGet, path, "application/json", nil)
	s.host.Must(json.Unmarshal(body, &object))
	return object
}

// addResources adds what one API version offers.
func (s *server) addResources(result answer, path string) {
	_, body := s.call(http.MethodGet, path, "application/json", nil)
	var list metav1.APIResourceList
	s.host.Must(json.Unmarshal(body, &list))
	for _, r := range list.APIResources {
		result[r.Name] = fmt.Sprintln(r.SingularName, r.Group, r.Version, r.Kind, r.Namespaced, r.ShortNames, r.Categories)
		result[r.Name+" verbs"] = fmt.Sprint(r.Verbs)
	}
}

// request turns a step into a method, a URL path and a body.
func (s *server) request(step step) (method, path string, object any) {
	fresh := merge(merge(map[string]any{"metadata": map[string]any{"name": step.name}}, clone(s.host, step.base)), step.patch)
	switch step.verb {
	case "create":
		s.object, s.aliases, s.choices = step.collection+"/"+step.name, nil, 0
		return http.MethodPost, step.collection, fresh
	case "put":
		s.object, s.aliases, s.choices = step.collection+"/"+step.name, nil, 0
		return http.MethodPut, s.object, fresh
	case "replace":
		return http.MethodPut, s.object, fresh
	case "update":
		return http.MethodPut, s.object, merge(s.get(s.object), step.patch)
	case "delete":
		return http.MethodDelete, s.object + "?" + step.argument, nil
	case "select":
		selector := step.argument + ",metadata.name=" + s.object[len(step.collection)+1:]
		return http.MethodGet, step.collection + "?fieldSelector=" + url.QueryEscape(selector), nil
	}
	path = s.object + "/" + step.verb
	return http.MethodPut, path, merge(s.get(path), step.patch)
}

func clone(h *host.Host, object map[string]any) (copied map[string]any) {
	encoded, err := json.Marshal(object)
	h.Must(err)
	h.Must(json.Unmarshal(encoded, &copied))
	return copied
}

func (s *server) play(step step) answer {
	method, path, object := s.request(step)
	var body []byte
	if object != nil {
		var err error
		body, err = json.Marshal(object)
		s.host.Must(err)
		path += "?fieldValidation=Strict"
	}
	code, response := s.call(method, path, "application/json", body)
	result := answer{"code": strconv.Itoa(code)}
	var reply unstructured.Unstructured
	s.host.Must(json.Unmarshal(response, &reply.Object))
	s.message = ""
	switch {
	case code >= http.StatusBadRequest:
		result["blames"] = s.blamed(response)
	case step.verb == "select":
		items, _, _ := unstructured.NestedSlice(reply.Object, "items")
		result["matches"] = strconv.Itoa(len(items))
	default:
		if step.verb == "create" {
			s.object = step.collection + "/" + reply.GetName()
		}
		if step.verb == "scale" {
			s.flatten(result, "scale", reply.Object)
		}
		s.addStored(result, step)
	}
	return result
}
