package interop

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"berth/test/framework/host"
)

// server plays a script against one API server.
type server struct {
	host   *host.Host
	client *http.Client
	config *rest.Config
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

// response is what a server sent back.
type response struct {
	code   int
	header http.Header
	body   []byte
}

func newServer(h *host.Host, config *rest.Config) *server {
	client, err := rest.HTTPClientFor(config)
	h.Must(err)
	return &server{host: h, client: client, config: config, url: config.Host, began: time.Now().Truncate(time.Second)}
}

func (s *server) send(method, path string, header http.Header, body []byte) response {
	request, err := http.NewRequestWithContext(s.host.T.Context(), method, s.url+path, bytes.NewReader(body))
	s.host.Must(err)
	request.Header = http.Header{"Accept": {"application/json"}, "Content-Type": {"application/json"}}
	maps.Copy(request.Header, header)
	reply, err := s.client.Do(request)
	s.host.Must(err)
	received, err := io.ReadAll(reply.Body)
	s.host.Must(err)
	s.host.Must(reply.Body.Close())
	return response{reply.StatusCode, reply.Header, received}
}

// impersonating takes a user and its groups, or nothing.
func impersonating(caller ...string) http.Header {
	if len(caller) == 0 {
		return nil
	}
	return http.Header{"Impersonate-User": caller[:1], "Impersonate-Group": caller[1:]}
}

func (s *server) get(path string) (object map[string]any) {
	s.host.Must(json.Unmarshal(s.send(http.MethodGet, path, nil, nil).body, &object))
	return object
}

// post creates an object, or asks for a review, and returns the server's version of it.
func post[T runtime.Object](s *server, path string, object T) T {
	body, err := json.Marshal(object)
	s.host.Must(err)
	response := s.send(http.MethodPost, path, nil, body)
	if response.code != http.StatusCreated {
		s.host.T.Fatalf("posting %s to %s%s: %s", body, s.url, path, response.body)
	}
	reply := object.DeepCopyObject().(T)
	s.host.Must(json.Unmarshal(response.body, reply))
	return reply
}

func fetch[T any](s *server, path string) (object T) {
	response := s.send(http.MethodGet, path, nil, nil)
	if response.code != http.StatusOK {
		s.host.T.Fatalf("getting %s%s: %s", s.url, path, response.body)
	}
	s.host.Must(json.Unmarshal(response.body, &object))
	return object
}

// request turns a step into a method, a URL path and a body.
func (s *server) request(step step) (method, path string, object any) {
	fresh := merge(merge(map[string]any{"metadata": map[string]any{"name": step.name}}, clone(s.host, step.base)), step.patch)
	switch step.verb {
	case "ask":
		return http.MethodPost, step.collection, merge(clone(s.host, step.base), step.patch)
	case "await":
		return http.MethodPost, step.collection, fresh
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
	if step.verb == "await" {
		return s.await(step, path+"&dryRun=All", body)
	}
	response := s.send(method, path, impersonating(step.caller...), body)
	result := answer{"code": strconv.Itoa(response.code)}
	if step.warns != nil {
		result["warns"] = s.warnedOf(response.header)
	}
	var reply unstructured.Unstructured
	s.host.Must(json.Unmarshal(response.body, &reply.Object))
	s.message = ""
	switch {
	case response.code >= http.StatusBadRequest:
		result["blames"] = s.blamed(response.body)
	case step.verb == "ask":
		s.flatten(result, "", reply.Object)
	case step.verb == "select":
		items, _, _ := unstructured.NestedSlice(reply.Object, "items")
		result["matches"] = strconv.Itoa(len(items))
	default:
		if step.verb == "create" {
			s.object = step.collection + "/" + reply.GetName()
			s.awaitCondition(step.settles)
		}
		if step.verb == "scale" {
			s.flatten(result, "scale", reply.Object)
		}
		s.addStored(result, step)
	}
	return result
}

func (s *server) awaitCondition(name string) {
	if name == "" {
		return
	}
	s.host.Eventually(func() error {
		object := fetch[struct {
			Status struct{ Conditions []metav1.Condition }
		}](s, s.object)
		if !meta.IsStatusConditionTrue(object.Status.Conditions, name) {
			return fmt.Errorf("%s%s is not %s", s.url, s.object, name)
		}
		return nil
	})
}

// await repeats a dry run until the caches of admission and authorization show what the script has written.
func (s *server) await(step step, path string, body []byte) answer {
	s.host.Eventually(func() error {
		if response := s.send(http.MethodPost, path, impersonating(step.caller...), body); response.code != step.code {
			return fmt.Errorf("%s: %s answered %d: %s", step.source, s.url, response.code, response.body)
		}
		return nil
	})
	return answer{"code": strconv.Itoa(step.code)}
}
