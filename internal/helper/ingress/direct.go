package ingress

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"

	"berth/internal/helper/routing"
)

// Most requests have no body, and go to a backend that speaks plain HTTP/1.1. Those take this shorter way, all in the handler's goroutine.
// http.Transport would hand each to two more, and httputil.ReverseProxy copy it twice, which together doubles its cost.

// maxInformational is how many answers of 1xx may come before the real one.
const maxInformational = 8

func (e *exchange) canGoDirectly(request *http.Request) bool {
	return e.protocol == routing.HTTP && e.body == nil && isSafe(request.Method) && request.Header["Upgrade"] == nil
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

	var conn *backendConn
	answer, err := e.tryEndpoints(request.Context(), true, func(to *endpoint) (answer *http.Response, err error) {
		conn, answer, err = e.ask(w, request, target.RequestURI(), to)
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

// ask repeats the request on a new connection if an idle one turns out to have been closed.
func (e *exchange) ask(w http.ResponseWriter, request *http.Request, target string, to *endpoint) (*backendConn, *http.Response, error) {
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
		answer, err := conn.roundTrip(w, request, target)
		if err == nil {
			return conn, answer, nil
		}
		conn.release(false)
		if !reused || conn.hasAnswered() || request.Context().Err() != nil {
			return nil, nil, err
		}
	}
}

func (c *backendConn) roundTrip(w http.ResponseWriter, request *http.Request, target string) (*http.Response, error) {
	c.limited.N = maxAnswerHeaderBytes
	writeHead(c.writer, request, target)
	if err := c.writer.Flush(); err != nil {
		return nil, fmt.Errorf("sending a request: %w", err)
	}
	for range maxInformational {
		answer, err := http.ReadResponse(c.reader, request)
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

// writeHead relies on the server, which takes no request with a line break in any of these. Flush reports a failure.
func writeHead(to *bufio.Writer, request *http.Request, target string) {
	write := func(parts ...string) {
		for _, part := range parts {
			_, _ = to.WriteString(part)
		}
	}
	write(request.Method, " ", target, " HTTP/1.1\r\nHost: ", request.Host, "\r\n")
	for name, values := range request.Header {
		// HTTP/2 leaves these two among the headers, where they could contradict the request.
		if name == "Host" || name == "Content-Length" {
			continue
		}
		for _, value := range values {
			write(name, ": ", value, "\r\n")
		}
	}
	write("\r\n")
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
