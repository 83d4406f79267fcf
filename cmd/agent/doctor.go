package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"berth/internal/agent/doctor"
	"berth/internal/agent/network/podnet"
	"berth/internal/agent/settings"
	"berth/internal/cli"
)

const doctorHelp = "It takes the agent's flags and configuration, and changes nothing."

func examine(ctx context.Context, s settings.Settings) error {
	results := doctor.Machine{
		Settings: s, LockFile: rootLock(s.Root),
		Network:     podnet.New(podnet.Options{ConfDir: s.CNIConfDir, BinDirs: s.CNIBinDirs, StateDir: cniStateDir, PodCIDR: s.PodCIDR}),
		FindRuntime: func(ctx context.Context) (doctor.Runtime, error) { return describeRuntime(ctx, s) },
	}.Examine(ctx)
	if ctx.Err() != nil {
		return cli.Interrupted
	}
	var report strings.Builder
	var failures []string
	for _, result := range results {
		for _, finding := range result.Findings {
			fmt.Fprintf(&report, "%-13s  %-11s  %s\n", result.Check, finding.Verdict, cli.OneLine(finding.Text))
			if finding.Remedy != "" {
				fmt.Fprintf(&report, "%28sremedy: %s\n", "", cli.OneLine(finding.Remedy))
			}
			if finding.Verdict == doctor.Failed {
				failures = append(failures, result.Check)
			}
		}
	}
	if _, err := fmt.Print(report.String()); err != nil || len(failures) == 0 {
		return err
	}
	return fmt.Errorf("these checks failed: %s", strings.Join(slices.Compact(failures), ", "))
}

// describeRuntime finds the runtime as the agent would, and stores no choice.
func describeRuntime(ctx context.Context, s settings.Settings) (doctor.Runtime, error) {
	finder := runtimeFinder{settings: s, log: slog.New(slog.DiscardHandler)}
	chosen, err := finder.find(ctx)
	if err != nil {
		// A socket that is there may well answer root.
		if os.Geteuid() != 0 && slices.ContainsFunc(finder.candidates(), func(c candidate) bool { return !errors.Is(unix.Access(c.Socket, unix.F_OK), fs.ErrNotExist) }) {
			err = fs.ErrPermission
		}
		return doctor.Runtime{}, err
	}
	defer func() { _ = chosen.backend.Close() }()
	found := doctor.Runtime{Name: chosen.Runtime, Socket: chosen.Socket}
	if found.Version, err = chosen.backend.Version(ctx); err != nil {
		return found, err
	}
	if found.ImageDir, err = chosen.backend.ImageDir(ctx); err != nil {
		return found, err
	}
	return found, finder.checkOthers(ctx, chosen)
}
