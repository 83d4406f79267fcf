package contract

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"berth/runtime"
	"berth/test/framework/host"
)

func TestAttachFeedsAContainerAndShowsOnlyNewOutput(t *testing.T) {
	contract(t, func(h *host.Host, s *subject) {
		spec := s.spec("app", "task", "--echo", "--say=before\n")
		spec.Stdin = true
		id := s.run(spec)
		h.Eventually(func() error {
			var log strings.Builder
			h.Must(s.Logs(s.ctx, id, runtime.LogRequest{}, &log))
			return host.Missing(log.String(), "before", "no terminal")
		})
		// Without StdinOnce, the input outlasts each caller.
		for _, line := range []string{"first\n", "second\n"} {
			ctx, detach := context.WithCancel(s.ctx)
			output, sink := io.Pipe()
			ended := make(chan error)
			go func() {
				ended <- s.Attach(ctx, id, runtime.AttachRequest{Stdin: strings.NewReader(line), Stdout: sink, Stderr: sink})
			}()
			echoed, err := bufio.NewReader(output).ReadString('\n')
			h.Must(err)
			host.Equal(h, "the output", echoed, line)
			detach()
			host.Equal(h, "Attach ends with its context", errors.Is(<-ended, context.Canceled), true)
		}
		host.Equal(h, "the state", s.inspect().Latest("app").State, runtime.Running)
	})
}

func TestStdinOnceEndsWithTheFirstInput(t *testing.T) {
	contract(t, func(h *host.Host, s *subject) {
		spec := s.spec("app", "task", "--echo")
		spec.Stdin, spec.StdinOnce = true, true
		awaitExit, id := s.watch(), s.run(spec)
		var output strings.Builder
		ended := make(chan error)
		go func() {
			ended <- s.Attach(s.ctx, id, runtime.AttachRequest{Stdin: strings.NewReader("all of it"), Stdout: &output, Stderr: &output})
		}()
		host.Equal(h, "the exit code", awaitExit("app").Exit.Code, 0)
		h.Must(s.Release(s.ctx, id))
		h.Must(<-ended)
		h.Contains(output.String(), "all of it")

		// kubectl run -i comes this late to a short command. Whether that is an error is the back end's choice.
		late, cancel := context.WithTimeout(s.ctx, 30*time.Second)
		defer cancel()
		_ = s.Attach(late, id, runtime.AttachRequest{Stdin: strings.NewReader(""), Stdout: io.Discard, Stderr: io.Discard})
		host.Equal(h, "an attach after the exit ends by itself", late.Err(), nil)

		id = s.run(s.spec("mute", "task", "--mute", "--gated", "--await-size"))
		h.Evidence.Await("mute.task start")
		h.Evidence.Open("mute.task")
		awaitExit("mute")
		h.Must(s.Release(s.ctx, id))
		output.Reset()
		h.Must(s.Logs(s.ctx, id, runtime.LogRequest{}, &output))
		host.Equal(h, "standard error after the end of standard output", output.String(), "user 0, no terminal\n")
	})
}
