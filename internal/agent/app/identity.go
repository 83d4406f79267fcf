package app

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"berth/internal/agent/host/node"
	"berth/internal/agent/image/pulled"
	"berth/runtime"
	"berth/runtime/detect"
)

// identityKeeper is the runtime, and sees to it that the next run of the agent looks for the pods on that runtime and under the same name.
type identityKeeper struct {
	runtime.Runtime
	finder detect.Finder
	// nameFromHost means that nothing but the host name has told the node's name.
	nameFromHost bool
	pulledImages *pulled.Store
	stopAgent    context.CancelCauseFunc

	chosen  detect.Endpoint
	storing sync.Mutex
}

// approve keeps the agent from a runtime or a name under which it would start the node's pods anew.
func (k *identityKeeper) approve(ctx context.Context, found detect.Connection) error {
	owner := k.finder.Owner
	err := k.finder.CheckOthers(ctx, found)
	if errors.Is(err, detect.ErrOtherRuntime) {
		return k.stop(ctx, err)
	}
	if err != nil {
		return err
	}
	if earlier := earlierName(owner.Node, found.Pods); earlier != "" && k.nameFromHost {
		if err := node.KeepName(owner.Root, earlier); err != nil {
			return err
		}
		k.finder.Log.Info("starting over under the name that the node's pods have", "node", earlier, "host", owner.Node)
		return k.stop(ctx, errStartOver)
	}
	k.chosen = found.Endpoint
	if last, stored := k.finder.Stored(); stored && last.Runtime != found.Endpoint.Runtime {
		// An image of the same name in this runtime is not one that Berth pulled.
		return k.pulledImages.Forget(func(pulled.Entry) bool { return true })
	}
	return nil
}

// stop returns once the pod manager has been told, so that it does not take the cause for an outage of the runtime.
func (k *identityKeeper) stop(ctx context.Context, cause error) error {
	k.stopAgent(cause)
	<-ctx.Done()
	return cause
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
func (k *identityKeeper) Pods(ctx context.Context) ([]runtime.PodLabels, error) {
	if err := k.store(); err != nil {
		k.finder.Log.Warn("no pod starts until this can be done", "error", err)
	}
	return k.Runtime.Pods(ctx)
}

// CreateSandbox starts no pod that the next run of the agent might look for in another place.
func (k *identityKeeper) CreateSandbox(ctx context.Context, spec runtime.SandboxSpec) (runtime.Sandbox, error) {
	if err := k.store(); err != nil {
		return runtime.Sandbox{}, err
	}
	return k.Runtime.CreateSandbox(ctx, spec)
}

// store saves the node's runtime and name, unless they are stored.
func (k *identityKeeper) store() error {
	k.storing.Lock()
	defer k.storing.Unlock()
	owner := k.finder.Owner
	if last, _ := k.finder.Stored(); last != k.chosen {
		if err := detect.ChoiceFile(owner.Root).SaveDurably(k.chosen); err != nil {
			return fmt.Errorf("storing which runtime the node uses: %w", err)
		}
	}
	return node.KeepName(owner.Root, owner.Node)
}
