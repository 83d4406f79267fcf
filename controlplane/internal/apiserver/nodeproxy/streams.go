package nodeproxy

import (
	"context"
	"net/http"
	"net/url"
	"strconv"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/proxy"
	"k8s.io/apiserver/pkg/registry/rest"
	translation "k8s.io/apiserver/pkg/util/proxy"
	"k8s.io/streaming/pkg/httpstream/wsstream"
)

// stream is what exec, attach and port-forward share. An agent speaks SPDY, and kubectl's websockets are translated to that.
type stream struct{ agents Agents }

func (stream) Destroy()                 {}
func (stream) ConnectMethods() []string { return []string{http.MethodGet, http.MethodPost} }

func (t target) proxy(mustUpgrade bool, responder rest.Responder) *proxy.UpgradeAwareHandler {
	handler := proxy.NewUpgradeAwareHandler(t.url, t.transport, false, mustUpgrade, proxy.NewErrorResponder(responder))
	// A node must not be able to send an administrator's client, with its credentials, elsewhere.
	handler.RejectForwardingRedirects = true
	return handler
}

func (s stream) toContainer(ctx context.Context, route, name string, options *v1.PodExecOptions, responder rest.Responder) (http.Handler, error) {
	pod, err := s.agents.pod(ctx, name)
	if err != nil {
		return nil, err
	}
	container, err := chooseContainer(pod, options.Container)
	if err != nil {
		return nil, err
	}
	query := switches("1", map[string]bool{
		v1.ExecStdinParam: options.Stdin, v1.ExecStdoutParam: options.Stdout, v1.ExecStderrParam: options.Stderr, v1.ExecTTYParam: options.TTY,
	})
	query[v1.ExecCommandParam] = options.Command
	target, err := s.agents.onNodeOf(ctx, pod, route, query, container)
	if err != nil {
		return nil, err
	}
	translator := translation.NewStreamTranslatorHandler(target.url, target.transport, 0,
		translation.Options{Stdin: options.Stdin, Stdout: options.Stdout, Stderr: options.Stderr, Tty: options.TTY})
	return translation.NewTranslatingHandler(target.proxy(true, responder), translator, wsstream.IsWebSocketRequestWithStreamCloseProtocol), nil
}

type exec struct{ stream }

func (exec) New() runtime.Object                                 { return &v1.PodExecOptions{} }
func (e exec) NewConnectOptions() (runtime.Object, bool, string) { return e.New(), false, "" }

func (e exec) Connect(ctx context.Context, name string, options runtime.Object, responder rest.Responder) (http.Handler, error) {
	return e.toContainer(ctx, "exec", name, options.(*v1.PodExecOptions), responder)
}

type attach struct{ stream }

func (attach) New() runtime.Object                                 { return &v1.PodAttachOptions{} }
func (a attach) NewConnectOptions() (runtime.Object, bool, string) { return a.New(), false, "" }

func (a attach) Connect(ctx context.Context, name string, options runtime.Object, responder rest.Responder) (http.Handler, error) {
	o := options.(*v1.PodAttachOptions)
	return a.toContainer(ctx, "attach", name, &v1.PodExecOptions{
		Container: o.Container,
		Stdin:     o.Stdin,
		Stdout:    o.Stdout,
		Stderr:    o.Stderr,
		TTY:       o.TTY,
	}, responder)
}

type portForward struct{ stream }

func (portForward) New() runtime.Object                                 { return &v1.PodPortForwardOptions{} }
func (p portForward) NewConnectOptions() (runtime.Object, bool, string) { return p.New(), false, "" }

func (p portForward) Connect(ctx context.Context, name string, options runtime.Object, responder rest.Responder) (http.Handler, error) {
	pod, err := p.agents.pod(ctx, name)
	if err != nil {
		return nil, err
	}
	query := url.Values{}
	for _, port := range options.(*v1.PodPortForwardOptions).Ports {
		query.Add(v1.PortHeader, strconv.Itoa(int(port)))
	}
	target, err := p.agents.onNodeOf(ctx, pod, "portForward", query)
	if err != nil {
		return nil, err
	}
	direct := target.proxy(true, responder)
	return translation.NewTranslatingHandler(direct, translation.NewTunnelingHandler(direct), wsstream.IsWebSocketRequestWithTunnelingProtocol), nil
}
