package ingress

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"berth/internal/helper/routing"
)

// Most requests have no body or a small one, and go to a backend that speaks plain HTTP/1.1. Those take this shorter way, all in the handler's goroutine.
// http.Transport would hand each to two more, and httputil.ReverseProxy copy it twice, which costs about a third of the throughput.

const (
	// maxDirectBodyBytes fit in the sockets' buffers, so sending them cannot wait for a backend that answers first.
	maxDirectBodyBytes = 16 << 10
	// maxInformational is how many answers of 1xx may come before the real one.
	maxInformational = 8
)

// directRequest is a client's, ready for a backend.
type directRequest struct {
	*http.Request
	target string
	body   []byte
}

func (r directRequest) isRepeatable() bool { return len(r.body) == 0 && isSafe(r.Method) }

func (e *exchange) canGoDirectly(request *http.Request) bool {
	small := request.ContentLength >= 0 && request.ContentLength <= maxDirectBodyBytes && request.Trailer == nil
	return e.protocol == routing.HTTP && small && request.Header["Upgrade"] == nil && request.Header["Expect"] == nil
}

// forwardDirectly takes the request's headers over.
func (e *exchange) forwardDirectly(w *response, request *http.Request) {
	wantsTrailers := httpguts.HeaderValuesContainsToken(request.Header["Te"], "trailers")
	removeHopByHop(request.Header)
	if wantsTrailers {
		request.Header.Set("Te", "trailers")
	}
	e.from.describeIn(request.Header, request.Host)
	target := *request.URL
	e.route.rewritePath(&target)
	direct := directRequest{Request: request, target: target.RequestURI(), body: make([]byte, request.ContentLength)}
	if e.body != nil {
		if _, err := io.ReadFull(e.body, direct.body); err != nil {
			e.fail(w, request, err)
			return
		}
	}

	var conn *backendConn
	answer, err := e.tryEndpoints(request.Context(), direct.isRepeatable(), func(to *endpoint) (answer *http.Response, err error) {
		conn, answer, err = e.ask(w, direct, to)
		return answer, err
	})
	if err != nil {
		e.fail(w, request, err)
		return
	}
	err = e.relay(w, answer)
	conn.release(err == nil && !answer.Close)
	if err != nil {
		// The client must not take what it has for the whole answer.
		panic(http.ErrAbortHandler)
	}
}

// ask repeats the request on a new connection if an idle one turns out to have been closed, and that is safe.
func (e *exchange) ask(w http.ResponseWriter, request directRequest, to *endpoint) (*backendConn, *http.Response, error) {
	for conn := to.idle.take(); ; conn = nil {
		reused := conn != nil
		if !reused {
			dialed, err := e.upstream.dialer.DialContext(request.Context(), "tcp4", to.address)
			if err != nil {
				return nil, nil, fmt.Errorf("connecting to a backend: %w", err)
			}
			conn = newBackendConn(dialed, &to.idle)
		}
		conn.unwatch = context.AfterFunc(request.Context(), conn.close)
		answer, err := conn.roundTrip(w, request)
		if err == nil {
			return conn, answer, nil
		}
		conn.release(false)
		if !reused || !request.isRepeatable() || conn.hasAnswered() || request.Context().Err() != nil {
			return nil, nil, err
		}
	}
}

func (c *backendConn) roundTrip(w http.ResponseWriter, request directRequest) (*http.Response, error) {
	c.limited.N = maxAnswerHeaderBytes
	request.writeTo(c.writer)
	if err := c.writer.Flush(); err != nil {
		return nil, fmt.Errorf("sending a request: %w", err)
	}
	for range maxInformational {
		answer, err := http.ReadResponse(c.reader, request.Request)
		switch {
		case err != nil:
			return nil, fmt.Errorf("reading an answer: %w", err)
		case answer.StatusCode < http.StatusContinue, answer.StatusCode == http.StatusSwitchingProtocols:
			return nil, fmt.Errorf("the backend has answered %d", answer.StatusCode)
		case answer.StatusCode >= http.StatusOK:
			c.limited.N = noLimit
			return answer, nil
		}
		own := maps.Clone(w.Header())
		maps.Copy(w.Header(), answer.Header)
		w.WriteHeader(answer.StatusCode)
		clear(w.Header())
		maps.Copy(w.Header(), own)
	}
	return nil, errors.New("the backend gives no final answer")
}

// writeTo relies on the server, which takes no request with a line break in any of these. Flush reports a failure.
func (r directRequest) writeTo(to *bufio.Writer) {
	write := func(parts ...string) {
		for _, part := range parts {
			_, _ = to.WriteString(part)
		}
	}
	write(r.Method, " ", r.target, " HTTP/1.1\r\nHost: ", r.Host, "\r\n")
	for name, values := range r.Header {
		// HTTP/2 leaves these two among the headers, where they could contradict the request.
		if name == "Host" || name == "Content-Length" {
			continue
		}
		for _, value := range values {
			write(name, ": ", value, "\r\n")
		}
	}
	if !r.isRepeatable() {
		write("Content-Length: ", strconv.Itoa(len(r.body)), "\r\n")
	}
	write("\r\n")
	_, _ = to.Write(r.body)
}

// removeHopByHop takes out the headers that are about one connection.
func removeHopByHop(header http.Header) {
	for _, listed := range header["Connection"] {
		for name := range strings.SplitSeq(listed, ",") {
			if name := strings.TrimSpace(name); name != "keep-alive" {
				header.Del(name)
			}
		}
	}
	for name := range header {
		switch name {
		case "Connection", "Proxy-Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Te", "Trailer", "Transfer-Encoding", "Upgrade":
			delete(header, name)
		}
	}
}

// relay passes on at once each part of an answer whose length is not known, as that may be a stream of events.
func (e *exchange) relay(w *response, answer *http.Response) error {
	removeHopByHop(answer.Header)
	maps.Copy(w.Header(), answer.Header)
	for name := range answer.Trailer {
		w.Header().Add("Trailer", name)
	}
	w.WriteHeader(answer.StatusCode)
	if answer.Body == http.NoBody {
		return nil
	}
	buffer := e.upstream.buffers.Get()
	defer e.upstream.buffers.Put(buffer)
	for streams := answer.ContentLength < 0; ; {
		if streams {
			if err := w.FlushError(); err != nil {
				return err
			}
		}
		count, readErr := answer.Body.Read(buffer)
		if _, err := w.Write(buffer[:count]); err != nil {
			return err
		}
		if errors.Is(readErr, io.EOF) {
			break
		}
		if readErr != nil {
			return fmt.Errorf("reading an answer's body: %w", readErr)
		}
	}
	for name, values := range answer.Trailer {
		w.Header()[http.TrailerPrefix+name] = values
	}
	return nil
}
