package main

import (
	"context"
	"errors"
	"os"

	"github.com/spf13/pflag"

	"berth/controlplane"
	"berth/internal/cli"
)

// onSource makes a command that saves backups.
func onSource(argument string, act func(context.Context, controlplane.BackupSource, request) error) func(*pflag.FlagSet) cli.Action {
	return func(flags *pflag.FlagSet) cli.Action {
		withoutKeys := flags.Bool("without-keys", false, "leave out the cluster's keys, which open its Secrets and without which it cannot be restored")
		return onDataDir(argument, func(ctx context.Context, r request) error {
			source, err := controlplane.NewBackupSource(r.dataDir, r.configFile, *withoutKeys)
			if err != nil {
				return err
			}
			return act(ctx, source, r)
		})(flags)
	}
}

func saveSnapshot(ctx context.Context, source controlplane.BackupSource, r request) error {
	if err := source.Save(ctx, r.argument); err != nil {
		return err
	}
	return printSaved(r.argument, source, r)
}

func rotateSnapshots(flags *pflag.FlagSet) cli.Action {
	keep := flags.Int("keep", 5, "how many backups of this cluster stay in the folder")
	return onSource("FOLDER", func(ctx context.Context, source controlplane.BackupSource, r request) error {
		if *keep < 1 {
			return cli.Misuse(errors.New("--keep must be at least 1"))
		}
		saved, err := source.Rotate(ctx, r.argument, *keep)
		if err != nil {
			return err
		}
		if saved == "" {
			return printLine("The cluster is empty, so nothing was saved.")
		}
		return printSaved(saved, source, r)
	})(flags)
}

func printSaved(path string, source controlplane.BackupSource, r request) error {
	advice := "It holds the cluster's keys, so whoever can read it controls the cluster."
	if source.WithoutKeys {
		advice = "A restore also needs " + controlplane.KeysFolder(r.dataDir) + ", which changes only with key rotate: keep a copy, apart from the snapshots."
	}
	return printLine("Saved " + path + ". " + advice)
}

func restoreSnapshot(flags *pflag.FlagSet) cli.Action {
	keysOnly := flags.Bool("keys-only", false, "restore only the keys, for a server on an external etcd")
	return onDataDir("FILE", func(ctx context.Context, r request) error {
		return controlplane.Restore(ctx, controlplane.RestoreRequest{
			File:       r.argument,
			DataDir:    r.dataDir,
			ConfigFile: r.configFile,
			KeysOnly:   *keysOnly,
		}, os.Stdout)
	})(flags)
}
