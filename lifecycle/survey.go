package lifecycle

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/watchdog"
	"berth/internal/backoff"
	"berth/runtime"
)

// runtimePart is the runtime's name among the readiness checks.
const runtimePart = "runtime"

// survey is a full listing of the node's pods, or the reason why there is none.
type survey struct {
	pods   []runtime.PodLabels
	traces []types.UID
	outage string
}

// followRuntime subscribes, lists and follows, and starts over whenever that breaks.
func (m *Manager) followRuntime(ctx context.Context, report func(survey)) {
	reconnect, failures := backoff.Policy{Start: 50 * time.Millisecond, Max: time.Second}, 0
	markConnected := sync.OnceFunc(func() { close(m.connected) })
	loop := m.shared.Loops.Add("runtime events", callTimeout)
	defer loop.Leave()
	for {
		err := m.follow(ctx, loop, func(found survey) {
			failures = 0
			markConnected()
			if m.shared.Status.SetHealth(runtimePart, nil) {
				m.shared.Log.Info("connected to the container runtime", "runtime", m.shared.Runtime.Name())
			}
			report(found)
		})
		if ctx.Err() != nil {
			return
		}
		if m.shared.Status.SetHealth(runtimePart, err) {
			m.shared.Log.Warn("waiting for the container runtime", "error", err)
		}
		report(survey{outage: err.Error()})
		failures++
		if loop.Wait(ctx, nil, reconnect.Delay(failures)) != nil {
			return
		}
	}
}

func (m *Manager) follow(ctx context.Context, loop *watchdog.Loop, report func(survey)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ended, err := m.shared.Runtime.Watch(ctx, func(uid types.UID) {
		if w := m.crew.of(uid); w != nil {
			w.changed.Notify()
		}
	})
	if err != nil {
		return err
	}
	for {
		found, err := m.survey(ctx)
		if err != nil {
			return err
		}
		report(found)
		for alarm := time.After(m.shared.Resync); ; {
			select {
			case <-loop.Pings:
				continue
			case err := <-ended:
				return err
			case <-ctx.Done():
				return ctx.Err()
			case <-m.shared.doubted:
			case <-alarm:
			}
			break
		}
	}
}

func (m *Manager) survey(ctx context.Context) (survey, error) {
	ctx, cancel := context.WithTimeout(ctx, observeTimeout)
	defer cancel()
	pods, err := m.shared.Runtime.Pods(ctx)
	if err != nil {
		return survey{}, err
	}
	traces, err := m.shared.Collector.Traces()
	if err != nil {
		m.shared.Log.Warn("cannot list what removed pods left behind", "error", err)
	}
	return survey{pods: pods, traces: traces}, nil
}
