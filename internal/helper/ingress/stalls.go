package ingress

import (
	"errors"
	"io"
	"net/http"
	"sync"
	"time"
)

// A deadline fails to be set only on a connection that has ended, which the next read or write reports.
// Each is cleared after its use, as one of HTTP/2 would also end a stream that only waits for its backend.

// requestBody ends a request whose client stops sending.
type requestBody struct {
	reader io.Reader
	// timeout is 0 for a call of gRPC, which may be silent for as long as it likes.
	timeout time.Duration

	mu sync.Mutex
	// control is nil once the body or the handler has ended. The transport may read on after that.
	control *http.ResponseController
	err     error
}

func newRequestBody(w http.ResponseWriter, request *http.Request, limit int64, timeout time.Duration) *requestBody {
	b := &requestBody{reader: request.Body, timeout: timeout, control: http.NewResponseController(w)}
	if limit > 0 {
		b.reader = http.MaxBytesReader(nil, request.Body, limit)
	}
	if isGRPC(request) {
		b.timeout = 0
	}
	// A backend may answer while it still reads. HTTP/2 allows that anyway.
	_ = b.control.EnableFullDuplex()
	return b
}

func (b *requestBody) Read(data []byte) (int, error) {
	b.setDeadline(time.Now().Add(b.timeout))
	count, err := b.reader.Read(data)
	if err == nil {
		b.setDeadline(time.Time{})
		return count, nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.control != nil && !errors.Is(err, io.EOF) {
		b.err = err
	}
	b.control = nil
	return count, err //nolint:wrapcheck // A reader's end must be io.EOF itself.
}

func (b *requestBody) setDeadline(deadline time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.control != nil && b.timeout > 0 {
		_ = b.control.SetReadDeadline(deadline)
	}
}

// Close leaves the body to the server, and to another endpoint if this one took no connection.
func (b *requestBody) Close() error { return nil }

// detach bounds the server's own reading of what is left.
func (b *requestBody) detach() {
	b.setDeadline(time.Now().Add(b.timeout))
	b.mu.Lock()
	defer b.mu.Unlock()
	b.control = nil
}

// failure is the client's fault, or nil. The body may be nil.
func (b *requestBody) failure() error {
	if b == nil {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.err
}

// response ends a request whose client stops reading.
type response struct {
	http.ResponseWriter
	control http.ResponseController
	timeout time.Duration
	written int
}

// bufferedBytes fit in the server's buffer, so writing them cannot stall.
const bufferedBytes = 2048

func newResponse(w http.ResponseWriter, timeout time.Duration) *response {
	return &response{ResponseWriter: w, control: *http.NewResponseController(w), timeout: timeout}
}

//nolint:wrapcheck // Only the library sees the error.
func (r *response) Write(data []byte) (int, error) {
	r.written += len(data)
	if r.written > bufferedBytes {
		defer r.watch()()
	}
	return r.ResponseWriter.Write(data)
}

//nolint:wrapcheck // Only the library sees the error.
func (r *response) FlushError() error {
	defer r.watch()()
	return r.control.Flush()
}

func (r *response) watch() (stop func()) {
	_ = r.control.SetWriteDeadline(time.Now().Add(r.timeout))
	return func() { _ = r.control.SetWriteDeadline(time.Time{}) }
}

// Unwrap lets the library take over the connection of a WebSocket.
func (r *response) Unwrap() http.ResponseWriter { return r.ResponseWriter }
