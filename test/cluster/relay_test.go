package cluster

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"berth/test/framework/host"
)

// heldDeletes passes a node's requests on to the control plane, but each delete only when the test says so.
type heldDeletes struct {
	h       *host.Host
	next    http.RoundTripper
	waiting chan heldDelete
}

type heldDelete struct {
	name string
	send func() (code int)
}

func startWithHeldDeletes(h *host.Host) (*cluster, *heldDeletes) {
	h.T.Helper()
	plane := h.StartControlPlane()
	h.Run(host.Program("berth-agent"), plane.JoinArgs("127.0.0.1:6443")...)
	node, err := clientcmd.BuildConfigFromFlags("", filepath.Join(host.RootDir, "kubeconfig"))
	h.Must(err)
	server, err := url.Parse(node.Host)
	h.Must(err)
	deletes := &heldDeletes{h: h, waiting: make(chan heldDelete)}
	deletes.next, err = rest.TransportFor(node)
	h.Must(err)
	relay := httptest.NewServer(&httputil.ReverseProxy{
		Transport: deletes, Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(server) }, ErrorLog: log.New(io.Discard, "", 0),
	})
	h.T.Cleanup(relay.Close)

	kubeconfig := filepath.Join(h.Dir, "relay.kubeconfig")
	h.Must(clientcmd.WriteToFile(api.Config{
		Clusters: map[string]*api.Cluster{"relay": {Server: relay.URL}}, Contexts: map[string]*api.Context{"relay": {Cluster: "relay"}}, CurrentContext: "relay",
	}, kubeconfig))
	c := &cluster{ControlPlane: plane, h: h, pods: h.PodsOf(plane.Client), agent: h.StartAgent("--kubeconfig=" + kubeconfig)}
	c.AwaitKubectl("get nodes", " Ready ")
	return c, deletes
}

func (d *heldDeletes) RoundTrip(request *http.Request) (response *http.Response, err error) {
	if request.Method != http.MethodDelete {
		return d.next.RoundTrip(request)
	}
	sent := make(chan struct{})
	send := func() int {
		defer close(sent)
		response, err = d.next.RoundTrip(request)
		d.h.Must(err)
		return response.StatusCode
	}
	select {
	case d.waiting <- heldDelete{filepath.Base(request.URL.Path), send}:
	case <-d.h.T.Context().Done():
		return nil, d.h.T.Context().Err()
	}
	select {
	case <-sent:
		return response, err
	case <-d.h.T.Context().Done():
		return nil, d.h.T.Context().Err()
	}
}

// await waits for the next delete of a pod, and lets those of others pass. send passes it on, and returns the answer's status code.
func (d *heldDeletes) await(name string) (send func() (code int)) {
	d.h.T.Helper()
	for timeout := time.After(time.Minute); ; {
		select {
		case held := <-d.waiting:
			if held.name == name {
				return held.send
			}
			held.send()
		case <-timeout:
			d.h.T.Fatal("the node sent no delete of", name)
		}
	}
}
