package contract

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"berth/runtime"
	"berth/test/framework/host"
)

func TestACommandGivenUpAtAnyMomentOfItsStartIsKilled(t *testing.T) {
	contract(t, func(h *host.Host, s *subject) {
		id := s.run(s.spec("app"))
		request := runtime.ExecRequest{Command: []string{"/workload", "abandoned", "--gated"}, Stdout: io.Discard, Stderr: io.Discard}
		// The time limit grows until it is longer than a start.
		for limit := time.Millisecond; h.Evidence.Count("app.abandoned start") < 2 && limit < 10*time.Second; limit += limit / 2 {
			ctx, cancel := context.WithTimeout(s.ctx, limit)
			_, err := s.Exec(ctx, id, request)
			cancel()
			host.Equal(h, "the command fails", err != nil, true)
		}
		h.Evidence.Await("app.abandoned start")
		h.Eventually(func() error {
			processes, err := filepath.Glob("/proc/[0-9]*/cmdline")
			for _, path := range processes {
				if arguments, _ := os.ReadFile(path); strings.HasPrefix(string(arguments), "/workload\x00abandoned") {
					return fmt.Errorf("%s is still running", filepath.Dir(path))
				}
			}
			return err
		})
	})
}

func TestAHookRunsOnceAndOutlivesItsCaller(t *testing.T) {
	contract(t, func(h *host.Host, s *subject) {
		id := s.run(s.spec("app"))
		prepare := func(name string, command ...string) func(context.Context, runtime.Runtime) (int32, error) {
			hook, err := s.PrepareHook(s.ctx, id, name, command)
			h.Must(err)
			return func(ctx context.Context, caller runtime.Runtime) (int32, error) {
				return caller.RunHook(ctx, id, hook, command)
			}
		}
		runGated := prepare("first", "/workload", "hook", "--gated", "--code=5", "--say=output")
		ctx, cancel := context.WithCancel(s.ctx)
		abandoned := make(chan error)
		go func() {
			_, err := runGated(ctx, s.Runtime)
			abandoned <- err
		}()
		h.Evidence.Await("app.hook start")
		// The runtime has the hook's start behind it once it serves the container's next command.
		code, err := prepare("quick", "/workload", "quick")(s.ctx, s.Runtime)
		h.Must(err)
		host.Equal(h, "exit code", code, 0)
		cancel()
		host.Equal(h, "the abandoned wait fails", <-abandoned != nil, true)

		h.Evidence.Open("app.hook")
		for range 2 {
			code, err := runGated(s.ctx, s.connect(s.pod.Owner))
			h.Must(err)
			host.Equal(h, "exit code", code, 5)
		}
		h.Evidence.Expect(1, "app.hook start")

		// A restarted agent does not know that a start has failed. Its next try must not harm the container.
		runMissing := prepare("missing", "/no-such-program")
		for range 2 {
			if code, err := runMissing(s.ctx, s.connect(s.pod.Owner)); err == nil && code == 0 {
				h.T.Error("a hook without a program succeeded")
			}
		}
		code, err = prepare("last", "/workload", "last", "--code=6")(s.ctx, s.Runtime)
		h.Must(err)
		host.Equal(h, "exit code", code, 6)
	})
}
