package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"berth/internal/agent/control"
	"berth/internal/cli"
	"berth/internal/mailbox"
	"berth/runtime"
)

func execInPod(flags *pflag.FlagSet) cli.Action {
	c, exec := newClient(flags), &control.ExecRequest{}
	c.containerFlag()
	c.streamFlags(exec)
	return c.forTarget(true, func(ctx context.Context, command []string) error {
		if len(command) == 0 {
			return cli.Misuse(errors.New("name a command after --"))
		}
		exec.Command = command
		c.request.Exec = exec
		return c.execute(ctx, exec)
	})
}

const debugHelp = `The command runs as root in a new container, which sees the pod's network and the processes of one of its containers.
That container's files are in /proc/1/root. Without a command you get a shell. The new container goes when the command ends.`

func debugPod(flags *pflag.FlagSet) cli.Action {
	c, debug := newClient(flags), &control.DebugRequest{}
	c.StringVarP(&c.request.Target.Container, "target", "c", "", "the container whose processes show (default: the first)")
	c.StringVar(&debug.Image, "image", "busybox", "the image with the tools, which needs a shell named sh")
	c.streamFlags(&debug.ExecRequest)
	return c.forTarget(true, func(ctx context.Context, command []string) error {
		debug.Command = command
		if len(command) == 0 {
			debug.ExecRequest = control.ExecRequest{Command: []string{"sh"}, Stdin: true, TTY: term.IsTerminal(int(os.Stdin.Fd()))}
		}
		c.request.Debug = debug
		return c.execute(ctx, &debug.ExecRequest)
	})
}

func (c *client) streamFlags(exec *control.ExecRequest) {
	c.BoolVarP(&exec.Stdin, "stdin", "i", false, "pass on standard input")
	c.BoolVarP(&exec.TTY, "tty", "t", false, "give the command a terminal")
}

func (c *client) execute(ctx context.Context, exec *control.ExecRequest) error {
	if exec.Stdin {
		c.streams.Stdin = os.Stdin
	}
	if terminal := int(os.Stdin.Fd()); exec.TTY && term.IsTerminal(terminal) {
		c.streams.Resize = followSize(terminal)
		if exec.Stdin {
			before, err := term.MakeRaw(terminal)
			if err != nil {
				return fmt.Errorf("putting the terminal in raw mode: %w", err)
			}
			defer func() { _ = term.Restore(terminal, before) }()
		}
	}
	return c.callForExitCode(ctx)
}

// followSize reports the terminal's size now and after each change, for as long as the program runs.
func followSize(terminal int) <-chan runtime.TerminalSize {
	sizes := mailbox.New[runtime.TerminalSize]()
	changes := make(chan os.Signal, 1)
	signal.Notify(changes, syscall.SIGWINCH)
	go func() {
		for ; ; <-changes {
			if width, height, err := term.GetSize(terminal); err == nil {
				sizes.Put(runtime.TerminalSize{Width: uint16(width), Height: uint16(height)})
			}
		}
	}()
	return sizes
}
