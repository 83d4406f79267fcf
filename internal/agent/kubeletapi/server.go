// Package kubeletapi serves the kubelet's routes to the control plane: logs, exec, attach, port-forward and tunnels to pods.
// It guards the status routes on the same port.
package kubeletapi

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/desired"
	"berth/internal/agent/podaccess"
	"berth/internal/api/podspec"
	"berth/internal/trust"
)

// Server is the agent's TLS port.
type Server struct {
	podaccess.Pods
	Auth        Auth
	Certificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)
	// Node is the node's name.
	Node string
	Log  *slog.Logger
}

// Serve answers until ctx ends. Other routes than its own go to fallback.
func (s Server) Serve(ctx context.Context, listener net.Listener, fallback http.Handler) error {
	mux := http.NewServeMux()
	mux.Handle("/", fallback)
	mux.HandleFunc("POST "+trust.RecallPath, s.serveRecall)
	mux.HandleFunc("GET /runningpods/", s.serveRunningPods)
	mux.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", s.forPod(s.serveLogs))
	mux.HandleFunc("/exec/{namespace}/{pod}/{container}", s.forPod(s.serveExec))
	mux.HandleFunc("/attach/{namespace}/{pod}/{container}", s.forPod(s.serveAttach))
	mux.HandleFunc("/portForward/{namespace}/{pod}", s.forPod(s.servePortForward))
	mux.HandleFunc("POST "+trust.TunnelPath+"/{namespace}/{pod}", offerTunnel(s.forPod(s.serveTunnel)))
	server := &http.Server{
		Handler:           s.Auth.protect(mux),
		ReadHeaderTimeout: 10 * time.Second,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		// Whoever scans the network could otherwise fill the log.
		ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelDebug),
	}
	// A caller is then checked by the certificate that it holds now, not by one of long ago.
	server.SetKeepAlivesEnabled(false)
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	// Auth verifies the certificate, so that a refusal can say why. Streams need HTTP/1.1.
	config := &tls.Config{
		GetCertificate: s.Certificate,
		ClientAuth:     tls.RequestClientCert,
		MinVersion:     tls.VersionTLS12,
		NextProtos:     []string{"http/1.1"},
	}
	if err := server.Serve(tls.NewListener(listener, config)); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serving HTTPS: %w", err)
	}
	return nil
}

// forPod answers with 400 if the handler returns an error, which it does only before it has written anything.
func (s Server) forPod(handle func(http.ResponseWriter, *http.Request, *v1.Pod) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := s.AwaitPods(r.Context()); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		pod := s.find(r.PathValue("namespace"), r.PathValue("pod"))
		if pod == nil {
			http.Error(w, fmt.Sprintf("node %s has no pod %s/%s", s.Node, r.PathValue("namespace"), r.PathValue("pod")), http.StatusNotFound)
		} else if container := r.PathValue("container"); container != "" && podspec.Container(&pod.Spec, container) == nil {
			http.Error(w, fmt.Sprintf("pod %s has no container %q", pod.Name, container), http.StatusBadRequest)
		} else if err := handle(w, r, pod); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	}
}

// find gives the pod that the API server shows under a name: of static pods the older, which the mirror stands for
// until it has gone, and of assigned pods the newer, as the older was deleted by force.
func (s Server) find(namespace, name string) (found *v1.Pod) {
	for _, pod := range s.Store.Pods() {
		if pod.Namespace == namespace && desired.ClusterName(pod) == name && (found == nil || desired.Assigned(found) && desired.Assigned(pod)) {
			found = pod
		}
	}
	return found
}
