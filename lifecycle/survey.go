package lifecycle

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"berth/internal/backoff"
	"berth/internal/watchdog"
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
	loop := m.Loops.Add("runtime events", callTimeout)
	defer loop.Leave()
	for {
		err := m.follow(ctx, loop, func(found survey) {
			failures = 0
			markConnected()
			if m.Status.SetHealth(runtimePart, nil) {
				m.Log.Info("connected to the container runtime", "runtime", m.Runtime.Name())
			}
			report(found)
		})
		if ctx.Err() != nil {
			return
		}
		if m.Status.SetHealth(runtimePart, err) {
			m.Log.Warn("waiting for the container runtime", "error", err)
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
	ended, err := m.Runtime.Watch(ctx, func(uid types.UID) { m.tell(uid, func(w *worker) { w.changed.Ring() }) })
	if err != nil {
		return err
	}
	for {
		found, err := m.survey(ctx)
		if err != nil {
			return err
		}
		report(found)
		for alarm := time.After(m.Resync); ; {
			select {
			case <-loop.Pings:
				continue
			case err := <-ended:
				return err
			case <-ctx.Done():
				return ctx.Err()
			case <-m.doubted:
			case <-alarm:
			}
			break
		}
	}
}

func (m *Manager) survey(ctx context.Context) (survey, error) {
	ctx, cancel := context.WithTimeout(ctx, observeTimeout)
	defer cancel()
	pods, err := m.Runtime.Pods(ctx)
	if err != nil {
		return survey{}, err
	}
	traces, err := m.Collector.Traces()
	if err != nil {
		m.Log.Warn("cannot list what removed pods left behind", "error", err)
	}
	return survey{pods: pods, traces: traces}, nil
}
