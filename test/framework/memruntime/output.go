package memruntime

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"berth/runtime"
)

// piece is a line, or the part of one that came in one write.
type piece struct {
	at         time.Time
	text       []byte
	beginsLine bool
}

// output is all that a container has written.
type output struct {
	mu     sync.Mutex
	pieces []piece
	ended  bool
	// grown is closed and replaced at each change.
	grown chan struct{}
}

func newOutput() *output { return &output{grown: make(chan struct{})} }

func (o *output) change(apply func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	apply()
	close(o.grown)
	o.grown = make(chan struct{})
}

func (o *output) Write(text []byte) (int, error) {
	o.change(func() {
		for line := range bytes.Lines(bytes.Clone(text)) {
			begins := len(o.pieces) == 0 || bytes.HasSuffix(o.pieces[len(o.pieces)-1].text, []byte("\n"))
			o.pieces = append(o.pieces, piece{time.Now(), line, begins})
		}
	})
	return len(text), nil
}

func (o *output) end() { o.change(func() { o.ended = true }) }

// tail returns the place of the piece with which the last lines begin.
func (o *output) tail(lines int) int {
	o.mu.Lock()
	defer o.mu.Unlock()
	place := len(o.pieces)
	for place > 0 && lines > 0 {
		place--
		if o.pieces[place].beginsLine {
			lines--
		}
	}
	return place
}

func (o *output) copy(ctx context.Context, place int, request runtime.LogRequest, to io.Writer) error {
	for {
		o.mu.Lock()
		pieces, ended, grown := o.pieces[place:], o.ended, o.grown
		o.mu.Unlock()
		for _, p := range pieces {
			place++
			if p.at.Before(request.Since) {
				continue
			}
			if request.Timestamps && p.beginsLine {
				p.text = append([]byte(p.at.UTC().Format(runtime.LogTimeFormat)+" "), p.text...)
			}
			if _, err := to.Write(p.text); err != nil {
				return fmt.Errorf("writing the container's output: %w", err)
			}
		}
		if ended || !request.Follow {
			return nil
		}
		select {
		case <-grown:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (c client) Logs(ctx context.Context, id string, request runtime.LogRequest, to io.Writer) error {
	var written *output
	if err := c.with(ctx, id, func(run *container) error { written = run.output; return nil }); err != nil {
		return err
	}
	place := 0
	if request.Tail != nil {
		place = written.tail(*request.Tail)
	}
	return written.copy(ctx, place, request, to)
}

func (c client) Attach(ctx context.Context, id string, request runtime.AttachRequest) error {
	var run *container
	if err := c.with(ctx, id, func(found *container) error {
		run = found
		if run.State != runtime.Running {
			return errors.New("the container is not running")
		}
		return nil
	}); err != nil {
		return err
	}
	place := run.output.tail(0)
	if run.input != nil && request.Stdin != nil {
		go func() {
			// However the input ends, it has ended.
			_, _ = io.Copy(run.input, request.Stdin)
			if run.stdinOnce {
				_ = run.input.Close()
			}
		}()
	}
	return run.output.copy(ctx, place, runtime.LogRequest{Follow: true}, request.Stdout)
}
