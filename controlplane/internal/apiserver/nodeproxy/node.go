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
type nodeProxy struct{ httpProxy }

func (nodeProxy) New() runtime.Object                                 { return &v1.NodeProxyOptions{} }
func (n nodeProxy) NewConnectOptions() (runtime.Object, bool, string) { return n.New(), true, "path" }

func (n nodeProxy) Connect(ctx context.Context, name string, options runtime.Object, responder rest.Responder) (http.Handler, error) {
	target, err := n.agents.on(ctx, name, "/"+strings.TrimPrefix(options.(*v1.NodeProxyOptions).Path, "/"), "")
	if err != nil {
		return nil, err
	}
	return forward(target.proxy(false, responder)), nil
}
