package dialback

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"
)

func TestAFailureBeginsTheNextAttemptAndAllErrorsAreKept(t *testing.T) {
	failing := func(err error) attempt { return func(context.Context) (net.Conn, error) { return nil, err } }
	_, err := first(t.Context(), time.Hour, failing(errNotConnected), failing(errNoDialBack))
	if !errors.Is(err, errNotConnected) || !errors.Is(err, errNoDialBack) {
		t.Errorf("got %v, want both errors", err)
	}
}

func TestASlowAttemptIsOvertakenAndItsConnectionClosed(t *testing.T) {
	late, lateEnd := net.Pipe()
	quick, _ := net.Pipe()
	slow := func(ctx context.Context) (net.Conn, error) {
		<-ctx.Done()
		return late, nil
	}
	conn, err := first(t.Context(), time.Millisecond, slow, func(context.Context) (net.Conn, error) { return quick, nil })
	if err != nil || conn != quick {
		t.Fatalf("got %v and %v, want the quick connection", conn, err)
	}
	if _, err := lateEnd.Read(make([]byte, 1)); err != io.EOF {
		t.Errorf("reading from the late connection gives %v", err)
	}
}

func TestTheErrorSaysWhyANodeIsNotReached(t *testing.T) {
	for want, cause := range map[string]error{
		"holds no connection to the control plane, and its port does not answer (refused); check that the agent runs": errNotConnected,
		"was asked to dial back and has not, and its port does not answer (refused); see the agent's log":             errors.Join(errNotConnected, errNoDialBack),
		"as far as this server knows (cannot ask another server: timeout)":                                            errors.Join(errNotConnected, serverError{errors.New("timeout")}),
	} {
		if got := explain("a", cause, errors.New("refused")).Error(); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q in it", got, want)
		}
	}
}
