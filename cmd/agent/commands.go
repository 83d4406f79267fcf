package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/duration"

	"berth/internal/agent/control"
	"berth/internal/agent/settings"
	"berth/internal/cli"
)

// client is what the commands that talk to a running agent have in common.
type client struct {
	*pflag.FlagSet
	root    string
	request control.Request
	streams control.Streams
}

func newClient(flags *pflag.FlagSet) *client {
	c := &client{FlagSet: flags, streams: control.Streams{Stdout: os.Stdout, Stderr: os.Stderr}}
	settings.RootFlag(flags, &c.root, "the agent's root folder")
	return c
}

func (c *client) containerFlag() {
	c.StringVarP(&c.request.Target.Container, "container", "c", "", "the container (default: the first)")
}

// forTarget makes the action of a command whose first argument is a pod or another object. act gets the rest.
func (c *client) forTarget(takesMore bool, act cli.Action) cli.Action {
	c.StringVarP(&c.request.Target.Namespace, "namespace", "n", "", "the namespace (default: whichever has it)")
	return func(ctx context.Context, args []string) error {
		if len(args) == 0 || len(args) > 1 && !takesMore {
			return cli.Misuse(errors.New("name one pod, or one object as in deploy/web"))
		}
		c.request.Target.Name = args[0]
		return act(ctx, args[1:])
	}
}

func (c *client) call(ctx context.Context) (control.Result, error) {
	result, err := control.Call(ctx, c.root, c.request, c.streams)
	if ctx.Err() != nil {
		// What a shell reports for Ctrl-C.
		return result, cli.ExitCode(130)
	}
	return result, err
}

func listPods(flags *pflag.FlagSet) cli.Action { return newClient(flags).printPods }

func (c *client) printPods(ctx context.Context, args []string) error {
	if len(args) > 0 {
		return cli.Misuse(errors.New("pods takes no arguments"))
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
	defer printWarnings(result.Warnings)
	return errors.Join(err, table.Flush())
}

// printWarnings is for a list, which lacks what is written and not in force.
func printWarnings(texts []string) {
	for _, text := range texts {
		_, _ = fmt.Fprintln(os.Stderr, text)
	}
}

func describePod(flags *pflag.FlagSet) cli.Action {
	c := newClient(flags)
	c.request.Describe = true
	return c.forTarget(false, func(ctx context.Context, _ []string) error {
		result, err := c.call(ctx)
		if err != nil {
			return err
		}
		var text string
		if result.Object != nil {
			text = control.FormatObject(*result.Object, time.Now())
		} else {
			text = control.FormatDescription(*result.Description, time.Now())
		}
		if _, err := fmt.Print(text); err != nil {
			return fmt.Errorf("printing the description: %w", err)
		}
		return nil
	})
}

func showLogs(flags *pflag.FlagSet) cli.Action {
	c, logs := newClient(flags), &control.LogsRequest{}
	c.containerFlag()
	c.BoolVarP(&logs.Follow, "follow", "f", false, "go on until the container exits")
	c.BoolVarP(&logs.Previous, "previous", "p", false, "show the run before this one")
	c.BoolVar(&logs.Timestamps, "timestamps", false, "put the time before each line")
	tail := c.Int("tail", -1, "start this many lines before the end")
	since := c.Duration("since", 0, "show only output newer than this, such as 5m")
	c.TextVar(&logs.Since, "since-time", time.Time{}, "show only output after this `time`, such as 2030-01-31T12:00:00Z")
	return c.forTarget(false, func(ctx context.Context, _ []string) error {
		if *since < 0 || *since > 0 && !logs.Since.IsZero() {
			return cli.Misuse(errors.New("give either a positive --since or a --since-time"))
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
	})
}

func (c *client) callForExitCode(ctx context.Context) error {
	result, err := c.call(ctx)
	if err == nil && result.ExitCode != 0 {
		return cli.ExitCode(result.ExitCode)
	}
	return err
}

func restartPod(flags *pflag.FlagSet) cli.Action {
	c := newClient(flags)
	return c.forTarget(false, func(ctx context.Context, _ []string) error {
		c.request.Restart = true
		result, err := c.call(ctx)
		switch {
		case err != nil:
			return err
		case result.Restarted != "":
			fmt.Printf("restarting %s; berth-agent wait returns when that is done\n", result.Restarted)
		default:
			fmt.Printf("restarting %s; berth-agent pods shows how far it is\n", c.request.Target.Name)
		}
		return nil
	})
}

const (
	targetHelp = `NAME is a pod's or a workload's, with or without NAMESPACE/. KIND/NAME is as for kubectl: deploy/web, sts/db, job/migrate, cronjob/dump, svc/web.`
	runHelp    = `It shows the Job's output, and exits with 0 if that completes, or else with the code of its last container to fail.
Ctrl-C leaves the Job running.`
)

func runCronJob(flags *pflag.FlagSet) cli.Action {
	c := newClient(flags)
	c.request.Run = true
	return c.forTarget(false, func(ctx context.Context, _ []string) error { return c.callForExitCode(ctx) })
}
