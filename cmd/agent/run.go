package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"berth/internal/agent/certificate"
	"berth/internal/agent/host/node"
	"berth/internal/agent/settings"
	"berth/internal/cli"
)

// What other commands ask of the running agent.
const (
	signalHalt   = syscall.SIGPWR
	signalJoined = syscall.SIGUSR2
)

// errStartOver ends an agent whose settings have changed under it.
var errStartOver = errors.New("the agent is starting over")

// runAgent serves until ctx ends or the pods are halted. After a join or a change of name the program starts over, in the same process.
func runAgent(ctx context.Context, s settings.Settings) error {
	if !s.Profiling {
		// The profile's table alone takes a megabyte.
		runtime.MemProfileRate = 0
	}
	// Others find the agent by its lock, so it listens before it takes that.
	requests := make(chan os.Signal, 2)
	signal.Notify(requests, signalHalt, signalJoined)
	serving, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	err := withAgent(s, func(a *agent) error {
		if _, err := os.Stat(certificate.Kubeconfig(a.Root)); err == nil && a.Kubeconfig == "" {
			stop(errStartOver)
			return nil
		}
		a.backend.stopAgent = stop
		go a.obey(serving, requests, stop)
		return a.serve(serving)
	})
	cause := context.Cause(serving)
	if errors.Is(cause, errOtherRuntime) {
		return cli.Misuse(cause)
	}
	if ctx.Err() != nil || !errors.Is(cause, errStartOver) {
		return err
	}
	program, err := os.Executable()
	if err == nil {
		err = syscall.Exec(program, os.Args, os.Environ())
	}
	return fmt.Errorf("starting over: %w", err)
}

func (a *agent) obey(ctx context.Context, requests <-chan os.Signal, stop context.CancelCauseFunc) {
	select {
	case <-ctx.Done():
	case request := <-requests:
		if request == signalHalt {
			a.manager.Halt()
			return
		}
		a.log.Info("starting over, as the node has new credentials")
		stop(errStartOver)
	}
}

// tellAgent signals the agent that uses a root folder, and reports whether there is one.
func tellAgent(root string, request syscall.Signal) bool {
	pid := node.Holder(rootLock(root))
	return pid > 0 && syscall.Kill(pid, request) == nil
}

// halt leaves the work to a running agent, which also takes the pods out of their Services.
// It then does the same from the labels, which covers an agent that was stopped or has died meanwhile.
func halt(ctx context.Context, s settings.Settings) error {
	if tellAgent(s.Root, signalHalt) {
		released := make(chan error, 1)
		go func() { released <- node.AwaitRelease(rootLock(s.Root)) }()
		select {
		case <-released:
		case <-ctx.Done():
			return errors.New("interrupted; the agent goes on stopping the pods")
		}
	}
	return withAgent(runtimeFinder{settings: s, log: s.Logger()}.wherePodsAre(ctx), func(a *agent) error {
		if !a.mayHavePods() {
			return nil
		}
		a.skipDrains()
		a.manager.Halt()
		if a.manager.Run(ctx); !a.manager.Halted() {
			return errors.New("some pods may still run; run halt again to finish")
		}
		return nil
	})
}

// mayHavePods spares a machine that has no runtime the wait for one.
func (a *agent) mayHavePods() bool {
	for _, c := range a.backend.finder.candidates() {
		if _, err := os.Stat(c.Socket); err == nil {
			return true
		}
	}
	folders, err := a.layout().Pods()
	return err != nil || len(folders) > 0
}

// skipDrains is for a command that tells the control plane nothing, where waiting to leave the Services would only use up the grace period.
func (a *agent) skipDrains() {
	if a.clusterNet != nil {
		a.clusterNet.DrainTimeout = 0
	}
}
