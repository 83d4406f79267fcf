// Command grpchealth serves gRPC's health check on port 9091. Service "app" is healthy while the workload in its pod is.
// It is not part of the workload, which it would double in size, as every test pulls that.
package main

import (
	"context"
	"fmt"
	"log"
	"net"

	"google.golang.org/grpc"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
)

type health struct {
	healthv1.UnimplementedHealthServer
}

func (health) Check(_ context.Context, request *healthv1.HealthCheckRequest) (*healthv1.HealthCheckResponse, error) {
	answer := &healthv1.HealthCheckResponse{Status: healthv1.HealthCheckResponse_NOT_SERVING}
	workload, err := net.Dial("tcp", "127.0.0.1:9090")
	if err != nil {
		return answer, nil
	}
	if request.GetService() == "app" {
		answer.Status = healthv1.HealthCheckResponse_SERVING
	}
	if err := workload.Close(); err != nil {
		return nil, fmt.Errorf("closing the connection to the workload: %w", err)
	}
	return answer, nil
}

func main() {
	listener, err := net.Listen("tcp", ":9091")
	if err != nil {
		log.Fatal(err)
	}
	server := grpc.NewServer()
	healthv1.RegisterHealthServer(server, health{})
	log.Fatal(server.Serve(listener))
}
