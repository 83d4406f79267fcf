package apiclient

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/version"

	"berth/internal/trust"
)

// Network tells Berth's control plane from Kubernetes, and returns what the former says of the cluster's network.
func (c *Client) Network(ctx context.Context) (network trust.Network, isBerth bool, err error) {
	server, err := getJSON[version.Info](ctx, c, "/version")
	if err != nil || !strings.HasSuffix(server.GitVersion, "+berth") {
		return network, false, err
	}
	network, err = getJSON[trust.Network](ctx, c, trust.RangesPath)
	return network, true, err
}

func getJSON[T any](ctx context.Context, c *Client, path string) (value T, err error) {
	conn, err := c.connect()
	if err != nil {
		return value, err
	}
	body, err := conn.rest.Get().AbsPath(path).Timeout(callTimeout).SetHeader("Accept", runtime.ContentTypeJSON).DoRaw(ctx)
	if err != nil {
		return value, c.checked(err)
	}
	if err := json.Unmarshal(body, &value); err != nil {
		return value, fmt.Errorf("decoding the answer from %s: %w", path, err)
	}
	return value, nil
}
