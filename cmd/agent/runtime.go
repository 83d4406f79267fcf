package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/host/node"
	"berth/internal/agent/image/pulled"
	"berth/internal/mailbox"
	"berth/runtime"
)

// autoRuntime picks a back end at the first Watch that finds one, so the agent can start before any runtime has.
// The lifecycle makes no other call until a Watch has succeeded.
type autoRuntime struct {
	backend
	finder runtimeFinder
	chosen candidate
	ledger *pulled.Ledger
	log    *slog.Logger
	// imageNews rings when the agent has added or removed an image.
	imageNews mailbox.Signal
	// stopAgent ends an agent that must not go on. It is nil for a command that only stops pods.
	stopAgent context.CancelCauseFunc
	storing   sync.Mutex
}

func (a *autoRuntime) Watch(ctx context.Context, changed func(types.UID)) (<-chan error, error) {
	if a.backend == nil {
		found, err := a.finder.find(ctx)
		if err != nil {
			return nil, err
		}
		if err := a.approve(ctx, found); err != nil {
			return nil, errors.Join(err, found.backend.Close())
		}
		a.backend, a.chosen = found.backend, found.candidate
	}
	return a.backend.Watch(ctx, changed)
}

// approve keeps the agent from a runtime or a name under which it would start the node's pods anew.
func (a *autoRuntime) approve(ctx context.Context, found connection) error {
	if a.stopAgent == nil {
		return nil
	}
	s := a.finder.settings
	if err := a.finder.checkOthers(ctx, found); err != nil {
		if errors.Is(err, errOtherRuntime) {
			a.stopAgent(err)
		}
		return err
	}
	if earlier := earlierName(s.NodeName, found.pods); earlier != "" && s.NameFromHost {
		if err := node.KeepName(s.Root, earlier); err != nil {
			return err
		}
		a.log.Info("starting over under the name that the node's pods have", "node", earlier, "host", s.NodeName)
		a.stopAgent(errStartOver)
		return errStartOver
	}
	if last, stored := a.finder.stored(); stored && last.Runtime != found.Runtime {
		// An image of the same name in this runtime is not one that Berth pulled.
		return a.ledger.Forget(func(pulled.Entry) bool { return true })
	}
	return nil
}

// earlierName is the node's name on the newest of its pods, or "" if any has the present one.
func earlierName(present string, pods []runtime.PodLabels) string {
	var newest runtime.PodLabels
	for _, pod := range pods {
		if pod.Owner.Node == present {
			return ""
		}
		if !pod.Started.Before(newest.Started) {
			newest = pod
		}
	}
	return newest.Owner.Node
}

// Pods comes at each connection and each --sync-frequency, so a file that was lost or could not be written returns.
func (a *autoRuntime) Pods(ctx context.Context) ([]runtime.PodLabels, error) {
	if err := a.storeIdentity(); err != nil {
		a.log.Warn("no pod starts until this can be done", "error", err)
	}
	return a.backend.Pods(ctx)
}

// CreateSandbox starts no pod that the next run of the agent might look for in another place.
func (a *autoRuntime) CreateSandbox(ctx context.Context, spec runtime.SandboxSpec) (runtime.Sandbox, error) {
	if err := a.storeIdentity(); err != nil {
		return runtime.Sandbox{}, err
	}
	return a.backend.CreateSandbox(ctx, spec)
}

// storeIdentity stores the node's runtime and name, unless they are stored.
func (a *autoRuntime) storeIdentity() error {
	if a.stopAgent == nil {
		return nil
	}
	a.storing.Lock()
	defer a.storing.Unlock()
	s := a.finder.settings
	if last, _ := a.finder.stored(); last != a.chosen {
		if err := runtimeChoiceFile(s.Root).SaveDurably(a.chosen); err != nil {
			return fmt.Errorf("storing which runtime the node uses: %w", err)
		}
	}
	return node.KeepName(s.Root, s.NodeName)
}
