package contract

import (
	"errors"
	"regexp"
	"syscall"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"berth/runtime"
	"berth/test/framework/host"
)

func TestAnAbsentDaemonIsErrUnavailable(t *testing.T) {
	contract(t, func(h *host.Host, s *subject) {
		id := s.run(s.spec("app"))
		ended, err := s.Watch(s.ctx, func(types.UID) {})
		h.Must(err)
		s.setDown(true)
		streamErr := <-ended
		_, watchErr := s.Watch(s.ctx, func(types.UID) {})
		_, inspectErr := s.Inspect(s.ctx, podUID)
		_, imageErr := s.Image(s.ctx, h.Registry.Workload())
		for _, err := range []error{streamErr, watchErr, inspectErr, imageErr, s.Signal(s.ctx, id, syscall.SIGTERM), s.Remove(s.ctx, id)} {
			if !errors.Is(err, runtime.ErrUnavailable) {
				h.T.Errorf("got %v, want ErrUnavailable", err)
			}
		}
		s.setDown(false)
		h.Eventually(func() error {
			_, err := s.Inspect(s.ctx, podUID)
			return err
		})
		host.Equal(h, "state", s.inspect().Latest("app").State, runtime.Running)
	})
}

func TestDismantleAndCloseLeaveContainersRunning(t *testing.T) {
	contract(t, func(h *host.Host, s *subject) {
		s.run(s.spec("app"))
		h.Must(s.Dismantle(s.ctx))
		h.Must(s.Close())
		s.Runtime = s.connect(s.pod.Owner)
		pod := s.inspect()
		host.Equal(h, "state", pod.Latest("app").State, runtime.Running)
		host.Equal(h, "the sandbox is ready", pod.Sandbox.Ready, true)
	})
}

func TestVersionIsTheDaemons(t *testing.T) {
	contract(t, func(h *host.Host, s *subject) {
		version, err := s.Version(s.ctx)
		h.Must(err)
		host.Equal(h, version+" is a version", regexp.MustCompile(`^\d+\.\d+`).MatchString(version), true)
		if s.memory == nil {
			h.Contains(h.Run(map[string]string{host.Containerd: "containerd", host.Docker: "dockerd"}[h.Runtime], "--version"), version)
		}
	})
}
