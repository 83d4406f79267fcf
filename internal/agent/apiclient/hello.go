package apiclient

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/version"
)

// Greeting is what an API server tells any caller.
type Greeting struct {
	// Server is its address. It is set even if there was no answer.
	Server string
	// Version is "" if the server has refused to tell.
	Version string
	// Ahead is how far its clock is before ours, give or take Uncertainty. Without a Date in the answer, Uncertainty is 0.
	Ahead, Uncertainty time.Duration
}

// IsBerth tells Berth's control plane from Kubernetes.
func (g Greeting) IsBerth() bool { return strings.HasSuffix(g.Version, "+berth") }

// Greet asks for the server's version and time. Any HTTP answer is a success.
func (c *Client) Greet(ctx context.Context) (greeting Greeting, err error) {
	conn, err := c.connect()
	if err != nil {
		return greeting, err
	}
	address := conn.rest.Get().AbsPath("/version").URL()
	greeting.Server = address.Host
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return greeting, fmt.Errorf("making the request: %w", err)
	}
	sent := time.Now()
	response, err := conn.rest.Client.Transport.RoundTrip(request)
	if err != nil {
		return greeting, fmt.Errorf("asking the server: %w", err)
	}
	greeting.Server = response.Request.URL.Host
	defer func() { _ = response.Body.Close() }()
	// The header is cut to whole seconds, and was written at some point of the call.
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		halfTrip := time.Since(sent) / 2
		greeting.Ahead = date.Add(time.Second / 2).Sub(sent.Add(halfTrip))
		greeting.Uncertainty = halfTrip + time.Second/2
	}
	var info version.Info
	if json.NewDecoder(io.LimitReader(response.Body, 64<<10)).Decode(&info) == nil {
		greeting.Version = info.GitVersion
	}
	return greeting, nil
}
