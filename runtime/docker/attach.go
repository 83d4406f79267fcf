package docker

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/docker/docker/api/types/container"

	"berth/runtime"
)

// Attach implements runtime.Runtime.
func (r *Runtime) Attach(ctx context.Context, id string, request runtime.AttachRequest) error {
	details, err := r.client().ContainerInspect(ctx, id)
	if err != nil {
		return classify(err)
	}
	config := details.Config
	input := request.Stdin != nil && config.OpenStdin
	stream, err := r.client().ContainerAttach(ctx, id, container.AttachOptions{Stream: true, Stdin: input, Stdout: true, Stderr: true})
	if err != nil {
		return classify(err)
	}
	defer stream.Close()
	// Docker keeps the stream of a container that has just exited open for a next start, which never comes.
	details, err = r.client().ContainerInspect(ctx, id)
	if err != nil {
		return classify(err)
	}
	if !details.State.Running {
		return errors.New("the container has exited; its output is in its log")
	}
	if input {
		go func() {
			// Docker takes the end of any other input as a request to detach, which would lose the answer to it.
			_, _ = io.Copy(stream.Conn, request.Stdin)
			if config.StdinOnce {
				_ = stream.CloseWrite()
			}
		}()
	}
	copied := make(chan error, 1)
	go func() { copied <- copyOutput(request.Stdout, request.Stderr, stream.Reader, config.Tty) }()
	for {
		select {
		case size := <-request.Resize:
			_ = r.client().ContainerResize(ctx, id, container.ResizeOptions{Width: uint(size.Width), Height: uint(size.Height)})
		case <-ctx.Done():
			stream.Close()
			return cmp.Or(ctx.Err(), <-copied)
		case err := <-copied:
			return classify(err)
		}
	}
}
