// Package probe runs health checks, and decides when the next is due and what the results add up to.
package probe

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/desired"
	"berth/internal/agent/metrics"
	"berth/internal/agent/podenv"
	"berth/internal/api/podspec"
	"berth/internal/backoff"
	"berth/lifecycle/internal/handler"
	"berth/runtime"
)

// ErrInconclusive means that the runtime failed, which says nothing about the container.
var ErrInconclusive = errors.New("the probe could not be run")

var errTimeout = errors.New("no answer")

// Target is the container to check.
type Target struct {
	Runtime runtime.Runtime
	Pod     types.UID
	ID      string
	PID     int
	// IP is asked each time, as the address of a pod on the host network can change.
	IP        func() string
	Container *v1.Container
	// Config has the Secrets to keep out of the output.
	Config func() *desired.Config
}

// Check probes once. The output of a probe that fails comes apart from its error, and without the secrets that Berth knows.
func (t Target) Check(ctx context.Context, probe *v1.Probe) (output string, err error) {
	var written handler.Output
	err = t.checkInTime(ctx, probe, &written)
	if err == nil {
		return "", nil
	}
	output, cut := written.Text()
	if output == "" {
		return "", err
	}
	// Output that ends with the probe's time may end anywhere.
	return t.secrets(probe).Apply(output, cut || errors.Is(err, errTimeout)), err
}

// ResultOf names what Check has returned.
func ResultOf(err error) metrics.ProbeResult {
	switch {
	case err == nil:
		return metrics.ProbeSuccessful
	case errors.Is(err, ErrInconclusive):
		return metrics.ProbeUnknown
	}
	return metrics.ProbeFailed
}

func (t Target) checkInTime(ctx context.Context, probe *v1.Probe, output io.Writer) error {
	timeout := podspec.Seconds(int64(probe.TimeoutSeconds))
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := t.check(bounded, probe.ProbeHandler.DeepCopy(), output)
	switch {
	case err == nil || errors.Is(err, handler.ErrRedirected) || bounded.Err() == nil:
		return err
	case probe.Exec != nil && !t.runtimeAnswers(ctx, timeout):
		return ErrInconclusive
	}
	return fmt.Errorf("%w within %s", errTimeout, timeout)
}

func (t Target) runtimeAnswers(ctx context.Context, within time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, within)
	defer cancel()
	_, err := t.Runtime.Inspect(ctx, t.Pod)
	return err == nil
}

func (t Target) exec(ctx context.Context, command []string, output io.Writer) error {
	request := runtime.ExecRequest{Command: podenv.Literal(t.Container).ExpandAll(command), Stdout: output, Stderr: output, Periodic: true}
	switch code, err := t.Runtime.Exec(ctx, t.ID, request); {
	case err == nil && code == 0:
		return nil
	case err == nil:
		return fmt.Errorf("the command exited with code %d", code)
	case strings.Contains(err.Error(), "OCI runtime"):
		// runc's own words would quote the command, which may now hold a variable's value.
		return errors.New("the command could not be started; is it in the image?")
	default:
		return fmt.Errorf("%w: %w", ErrInconclusive, err)
	}
}

func (t Target) check(ctx context.Context, how *v1.ProbeHandler, output io.Writer) error {
	switch {
	case how.Exec != nil:
		return t.exec(ctx, how.Exec.Command, output)
	case how.HTTPGet != nil:
		how.HTTPGet.Port = podspec.ResolvePort(t.Container, how.HTTPGet.Port)
		return handler.HTTPProbe(ctx, how.HTTPGet, t.IP(), output)
	case how.TCPSocket != nil:
		how.TCPSocket.Port = podspec.ResolvePort(t.Container, how.TCPSocket.Port)
		return handler.TCP(ctx, how.TCPSocket, t.IP())
	case how.GRPC != nil:
		return handler.GRPC(ctx, how.GRPC, t.IP())
	}
	return errors.New("the probe has no action")
}

// Tally is the history of one probe of one run. Its methods are pure.
type Tally struct {
	// Eager retries a failure well within the period, until the first success. A container that is
	// ready 100 ms after its start then need not wait out 10 s. The extra failures do not count.
	Eager bool
	// Kills marks a probe whose failure stops the container. Its failures count only from one period after the start,
	// so that the container gets the whole of failureThreshold times periodSeconds.
	Kills bool

	last, counted       time.Time
	attempts            int
	successes, failures int32
}

// Due is when to probe next.
func (t Tally) Due(probe *v1.Probe, containerStarted time.Time) time.Time {
	period := podspec.Seconds(int64(probe.PeriodSeconds))
	if t.last.IsZero() {
		return containerStarted.Add(podspec.Seconds(int64(probe.InitialDelaySeconds)))
	}
	regular := t.counted.Add(period)
	if early := t.last.Add(backoff.Policy{Start: 20 * time.Millisecond, Max: period}.Delay(t.attempts)); t.Eager && early.Before(regular) {
		return early
	}
	return regular
}

// Skip notes an attempt that says nothing about the container.
func (t Tally) Skip(began time.Time) Tally {
	t.last = began
	t.counted = began
	t.attempts++
	return t
}

// Failure is the last try of a probe that fails, for people.
type Failure struct {
	// Message has the probe's output.
	Message string
	// Count is how many failures in a row count toward Threshold.
	Count, Threshold int32
}

// Add notes a result. It is decisive once enough like it have come in a row.
func (t Tally) Add(probe *v1.Probe, passed bool, containerStarted, began time.Time) (next Tally, decisive bool) {
	period := podspec.Seconds(int64(probe.PeriodSeconds))
	t.last = began
	t.attempts++
	switch {
	case passed:
		t.Eager = false
		t.counted = began
		t.failures = 0
		t.successes = min(t.successes+1, probe.SuccessThreshold)
		return t, t.successes >= probe.SuccessThreshold
	case t.Eager && !t.counted.IsZero() && began.Before(t.counted.Add(period)):
		return t, false
	case t.Kills && began.Before(containerStarted.Add(period+podspec.Seconds(int64(probe.InitialDelaySeconds)))):
		t.counted = began
		return t, false
	}
	t.counted = began
	t.successes = 0
	t.failures = min(t.failures+1, probe.FailureThreshold)
	return t, t.failures >= probe.FailureThreshold
}

// Counted reports whether the last result was a failure that counts toward the threshold.
func (t Tally) Counted() bool { return t.failures > 0 && t.counted.Equal(t.last) }

// Failures is how many failures in a row count toward the threshold.
func (t Tally) Failures() int32 { return t.failures }
