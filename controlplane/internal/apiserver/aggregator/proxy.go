package aggregator

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/util/flowcontrol"
	"k8s.io/client-go/transport"

	"berth/controlplane/internal/apiserver/nodeproxy"
	"berth/internal/api/stall"
)

// Filter takes the requests for the aggregated APIs, which have been authorized, and passes all others on.
func (a *Aggregator) Filter(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if b := a.backendFor(r); b != nil {
			b.forward(w, r)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// Takes reports whether a request is for an aggregated API.
func (a *Aggregator) Takes(r *http.Request) bool { return a.backendFor(r) != nil }

// IsStream reports whether a request opens a stream to an extension API server, which may do so for any subresource.
func (a *Aggregator) IsStream(r *http.Request) bool {
	return r.Header.Get("Upgrade") != "" && a.Takes(r)
}

func (a *Aggregator) backendFor(r *http.Request) *backend {
	path, isNamed := strings.CutPrefix(r.URL.Path, "/apis/")
	if !isNamed {
		return nil
	}
	group, path, _ := strings.Cut(path, "/")
	version, _, _ := strings.Cut(path, "/")
	return a.backendOf(schema.GroupVersion{Group: group, Version: version})
}

func (b *backend) forward(w http.ResponseWriter, r *http.Request) {
	// A server that is slow must not keep the seats that other requests wait for.
	defer stall.ReportUnlessDone(r.Context())()
	unavailable := func(reason string) {
		err := apierrors.NewServiceUnavailable(fmt.Sprintf("APIService %s is not available: %s", b.service.Name, reason))
		responsewriters.ErrorNegotiated(err, b.config.Registry.Codecs, schema.GroupVersion{Version: "v1"}, w, r)
	}
	if failed := b.observed().failure; failed != nil {
		unavailable(failed.message)
		return
	}
	// A watch need not hold its seat until its first events, which only the other server knows.
	flowcontrol.RequestDelegated(r.Context())
	ctx, cancel := untilShutdown(r.Context())
	defer cancel()
	proxy := httputil.ReverseProxy{
		Rewrite:        identifyCaller,
		Transport:      b.client,
		FlushInterval:  -1,
		ModifyResponse: refuseRedirect,
		ErrorLog:       slog.NewLogLogger(b.config.Log.Handler(), slog.LevelDebug),
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) {
			if ctx.Err() == nil {
				b.recheck.Notify()
			}
			unavailable(err.Error())
		},
	}
	defer func() {
		// The library aborts an answer that it cannot finish. That is the ordinary end of a watch whose context has ended.
		if cause := recover(); cause != nil && (cause != http.ErrAbortHandler || ctx.Err() == nil) {
			panic(cause)
		}
	}()
	proxy.ServeHTTP(w, r.WithContext(ctx))
}

// untilShutdown ends a watch when the server begins to stop, which waits for it.
func untilShutdown(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	if signal := request.ServerShutdownSignalFrom(ctx); signal != nil {
		go func() {
			select {
			case <-signal.ShuttingDown():
				cancel()
			case <-ctx.Done():
			}
		}()
	}
	return ctx, cancel
}

// identifyCaller puts the caller's name in place of its credentials, and of any name that it has claimed for itself.
func identifyCaller(proxied *httputil.ProxyRequest) {
	ctx := proxied.In.Context()
	// Authentication has set it.
	caller, _ := request.UserFrom(ctx)
	nodeproxy.RemoveCredentials(proxied.Out.Header)
	transport.SetAuthProxyHeaders(proxied.Out, caller.GetName(), caller.GetUID(), caller.GetGroups(), caller.GetExtra())
	proxied.SetXForwarded()
	if id, found := audit.AuditIDFrom(ctx); found {
		proxied.Out.Header.Set("Audit-ID", string(id))
	}
}

// refuseRedirect keeps a server from sending clients elsewhere, with their credentials.
func refuseRedirect(response *http.Response) error {
	if response.StatusCode >= http.StatusMultipleChoices && response.StatusCode < http.StatusBadRequest && response.Header.Get("Location") != "" {
		return errors.New("it has answered with a redirect, which is not passed on")
	}
	return nil
}
