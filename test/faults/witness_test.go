package faults

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"sync"
	"syscall"
	"testing"
	"time"

	"berth/test/framework/host"
)

// A pod can be deleted while a container starts. The checkers take a start that no signal follows for a kill.
func TestAWorkloadThatIsSignalledAsItStartsNeverPassesForKilled(t *testing.T) {
	const racers, rounds = 8, 80
	host.On(t, "", func(h *host.Host) {
		h.Run("cp", host.Program("workload"), h.Dir)
		var racing sync.WaitGroup
		for racer := range uint64(racers) {
			racing.Go(func() {
				dice := rand.New(rand.NewPCG(racer, 0))
				for round := range rounds {
					if err := signalAtStart(h.Dir, fmt.Sprint(racer, "-", round), time.Duration(dice.IntN(6000))*time.Microsecond); err != nil {
						h.T.Error(err)
					}
				}
			})
		}
		racing.Wait()
		started := 0
		for _, event := range h.Evidence.All() {
			if event.What == "start" {
				started++
				h.Evidence.Await(event.Name + " gone")
				h.Evidence.Expect(1, event.Name+" SIGTERM")
			}
		}
		host.Equal(h, "whether any workload got to start", started > 0, true)
	})
}

// signalAtStart runs the workload as process 1, as in a container. That drops a signal for which it has no handler yet, so more follow.
func signalAtStart(root, name string, delay time.Duration) error {
	workload := exec.Command("/workload", "run")
	workload.Dir, workload.Env = "/", []string{"WORKLOAD=" + name}
	workload.SysProcAttr = &syscall.SysProcAttr{Chroot: root, Cloneflags: syscall.CLONE_NEWPID}
	if err := workload.Start(); err != nil {
		return err
	}
	exited := make(chan error, 1)
	go func() { exited <- workload.Wait() }()
	for ; ; delay = 50 * time.Millisecond {
		select {
		case <-exited:
			return nil
		case <-time.After(delay):
			// It may just have exited.
			_ = workload.Process.Signal(syscall.SIGTERM)
		}
	}
}
