package containerd

import (
	"context"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/containerd/containerd/api/services/tasks/v1"

	"berth/runtime"
)

// Attach implements runtime.Runtime. The output comes through the container's log.
func (r *Runtime) Attach(ctx context.Context, id string, request runtime.AttachRequest) error {
	record, err := r.client.ContainerService().Get(ctx, id)
	if err != nil {
		return classify(err)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	feed := func() {}
	if path := record.Labels[labelStdin]; path != "" && request.Stdin != nil {
		// Without O_NONBLOCK, opening would wait for ever if the container has just exited.
		pipe, err := os.OpenFile(path, os.O_WRONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return fmt.Errorf("opening the container's input: %w", err)
		}
		context.AfterFunc(ctx, func() { _ = pipe.Close() })
		feed = func() { go r.feed(ctx, id, pipe, request.Stdin, record.Labels[labelStdinOnce] != "") }
	}
	go func() {
		for {
			select {
			case size := <-request.Resize:
				// This fails without a terminal, where the size means nothing.
				_, _ = r.client.TaskService().ResizePty(ctx, &tasks.ResizePtyRequest{ContainerID: id, Width: uint32(size.Width), Height: uint32(size.Height)})
			case <-ctx.Done():
				return
			}
		}
	}()
	return r.followNew(ctx, logOf(record), request.Stdout, request.Stderr, feed)
}

// feed has nobody to tell of a failure, which means that the container or the caller has gone.
func (r *Runtime) feed(ctx context.Context, id string, pipe *os.File, from io.Reader, once bool) {
	_, _ = io.Copy(pipe, from)
	_ = pipe.Close()
	if once {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), execCleanup)
		defer cancel()
		_, _ = r.client.TaskService().CloseIO(ctx, &tasks.CloseIORequest{ContainerID: id, Stdin: true})
	}
}
