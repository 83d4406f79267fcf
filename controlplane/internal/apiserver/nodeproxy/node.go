package nodeproxy

import (
	"context"
	"net/http"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/rest"
)

// nodeProxy reaches any route of an agent's port, such as its statistics.
type nodeProxy struct{ agents Agents }

func (nodeProxy) New() runtime.Object                                 { return &v1.NodeProxyOptions{} }
func (nodeProxy) Destroy()                                            {}
func (n nodeProxy) NewConnectOptions() (runtime.Object, bool, string) { return n.New(), true, "path" }
func (nodeProxy) ConnectMethods() []string                            { return []string{http.MethodGet, http.MethodPost} }

func (n nodeProxy) Connect(ctx context.Context, name string, options runtime.Object, responder rest.Responder) (http.Handler, error) {
	target, err := n.agents.on(ctx, name, "/"+strings.TrimPrefix(options.(*v1.NodeProxyOptions).Path, "/"), "")
	if err != nil {
		return nil, err
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		target.url.RawQuery = r.URL.RawQuery
		target.proxy(false, responder).ServeHTTP(w, r)
	}), nil
}
