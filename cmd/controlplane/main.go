// Command controlplane is berth-controlplane: it serves the Kubernetes API for Berth's agents.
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

	"berth/controlplane"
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
	fmt.Fprintln(os.Stderr, "berth-controlplane:", err)
	if _, misused := errors.AsType[usageError](err); misused {
		fmt.Fprintln(os.Stderr, "See berth-controlplane --help.")
		os.Exit(2)
	}
	os.Exit(1)
}

func dispatch(ctx context.Context, args []string) error {
	if len(args) == 0 || strings.HasPrefix(args[0], "-") {
		config, err := parseFlags(args)
		if err != nil {
			return usageError{err}
		}
		return controlplane.Run(ctx, config)
	}
	words := min(2, len(args))
	command, args := strings.Join(args[:words], " "), args[words:]
	switch command {
	case "token create":
		return createToken(ctx, args)
	case "token list":
		return listTokens(ctx, args)
	case "token delete":
		return deleteToken(ctx, args)
	case "claim list":
		return listClaims(ctx, args)
	case "claim delete":
		return deleteClaim(ctx, args)
	case "snapshot save":
		return saveSnapshot(ctx, args)
	case "snapshot restore":
		return restoreSnapshot(args)
	}
	if strings.HasSuffix(command, " --help") || strings.HasSuffix(command, " -h") {
		fmt.Print(usage)
		return nil
	}
	return usageError{fmt.Errorf("unknown command %q", command)}
}
