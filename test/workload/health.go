package main

import (
	"context"
	"errors"
	"log"
	"net"
	"os"
	"sync"

	"google.golang.org/grpc"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
)

const healthFile = "/tmp/healthy"

// health shows in a way for each kind of probe: a file, TCP port 9090, and gRPC service "app" on port 9091.
type health struct {
	healthv1.UnimplementedHealthServer
	mu   sync.Mutex
	port net.Listener
}

func (h *health) set(healthy bool) (err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !healthy {
		return errors.Join(os.Remove(healthFile), h.port.Close())
	}
	h.port, err = net.Listen("tcp", ":9090")
	return errors.Join(err, os.WriteFile(healthFile, nil, 0o644))
}

func (h *health) Check(_ context.Context, request *healthv1.HealthCheckRequest) (*healthv1.HealthCheckResponse, error) {
	if _, err := os.Stat(healthFile); err != nil || request.GetService() != "app" {
		return &healthv1.HealthCheckResponse{Status: healthv1.HealthCheckResponse_NOT_SERVING}, nil
	}
	return &healthv1.HealthCheckResponse{Status: healthv1.HealthCheckResponse_SERVING}, nil
}

// serveGRPC leaves the port to whichever container of the pod takes it first.
func (h *health) serveGRPC() {
	listener, err := net.Listen("tcp", ":9091")
	if err != nil {
		return
	}
	server := grpc.NewServer()
	healthv1.RegisterHealthServer(server, h)
	go func() { log.Fatal(server.Serve(listener)) }()
}
