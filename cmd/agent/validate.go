package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"
	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/host/node"
	"berth/internal/cli"
	"berth/lifecycle"
	"berth/podconfig"
)

const validateHelp = "A FILE may be a folder, or - for standard input. All are taken as the files of one manifest directory."

func validate(flags *pflag.FlagSet) cli.Action {
	override := flags.String("hostname-override", "", "the node's name, which becomes part of each pod's (default: the host name)")
	sysctls := flags.StringSlice("allowed-unsafe-sysctls", nil, "`names` of more sysctls that the node lets pods set, which can end in *")
	strict := flags.Bool("strict", false, "fail on warnings too")
	return func(ctx context.Context, paths []string) error {
		if len(paths) == 0 {
			return cli.Misuse(errors.New("name a file, a folder, or - for standard input"))
		}
		// The machine that checks need not be fit to be a node.
		name, err := node.Name(*override)
		if err != nil && *override != "" {
			return cli.Misuse(err)
		}
		refusals := func(pod *v1.Pod) []string { return lifecycle.RefusalsOnAnyNode(pod, *sysctls) }
		checker := podconfig.Checker{NodeName: cmp.Or(name, "node"), Stdin: os.Stdin, Refusals: refusals}
		// Reading a terminal cannot be cancelled.
		done := make(chan podconfig.Result, 1)
		go func() { done <- checker.Check(paths) }()
		select {
		case result := <-done:
			return printResult(result, *strict)
		case <-ctx.Done():
			return cli.Interrupted
		}
	}
}

func printResult(result podconfig.Result, strict bool) error {
	var report strings.Builder
	count := map[podconfig.Severity]int{}
	for _, finding := range result.Findings {
		count[finding.Severity]++
		place := finding.File
		if finding.Line > 0 {
			place += fmt.Sprint(":", finding.Line)
		}
		fmt.Fprintln(&report, cli.OneLine(fmt.Sprintf("%s: %s: %s", place, finding.Severity, finding.Text)))
	}
	runs := counted(result.Pods, "pod")
	if result.Workloads > 0 {
		runs = counted(result.Workloads, "workload") + ", " + runs
	}
	fmt.Fprintf(&report, "%s, %s in %s with %s and %s.\n", counted(count[podconfig.Error], "error"), counted(count[podconfig.Warning], "warning"),
		counted(result.Files, "file"), runs, counted(result.Objects, "other object"))
	if _, err := fmt.Print(report.String()); err != nil {
		return fmt.Errorf("printing the findings: %w", err)
	}
	switch {
	case result.Files == 0:
		return errors.New("found no manifest to check")
	case count[podconfig.Error] > 0, strict && count[podconfig.Warning] > 0:
		return cli.ExitCode(1)
	}
	return nil
}

func counted(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprint(count, " ", noun)
}
