package apiclient

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"berth/internal/api/policyfeed"
)

// FollowPolicies passes on the feed of Berth's control plane, until it breaks or ctx ends. It returns why.
func (c *Client) FollowPolicies(ctx context.Context, take func(policyfeed.Update)) error {
	conn, err := c.connect()
	if err != nil {
		return err
	}
	stream, err := conn.rest.Get().AbsPath(policyfeed.Path).SetHeader("Accept", runtime.ContentTypeJSON).Stream(ctx)
	if err != nil {
		return c.checked(err)
	}
	defer func() { _ = stream.Close() }()
	for lines := bufio.NewReader(stream); ; {
		// A json.Decoder would keep a buffer of the first update's size.
		var update policyfeed.Update
		line, err := lines.ReadBytes('\n')
		if err == nil {
			err = json.Unmarshal(line, &update)
		}
		if err != nil {
			return fmt.Errorf("reading the NetworkPolicies: %w", err)
		}
		take(update)
	}
}

// PolicyRevision is that of the feed which has all policies of a namespace.
func (c *Client) PolicyRevision(ctx context.Context, namespace string, timeout time.Duration) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return getJSON[uint64](ctx, c, policyfeed.RevisionPath+namespace)
}
