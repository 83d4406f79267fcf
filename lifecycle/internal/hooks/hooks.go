// Package hooks runs postStart and preStop hooks.
package hooks

import (
	"context"
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/internal/api/podspec"
	"berth/internal/backoff"
	"berth/lifecycle/internal/handler"
	"berth/runtime"
)

// Resolve returns a copy of a hook that does not depend on the container's spec, so that labels can hold it.
func Resolve(container *v1.Container, hook *v1.LifecycleHandler) *v1.LifecycleHandler {
	hook = hook.DeepCopy()
	if hook != nil && hook.HTTPGet != nil {
		hook.HTTPGet.Port = podspec.ResolvePort(container, hook.HTTPGet.Port)
	}
	return hook
}

// Hook is one hook of one run of a container.
type Hook struct {
	Runtime     runtime.Runtime
	ContainerID string
	// Name is unique within the container.
	Name string
	// Handler is resolved. It is nil if its label is damaged.
	Handler *v1.LifecycleHandler
	PodIP   func() string
	// Since is what a sleep counts from, so that a restart of the agent does not lengthen it.
	Since time.Time
	// ExecID is what Prepare has returned, if it has.
	ExecID string
}

// NeedsPreparing holds for a command that is not registered. Its ID is stored before it runs, so that it runs once.
func (h Hook) NeedsPreparing() bool {
	return h.Handler != nil && h.Handler.Exec != nil && h.ExecID == ""
}

// Prepare registers the command without running it.
func (h Hook) Prepare(ctx context.Context) (execID string, err error) {
	return h.Runtime.PrepareHook(ctx, h.ContainerID, h.Name, h.Handler.Exec.Command)
}

// Run returns when the hook has ended, or ctx has.
func (h Hook) Run(ctx context.Context) error {
	switch {
	case h.Handler == nil:
		return errors.New("the hook's label is damaged")
	case h.Handler.Exec != nil:
		return h.runCommand(ctx)
	case h.Handler.HTTPGet != nil:
		return handler.HTTPHook(ctx, h.Handler.HTTPGet, h.PodIP())
	case h.Handler.Sleep != nil:
		return backoff.Wait(ctx, time.Until(h.Since.Add(podspec.Seconds(h.Handler.Sleep.Seconds))))
	}
	return errors.New("a hook must be exec, httpGet or sleep")
}

func (h Hook) runCommand(ctx context.Context) error {
	code, err := h.Runtime.RunHook(ctx, h.ContainerID, h.ExecID, h.Handler.Exec.Command)
	switch {
	case errors.Is(err, runtime.ErrNotFound):
		// Docker forgets a command some minutes after it has ended. That is no reason to stop a container.
		return nil
	case err != nil:
		return err
	case code != 0:
		return fmt.Errorf("the command exited with code %d", code)
	}
	return nil
}
