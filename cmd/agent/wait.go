package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"berth/internal/agent/control"
	"berth/internal/backoff"
	"berth/internal/cli"
	"berth/status/workloads"
)

const waitHelp = `The manifests are read anew first. It waits for rollouts, Jobs, Services and bare pods, and for the agent itself.
It fails at once for what takes an edit: a file with an error, a refused object, a failed Job or a rollout past its deadline.`

// askEvery is how often wait and get --watch ask the agent.
const askEvery = 100 * time.Millisecond

func waitForManifests(flags *pflag.FlagSet) cli.Action {
	c := newClient(flags)
	flags.StringVarP(&c.request.Target.Namespace, "namespace", "n", "", "the namespace of NAME (default: whichever has it)")
	timeout := flags.Duration("timeout", 5*time.Minute, "how long to wait")
	return func(ctx context.Context, args []string) error {
		if len(args) > 1 || *timeout <= 0 {
			return cli.Misuse(errors.New("wait takes at most one name, and only a positive --timeout"))
		}
		c.request.Target.Name = cmp.Or(args...)
		bounded, cancel := context.WithTimeout(ctx, *timeout)
		defer cancel()
		outstanding, err := c.awaitManifests(bounded)
		if ctx.Err() != nil {
			return cli.Interrupted
		}
		for _, item := range outstanding {
			_, _ = fmt.Fprintln(os.Stderr, describeItem(item))
		}
		switch runs := workloads.AllCurrent(outstanding); {
		case !runs && bounded.Err() != nil:
			return fmt.Errorf("the manifests' contents do not run after %s", *timeout)
		case !runs:
			return errors.New("the manifests' contents cannot run as they are")
		case errors.Is(err, context.DeadlineExceeded):
			return fmt.Errorf("the manifests or the rules for their Services are not in force after %s; berth-agent doctor checks the node", *timeout)
		case err == nil && len(args) > 0:
			fmt.Println(args[0], "runs")
		case err == nil:
			fmt.Println("the manifests' contents run")
		}
		return err
	}
}

func describeItem(item workloads.Item) string {
	if item.Kind == "" {
		return item.Summary
	}
	return item.Ref().String() + ": " + item.Summary
}

// awaitManifests returns what has failed, or what needs help though all runs, or when ctx ends what was last outstanding. It outlasts a restart of the agent.
func (c *client) awaitManifests(ctx context.Context) (outstanding []workloads.Item, lastErr error) {
	for request := (control.Request{Refresh: true}); ; {
		result, err := control.Call(ctx, c.root, request, c.streams)
		switch {
		case errors.Is(err, control.ErrNoAgent), errors.Is(err, control.ErrClosed):
			request, outstanding, lastErr = control.Request{Refresh: true}, nil, err
		case err != nil:
			return outstanding, err
		case request.Refresh:
			request, lastErr = control.Request{Outstanding: true, Target: c.request.Target}, nil
			continue
		default:
			outstanding = result.Outstanding
			failed := slices.DeleteFunc(slices.Clone(outstanding), func(item workloads.Item) bool { return item.Phase != workloads.Failed })
			if len(failed) > 0 {
				return failed, nil
			}
			if workloads.AllCurrent(outstanding) {
				return outstanding, nil
			}
		}
		if backoff.Wait(ctx, askEvery) != nil {
			return outstanding, lastErr
		}
	}
}
