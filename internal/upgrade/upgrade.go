// Package upgrade turns an HTTP/1.1 request into a plain connection, on either side.
package upgrade

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
)

// maxReasonBytes bounds what is read of a refusal.
const maxReasonBytes = 1 << 10

// Refusal is an answer that is no upgrade.
type Refusal struct {
	Code   int
	Reason string
}

func (r Refusal) Error() string { return fmt.Sprintf("the answer is %d: %s", r.Code, r.Reason) }

// conn reads first what has come along with the headers.
type conn struct {
	net.Conn
	from io.Reader
}

func (c conn) Read(buffer []byte) (int, error) {
	return c.from.Read(buffer) //nolint:wrapcheck // io.EOF and timeouts must pass unchanged.
}

// Dial sends a POST by a transport that speaks only HTTP/1.1. The connection outlasts ctx.
func Dial(ctx context.Context, transport http.RoundTripper, url, protocol string) (net.Conn, error) {
	var used net.Conn
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) { used = info.Conn }})
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, nil)
	if err != nil {
		return nil, fmt.Errorf("making the request: %w", err)
	}
	request.Header.Set("Connection", "Upgrade")
	request.Header.Set("Upgrade", protocol)
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("calling %s: %w", request.URL.Host, err)
	}
	if response.StatusCode == http.StatusSwitchingProtocols {
		return conn{Conn: used, from: response.Body}, nil
	}
	defer func() { _ = response.Body.Close() }()
	// The code alone will do if the reason is cut off.
	reason, _ := io.ReadAll(io.LimitReader(response.Body, maxReasonBytes))
	return nil, Refusal{Code: response.StatusCode, Reason: strings.TrimSpace(string(reason))}
}

// Accept takes over the connection of a request. If it fails, it has dealt with the caller.
func Accept(w http.ResponseWriter, r *http.Request, protocol string) (net.Conn, error) {
	if !strings.EqualFold(r.Header.Get("Upgrade"), protocol) {
		err := errors.New("the request must upgrade to " + protocol + ", over HTTP/1.1")
		http.Error(w, err.Error(), http.StatusBadRequest)
		return nil, err
	}
	taken, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return nil, fmt.Errorf("taking over the connection: %w", err)
	}
	// It cannot fail for bytes that are in the buffer.
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	if _, err := io.WriteString(taken, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+protocol+"\r\n\r\n"); err != nil {
		_ = taken.Close()
		return nil, fmt.Errorf("answering the upgrade: %w", err)
	}
	return conn{Conn: taken, from: io.MultiReader(bytes.NewReader(bytes.Clone(early)), taken)}, nil
}
