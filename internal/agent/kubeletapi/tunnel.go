package kubeletapi

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/internal/trust"
)

const podDialTimeout = 10 * time.Second

// offerTunnel lets a caller tell the 404 for a missing pod from that of an agent which lacks the route.
func offerTunnel(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Upgrade", trust.TunnelProtocol)
		next(w, r)
	}
}

// serveTunnel carries one connection for the control plane, which may have no route to the pod.
func (s Server) serveTunnel(w http.ResponseWriter, r *http.Request, pod *v1.Pod) error {
	if !strings.EqualFold(r.Header.Get("Upgrade"), trust.TunnelProtocol) {
		return fmt.Errorf("the request must upgrade to %s", trust.TunnelProtocol)
	}
	address, err := netip.ParseAddrPort(r.URL.Query().Get(trust.TunnelAddress))
	if err != nil {
		return fmt.Errorf("reading the address to connect to: %w", err)
	}
	toPod, err := s.dialPod(r.Context(), pod, address)
	if err != nil {
		return err
	}
	defer func() { _ = toPod.Close() }()
	toCaller, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return fmt.Errorf("taking over the connection: %w", err)
	}
	defer func() { _ = toCaller.Close() }()
	// The server no longer closes this connection when it stops.
	defer context.AfterFunc(r.Context(), func() { _, _ = toCaller.Close(), toPod.Close() })()
	// If this fails, so do the copies.
	_, _ = io.WriteString(toCaller, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+trust.TunnelProtocol+"\r\n\r\n")
	go func() {
		// The caller closes both directions at once, so nobody waits for the rest of the pod's answer.
		_, _ = io.Copy(toPod, buffered.Reader)
		_ = toPod.Close()
	}()
	_, _ = io.Copy(toCaller, toPod)
	return nil
}

// dialPod goes by the agent's own status of the pod, as users may write that in the API server.
func (s Server) dialPod(ctx context.Context, pod *v1.Pod, address netip.AddrPort) (net.Conn, error) {
	observed, err := s.Inspect(ctx, pod.UID)
	if err != nil {
		return nil, fmt.Errorf("looking at the pod: %w", err)
	}
	// The address of a pod that has ended may be another's by now.
	if observed.Sandbox == nil || !observed.Sandbox.Ready {
		return nil, fmt.Errorf("the pod has no network: %s", s.Why(pod))
	}
	if !slices.Contains(pod.Status.PodIPs, v1.PodIP{IP: address.Addr().String()}) {
		return nil, fmt.Errorf("%s is not an address of pod %s", address.Addr(), pod.Name)
	}
	conn, err := (&net.Dialer{Timeout: podDialTimeout}).DialContext(ctx, "tcp", address.String())
	if err != nil {
		return nil, fmt.Errorf("connecting to the pod: %w", err)
	}
	return conn, nil
}
