// Package probe runs health checks, and decides when the next is due and what the results add up to.
package probe

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/internal/backoff"
	"berth/internal/handler"
	"berth/internal/podspec"
	"berth/runtime"
)

// Target is the container to check.
type Target struct {
	Runtime   runtime.Access
	ID, IP    string
	Container *v1.Container
}

// Check probes once. Its error holds none of the container's output.
func (t Target) Check(ctx context.Context, probe *v1.Probe) error {
	timeout := runtime.Seconds(int64(probe.TimeoutSeconds))
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := t.check(bounded, probe.ProbeHandler.DeepCopy())
	if err != nil && bounded.Err() != nil {
		return fmt.Errorf("no answer within %s", timeout)
	}
	return err
}

func (t Target) check(ctx context.Context, how *v1.ProbeHandler) error {
	switch {
	case how.Exec != nil:
		code, err := t.Runtime.Exec(ctx, t.ID, runtime.ExecRequest{Command: how.Exec.Command, Stdout: io.Discard, Stderr: io.Discard})
		if err == nil && code != 0 {
			return fmt.Errorf("the command exited with code %d", code)
		}
		return err
	case how.HTTPGet != nil:
		how.HTTPGet.Port = podspec.ResolvePort(t.Container, how.HTTPGet.Port)
		return handler.HTTPGet(ctx, how.HTTPGet, t.IP)
	case how.TCPSocket != nil:
		how.TCPSocket.Port = podspec.ResolvePort(t.Container, how.TCPSocket.Port)
		return handler.TCP(ctx, how.TCPSocket, t.IP)
	case how.GRPC != nil:
		return handler.GRPC(ctx, how.GRPC, t.IP)
	}
	return errors.New("the probe has no action")
}

// Tally is the history of one probe of one run. Its methods are pure.
type Tally struct {
	// Eager retries a failure well within the period, until the first success. A container that is
	// ready 100 ms after its start then need not wait out 10 s. The extra failures do not count.
	Eager bool

	last, counted       time.Time
	attempts            int
	successes, failures int32
}

// Due is when to probe next.
func (t Tally) Due(probe *v1.Probe, containerStarted time.Time) time.Time {
	period := runtime.Seconds(int64(probe.PeriodSeconds))
	if t.last.IsZero() {
		return containerStarted.Add(runtime.Seconds(int64(probe.InitialDelaySeconds)))
	}
	regular := t.counted.Add(period)
	if early := t.last.Add(backoff.Policy{Start: 20 * time.Millisecond, Max: period}.Delay(t.attempts)); t.Eager && early.Before(regular) {
		return early
	}
	return regular
}

// Skip notes an attempt that says nothing about the container.
func (t Tally) Skip(began time.Time) Tally {
	t.last, t.counted = began, began
	t.attempts++
	return t
}

// Add notes a result. It is decisive once enough like it have come in a row.
func (t Tally) Add(probe *v1.Probe, passed bool, began time.Time) (next Tally, decisive bool) {
	t.last = began
	t.attempts++
	switch {
	case passed:
		t.Eager, t.counted, t.failures, t.successes = false, began, 0, min(t.successes+1, probe.SuccessThreshold)
		return t, t.successes >= probe.SuccessThreshold
	case t.Eager && !t.counted.IsZero() && began.Before(t.counted.Add(runtime.Seconds(int64(probe.PeriodSeconds)))):
		return t, false
	}
	t.counted, t.successes, t.failures = began, 0, min(t.failures+1, probe.FailureThreshold)
	return t, t.failures >= probe.FailureThreshold
}
