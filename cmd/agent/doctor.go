package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"berth/internal/agent/app"
	"berth/internal/agent/doctor"
	"berth/internal/agent/settings"
	"berth/internal/cli"
)

const doctorHelp = "It takes the agent's flags and configuration, and changes nothing."

func examine(ctx context.Context, s settings.Settings) error {
	results := app.Examine(ctx, s)
	if ctx.Err() != nil {
		return cli.Interrupted
	}
	var report strings.Builder
	var failures []string
	for _, result := range results {
		for _, finding := range result.Findings {
			fmt.Fprintf(&report, "%-13s  %-11s  %s\n", result.Check, finding.Outcome, cli.OneLine(finding.Text))
			if finding.Remedy != "" {
				fmt.Fprintf(&report, "%28sremedy: %s\n", "", cli.OneLine(finding.Remedy))
			}
			if finding.Outcome == doctor.Failed {
				failures = append(failures, result.Check)
			}
		}
	}
	if _, err := fmt.Print(report.String()); err != nil {
		return fmt.Errorf("printing the findings: %w", err)
	}
	if len(failures) == 0 {
		return nil
	}
	return fmt.Errorf("these checks failed: %s", strings.Join(slices.Compact(failures), ", "))
}
