package app

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"

	"berth/internal/agent/certificate"
	"berth/internal/agent/helperclient"
	"berth/internal/agent/host/node"
	"berth/internal/agent/settings"
	"berth/internal/agent/systemd"
	"berth/internal/cli"
	"berth/runtime/detect"
)

// What other commands ask of the running agent.
const (
	signalHalt   = syscall.SIGPWR
	signalJoined = syscall.SIGUSR2
)

// errStartOver ends an agent whose settings have changed under it.
var errStartOver = errors.New("the agent is starting over")

// Run serves until ctx ends or the pods are halted. After a join or a change of name the program starts over, in the same process.
func Run(ctx context.Context, s settings.Settings) error {
	if !s.Profiling {
		// The profile's table alone takes a megabyte.
		runtime.MemProfileRate = 0
	}
	// The heap is a few megabytes, so a collection is quick, and what Go would keep beside it is much of the agent's own memory.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(25)
	}
	if _, err := helperclient.FindProgram(); err != nil {
		return cli.Misuse(err)
	}
	// Others find the agent by its lock, so it listens before it takes that.
	requests := make(chan os.Signal, 2)
	signal.Notify(requests, signalHalt, signalJoined)
	serving, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	err := withAgent(s, stop, func(a *agent) error {
		if _, err := os.Stat(certificate.Kubeconfig(a.Root)); err == nil && a.Kubeconfig == "" {
			stop(errStartOver)
			return nil
		}
		go a.handleRequest(serving, requests, stop)
		return a.serve(serving)
	})
	cause := context.Cause(serving)
	if errors.Is(cause, detect.ErrOtherRuntime) {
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

func (a *agent) handleRequest(ctx context.Context, requests <-chan os.Signal, stop context.CancelCauseFunc) {
	select {
	case <-ctx.Done():
	case request := <-requests:
		if request == signalHalt {
			if a.clusterNet != nil {
				a.clusterNet.Halting()
			}
			a.manager.Halt(systemd.ShutdownDeadline(ctx))
			return
		}
		a.log.Info("starting over, as the node has new credentials")
		stop(errStartOver)
	}
}

// signalAgent signals the agent that uses a root folder, and reports whether there is one.
func signalAgent(root string, request syscall.Signal) bool {
	pid := node.Holder(rootLock(root))
	return pid > 0 && syscall.Kill(pid, request) == nil
}

// NotifyJoined has the agent that uses a root folder take up new credentials, and reports whether there is one.
func NotifyJoined(root string) bool { return signalAgent(root, signalJoined) }
