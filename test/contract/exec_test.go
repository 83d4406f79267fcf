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
	"berth/test/host"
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
