// Command agent is berth-agent: it runs the pods of a manifest directory, a URL and an API server on containerd or Docker.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/pflag"
)

// usageError is a mistake on the command line.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	// A second signal ends the program at once.
	context.AfterFunc(ctx, stop)
	err := dispatch(ctx, os.Args[1:])
	if err == nil || errors.Is(err, pflag.ErrHelp) {
		return
	}
	if code, ranCommand := errors.AsType[exitCode](err); ranCommand {
		os.Exit(int(code))
	}
	fmt.Fprintln(os.Stderr, "berth-agent:", err)
	if _, misused := errors.AsType[usageError](err); misused {
		fmt.Fprintln(os.Stderr, "See berth-agent --help.")
		os.Exit(2)
	}
	os.Exit(1)
}

func dispatch(ctx context.Context, args []string) error {
	command := ""
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		command, args = args[0], args[1:]
	}
	switch command {
	case "":
		return withAgent(args, func(a *agent) error { return a.serve(ctx) })
	case "reset":
		return withAgent(args, func(a *agent) error { return a.reset(ctx) })
	case "join":
		return join(ctx, args)
	case "pods":
		return listPods(ctx, args)
	case "logs":
		return showLogs(ctx, args)
	case "exec":
		return execInPod(ctx, args)
	case "restart":
		return restartPod(ctx, args)
	}
	return usageError{fmt.Errorf("unknown command %q", command)}
}
