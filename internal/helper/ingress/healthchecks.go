package ingress

import (
	"encoding/binary"
	"encoding/json"
	"net/http"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"berth/internal/helper/names"
	"berth/internal/helper/sockets"
)

// healthReport is as kube-proxy writes it.
type healthReport struct {
	Service             names.Key `json:"service"`
	LocalEndpoints      int       `json:"localEndpoints"`
	ServiceProxyHealthy bool      `json:"serviceProxyHealthy"`
}

// serveHealthCheck tells a load balancer whether this node has ready pods of the Service whose healthCheckNodePort it has called.
func (s *Server) serveHealthCheck(w http.ResponseWriter, request *http.Request) {
	port := originalPort(request.Context().Value(connKey{}).(syscall.Conn))
	var report *healthReport
	s.source.eachService(func(_ names.View, found *service) {
		if report == nil && port != 0 && found.HealthCheckPort == port {
			report = &healthReport{Service: found.Key, LocalEndpoints: found.LocalEndpoints, ServiceProxyHealthy: true}
		}
	})
	if report == nil {
		http.Error(w, "No Service has this healthCheckNodePort.", http.StatusNotFound)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Load-Balancing-Endpoint-Weight", strconv.Itoa(report.LocalEndpoints))
	if report.LocalEndpoints == 0 {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	// A balancer that has hung up asks again.
	_ = json.NewEncoder(w).Encode(report)
}

// originalPort is the one that the client called before the firewall led it here, or 0.
func originalPort(conn syscall.Conn) (port uint16) {
	_ = sockets.Control(conn, func(fd int) error {
		// The option's value is a sockaddr_in, and this is the call for one of that size.
		if address, err := unix.GetsockoptIPv6Mreq(fd, unix.SOL_IP, unix.SO_ORIGINAL_DST); err == nil {
			port = binary.BigEndian.Uint16(address.Multiaddr[2:])
		}
		return nil
	})
	return port
}
