package kubeletapi

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/cri-streaming/pkg/streaming/remotecommand"
	"k8s.io/utils/exec"

	"berth/internal/mailbox"
	"berth/runtime"
)

// The kubelet's limits on a stream.
const (
	streamIdleTimeout     = 4 * time.Hour
	streamCreationTimeout = 30 * time.Second
)

// untilHangUp gives a request a context that also ends with its connection after an upgrade, which net/http no longer watches.
func untilHangUp(w http.ResponseWriter, r *http.Request) (http.ResponseWriter, *http.Request, context.CancelFunc) {
	ctx, cancel := context.WithCancel(r.Context())
	return watchedResponse{w, cancel}, r.WithContext(ctx), cancel
}

type watchedResponse struct {
	http.ResponseWriter
	hungUp func()
}

func (w watchedResponse) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, fmt.Errorf("taking over the connection: %w", err)
	}
	return watchedConn{conn, w.hungUp}, bufio.NewReadWriter(bufio.NewReader(watchedReader{buffers.Reader, w.hungUp}), buffers.Writer), nil
}

type watchedReader struct {
	io.Reader
	ended func()
}

func (r watchedReader) Read(buffer []byte) (int, error) {
	n, err := r.Reader.Read(buffer)
	if err != nil {
		r.ended()
	}
	return n, err //nolint:wrapcheck // io.EOF must pass unchanged.
}

type watchedConn struct {
	net.Conn
	hungUp func()
}

func (c watchedConn) Read(buffer []byte) (int, error) {
	return watchedReader{c.Conn, c.hungUp}.Read(buffer)
}

func (c watchedConn) Close() error {
	c.hungUp()
	return c.Conn.Close() //nolint:wrapcheck // It only passes the call on.
}

// container is a running one, as the streaming library wants it.
type container struct {
	runtime runtime.Runtime
	id      string
}

func (s Server) streamTarget(r *http.Request, pod *v1.Pod) (container, *remotecommand.Options, error) {
	options, err := remotecommand.NewOptions(r)
	if err != nil {
		return container{}, nil, fmt.Errorf("reading the stream's options: %w", err)
	}
	id, err := s.Running(r.Context(), pod, r.PathValue("container"))
	return container{s.Runtime, id}, options, err
}

func (s Server) serveExec(w http.ResponseWriter, r *http.Request, pod *v1.Pod) error {
	target, options, err := s.streamTarget(r, pod)
	command := r.URL.Query()[v1.ExecCommandParam]
	if err == nil && len(command) == 0 {
		err = errors.New("name a command to run")
	}
	if err != nil {
		return err
	}
	w, r, cancel := untilHangUp(w, r)
	defer cancel()
	remotecommand.ServeExec(w, r, target, "", "", "", command, options, streamIdleTimeout, streamCreationTimeout, remotecommand.SupportedStreamingProtocols)
	return nil
}

func (s Server) serveAttach(w http.ResponseWriter, r *http.Request, pod *v1.Pod) error {
	target, options, err := s.streamTarget(r, pod)
	if err != nil {
		return err
	}
	w, r, cancel := untilHangUp(w, r)
	defer cancel()
	remotecommand.ServeAttach(w, r, target, "", "", "", options, streamIdleTimeout, streamCreationTimeout, remotecommand.SupportedStreamingProtocols)
	return nil
}

func (c container) ExecInContainer(ctx context.Context, _, _, _ string, command []string, stdin io.Reader, stdout, stderr io.WriteCloser,
	tty bool, resize <-chan remotecommand.TerminalSize, _ time.Duration) error {
	code, err := c.runtime.Exec(ctx, c.id, runtime.ExecRequest{
		Command: command,
		Stdin:   stdin,
		Stdout:  orDiscard(stdout),
		Stderr:  orDiscard(stderr),
		TTY:     tty,
		Resize:  sizes(resize),
	})
	if err == nil && code != 0 {
		return exec.CodeExitError{Err: fmt.Errorf("exit code %d", code), Code: int(code)}
	}
	return err
}

func (c container) AttachContainer(ctx context.Context, _, _, _ string, stdin io.Reader, stdout, stderr io.WriteCloser,
	_ bool, resize <-chan remotecommand.TerminalSize) error {
	return c.runtime.Attach(ctx, c.id, runtime.AttachRequest{Stdin: stdin, Stdout: orDiscard(stdout), Stderr: orDiscard(stderr), Resize: sizes(resize)})
}

func orDiscard(stream io.WriteCloser) io.Writer {
	if stream == nil {
		return io.Discard
	}
	return stream
}

// sizes passes on the newest size until the library closes its channel.
func sizes(from <-chan remotecommand.TerminalSize) <-chan runtime.TerminalSize {
	newest := mailbox.New[runtime.TerminalSize]()
	if from != nil {
		go func() {
			for size := range from {
				newest.Put(runtime.TerminalSize{Width: size.Width, Height: size.Height})
			}
		}()
	}
	return newest
}
