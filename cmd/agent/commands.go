package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/term"
	"k8s.io/apimachinery/pkg/util/duration"

	"berth/cmd/agent/internal/control"
	"berth/cmd/agent/internal/settings"
	"berth/internal/mailbox"
	"berth/runtime"
)

// exitCode is that of a command that ran in a container.
type exitCode int32

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int32(c)) }

// client is what the commands that talk to a running agent have in common.
type client struct {
	*pflag.FlagSet
	root    string
	request control.Request
	streams control.Streams
}

func newClient(usage string) *client {
	c := &client{FlagSet: settings.NewFlagSet("Usage: berth-agent " + usage + "\n"), streams: control.Streams{Stdout: os.Stdout, Stderr: os.Stderr}}
	c.StringVar(&c.root, "root-dir", settings.DefaultRoot, "the agent's root folder")
	return c
}

func (c *client) containerFlag() {
	c.StringVarP(&c.request.Target.Container, "container", "c", "", "the container (default: the first)")
}

// parseForPod takes the first argument as the pod, and returns the rest.
func (c *client) parseForPod(args []string, takesMore bool) ([]string, error) {
	c.StringVarP(&c.request.Target.Namespace, "namespace", "n", "", "the pod's namespace (default: whichever has it)")
	if err := c.Parse(args); err != nil {
		return nil, usageError{err}
	}
	if c.NArg() == 0 || c.NArg() > 1 && !takesMore {
		return nil, usageError{errors.New("name one pod")}
	}
	c.request.Target.Pod = c.Arg(0)
	return c.Args()[1:], nil
}

func (c *client) call(ctx context.Context) (control.Result, error) {
	result, err := control.Call(ctx, c.root, c.request, c.streams)
	if ctx.Err() != nil {
		// What a shell reports for Ctrl-C.
		return result, exitCode(130)
	}
	return result, err
}

func listPods(ctx context.Context, args []string) error {
	c := newClient("pods")
	if err := c.Parse(args); err != nil || c.NArg() > 0 {
		return usageError{cmp.Or(err, errors.New("pods takes no arguments"))}
	}
	c.request.Pods = true
	result, err := c.call(ctx)
	if err != nil {
		return err
	}
	lines := []string{"NAMESPACE\tNAME\tREADY\tSTATUS\tRESTARTS\tAGE\tIP\tCPU TIME\tMEMORY\tWHY"}
	for _, pod := range result.Pods {
		lines = append(lines, fmt.Sprintf("%s\t%s\t%d/%d\t%s\t%d\t%s\t%s\t%s\t%.1fMi\t%s",
			pod.Namespace, pod.Name, pod.Ready, pod.Containers, pod.State, pod.Restarts, duration.HumanDuration(time.Since(pod.Started)),
			cmp.Or(pod.IP, "-"), pod.CPU.Round(time.Millisecond), float64(pod.Memory)/(1<<20), cmp.Or(pod.Why, "-")))
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	_, err = fmt.Fprintln(table, strings.Join(lines, "\n"))
	return errors.Join(err, table.Flush())
}

func showLogs(ctx context.Context, args []string) error {
	c, logs := newClient("logs POD [flags]"), &control.LogsRequest{}
	c.containerFlag()
	c.BoolVarP(&logs.Follow, "follow", "f", false, "go on until the container exits")
	c.BoolVarP(&logs.Previous, "previous", "p", false, "show the run before this one")
	c.BoolVar(&logs.Timestamps, "timestamps", false, "put the time before each line")
	tail := c.Int("tail", -1, "start this many lines before the end")
	since := c.Duration("since", 0, "show only output newer than this, such as 5m")
	c.TextVar(&logs.Since, "since-time", time.Time{}, "show only output after this `time`, such as 2030-01-31T12:00:00Z")
	if _, err := c.parseForPod(args, false); err != nil {
		return err
	}
	if *since < 0 || *since > 0 && !logs.Since.IsZero() {
		return usageError{errors.New("give either a positive --since or a --since-time")}
	}
	if *since > 0 {
		logs.Since = time.Now().Add(-*since)
	}
	if *tail >= 0 {
		logs.Tail = tail
	}
	c.request.Logs = logs
	_, err := c.call(ctx)
	return err
}

func execInPod(ctx context.Context, args []string) (err error) {
	c, exec := newClient("exec POD [flags] -- COMMAND [ARG...]"), &control.ExecRequest{}
	c.containerFlag()
	c.BoolVarP(&exec.Stdin, "stdin", "i", false, "pass on standard input")
	c.BoolVarP(&exec.TTY, "tty", "t", false, "give the command a terminal")
	if exec.Command, err = c.parseForPod(args, true); err != nil {
		return err
	}
	if len(exec.Command) == 0 {
		return usageError{errors.New("name a command after --")}
	}
	if c.request.Exec = exec; exec.Stdin {
		c.streams.Stdin = os.Stdin
	}
	if terminal := int(os.Stdin.Fd()); exec.TTY && term.IsTerminal(terminal) {
		c.streams.Resize = followSize(terminal)
		if exec.Stdin {
			before, err := term.MakeRaw(terminal)
			if err != nil {
				return err
			}
			defer func() { _ = term.Restore(terminal, before) }()
		}
	}
	result, err := c.call(ctx)
	if err == nil && result.ExitCode != 0 {
		return exitCode(result.ExitCode)
	}
	return err
}

// followSize reports the terminal's size now and after each change, for as long as the program runs.
func followSize(terminal int) <-chan runtime.TerminalSize {
	sizes, changes := mailbox.New[runtime.TerminalSize](), make(chan os.Signal, 1)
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

func restartPod(ctx context.Context, args []string) error {
	c := newClient("restart POD [flags]")
	if _, err := c.parseForPod(args, false); err != nil {
		return err
	}
	c.request.Restart = true
	if _, err := c.call(ctx); err != nil {
		return err
	}
	fmt.Printf("restarting %s; berth-agent pods shows how far it is\n", c.request.Target.Pod)
	return nil
}
