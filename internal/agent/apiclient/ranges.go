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

// Ranges tells Berth's control plane from Kubernetes, and returns the former's ranges.
func (c *Client) Ranges(ctx context.Context) (ranges trust.Ranges, isBerth bool, err error) {
	server, err := getJSON[version.Info](ctx, c, "/version")
	if err != nil || !strings.HasSuffix(server.GitVersion, "+berth") {
		return ranges, false, err
	}
	ranges, err = getJSON[trust.Ranges](ctx, c, trust.RangesPath)
	return ranges, true, err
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
