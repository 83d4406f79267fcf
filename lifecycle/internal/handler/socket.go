package handler

import (
	"context"
	"errors"
	"fmt"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

// TCP succeeds if the port accepts a connection.
func TCP(ctx context.Context, action *v1.TCPSocketAction, podIP string) error {
	address, err := hostPort(action.Host, podIP, action.Port)
	if err != nil {
		return err
	}
	conn, err := (&net.Dialer{}).DialContext(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("connecting to %s: %w", address, cause(err))
	}
	if err := conn.Close(); err != nil {
		return fmt.Errorf("closing the connection to %s: %w", address, err)
	}
	return nil
}

// GRPC succeeds if the standard health service answers SERVING.
func GRPC(ctx context.Context, action *v1.GRPCAction, podIP string) error {
	address, err := hostPort("", podIP, intstr.FromInt32(action.Port))
	if err != nil {
		return err
	}
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	if err != nil {
		return fmt.Errorf("gRPC health check of %s: %w", address, err)
	}
	defer func() { _ = conn.Close() }()
	answer, err := health.NewHealthClient(conn).Check(ctx, &health.HealthCheckRequest{Service: ptr.Deref(action.Service, "")})
	if err != nil {
		return fmt.Errorf("gRPC health check of %s: %s", address, status.Code(err))
	}
	if answer.GetStatus() != health.HealthCheckResponse_SERVING {
		return fmt.Errorf("gRPC health check of %s: %s", address, answer.GetStatus())
	}
	return nil
}

// cause drops the local port from a network error, so that the same failure reads the same each time.
func cause(err error) error {
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		return failed.Err
	}
	return err
}
