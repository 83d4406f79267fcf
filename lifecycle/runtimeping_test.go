package lifecycle

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/internal/mailbox"
	"berth/runtime"
	"berth/status"
)

// slowRuntime takes its time over each ping.
type slowRuntime struct {
	runtime.Runtime
	takes time.Duration
	pings atomic.Int32
}

func (*slowRuntime) Name() string { return "slow" }

func (r *slowRuntime) Version(ctx context.Context) (string, error) {
	r.pings.Add(1)
	select {
	case <-time.After(r.takes):
		return "1", nil
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

func TestTheRuntimeIsPingedOnlyForThoseWhoLook(t *testing.T) {
	for name, test := range map[string]struct {
		takes                time.Duration
		stalls, staysStalled bool
	}{
		"healthy": {takes: time.Second},
		"busy":    {takes: 10 * time.Second, stalls: true},
		"frozen":  {takes: time.Hour, stalls: true, staysStalled: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			slow, store := &slowRuntime{takes: test.takes}, &status.Store{}
			store.SetHealth(status.RuntimeCheck, nil)
			pinger := &runtimePinger{node: &node{Options: Options{Runtime: slow, Status: store}}, recheck: mailbox.NewSignal(), requests: make(chan chan<- struct{})}
			go pinger.run(t.Context())
			// The clock is the test's own.
			time.Sleep(time.Hour)
			began := time.Now()
			for range 10 {
				pinger.check(t.Context())
			}
			if took := time.Since(began); took > stallAfter || slow.pings.Load() != 1 {
				t.Errorf("%s: ten looks took %s and %d pings", name, took, slow.pings.Load())
			}
			if check := store.Checks()[0]; check.Healthy == test.stalls || store.ReadyCondition().Status != v1.ConditionTrue {
				t.Errorf("%s: the check is %+v, and the node %+v", name, check, store.ReadyCondition())
			}
			time.Sleep(time.Minute)
			if check, rechecked := store.Checks()[0], len(pinger.recheck) > 0; check.Healthy == test.staysStalled || rechecked != test.staysStalled {
				t.Errorf("%s: after a minute the check is %+v, and a listing is asked for: %t", name, check, rechecked)
			}
		})
	}
}
