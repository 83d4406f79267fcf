package main

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"golang.org/x/term"
	"sigs.k8s.io/yaml"

	"berth/internal/agent/settings"
	"berth/internal/agent/volume/localstore"
	"berth/internal/agent/volume/persistent"
	"berth/internal/cli"
)

const (
	exportHelp = `FILE is a new tar archive, with gzip if it ends in .gz or .tgz. With - it goes to the standard output.

` + volumesHelp
	giveHelp = `If the claim has a volume on this node, that gets the data, and what it held goes to the trash.
Otherwise the data waits, and the command prints a claim that takes it, for kubectl apply.

` + volumesHelp
)

func exportVolume(flags *pflag.FlagSet) cli.Action {
	return withVolumes(flags, []string{"VOLUME", "FILE"}, func(ctx context.Context, c *volumeCommand, args []string) error {
		// A backup must not take older data for the claim's. That in the trash goes only by its own name.
		if claim, err := localstore.ParseClaim(args[0]); err == nil && c.askMissing(ctx).has(claim) {
			return fmt.Errorf("the folder of claim %s is missing; put it back, or mount its disk", claim)
		}
		entry, err := c.store.Find(args[0], []localstore.State{localstore.Bound},
			[]localstore.State{localstore.Released, localstore.Orphaned, localstore.Incoming})
		if err != nil {
			return err
		}
		export := func(to io.Writer) error {
			usage, _ := entry.Measure()
			progress := newProgress("exported", usage.Bytes)
			return progress.end(c.store.Export(ctx, entry, io.MultiWriter(to, progress)))
		}
		if args[1] != "-" {
			return writeArchive(args[1], export)
		}
		if term.IsTerminal(int(os.Stdout.Fd())) {
			return cli.Misuse(errors.New("an archive cannot go to a terminal; name a file, or use a pipe"))
		}
		return export(os.Stdout)
	})
}

// writeArchive replaces no file, and leaves none after a failure.
func writeArchive(path string, export func(io.Writer) error) error {
	extension := strings.ToLower(filepath.Ext(path))
	if slices.Contains([]string{".zst", ".xz", ".bz2", ".lz4", ".zip"}, extension) {
		return cli.Misuse(fmt.Errorf("the only compression is gzip; for %s, export to - and compress in a pipe", extension))
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return fmt.Errorf("creating the archive, which must be a new file: %w", err)
	}
	if extension == ".gz" || extension == ".tgz" {
		compressed := gzip.NewWriter(file)
		err = errors.Join(export(compressed), compressed.Close())
	} else {
		err = export(file)
	}
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

func importVolume(flags *pflag.FlagSet) cli.Action {
	return withVolumes(flags, []string{"CLAIM", "FILE"}, func(ctx context.Context, c *volumeCommand, args []string) error {
		claim, err := localstore.ParseClaim(args[0])
		if err != nil {
			return cli.Misuse(err)
		}
		file := os.Stdin
		if args[1] != "-" {
			file, err = os.Open(args[1])
			if err != nil {
				return fmt.Errorf("opening the archive: %w", err)
			}
			defer func() { _ = file.Close() }()
		}
		progress := newProgress("imported", 0)
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			progress.total = info.Size()
		}
		archive, err := withoutGzip(io.TeeReader(file, progress))
		if err != nil {
			return err
		}
		missing := c.askMissing(ctx)
		imported, err := c.store.Import(ctx, archive, claim)
		if err := progress.end(err); err != nil {
			return fmt.Errorf("importing %s: %w", args[1], err)
		}
		return c.announce(imported, missing)
	})
}

// withoutGzip goes by the contents, as a pipe has no name.
func withoutGzip(from io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(from)
	if start, _ := buffered.Peek(2); !bytes.Equal(start, []byte{0x1f, 0x8b}) {
		return buffered, nil
	}
	unpacked, err := gzip.NewReader(buffered)
	if err != nil {
		return nil, fmt.Errorf("unpacking the archive: %w", err)
	}
	return unpacked, nil
}

func restoreVolume(flags *pflag.FlagSet) cli.Action {
	to := flags.String("to", "", "the `claim` that gets the data, as NAMESPACE/NAME (default: the one that had it)")
	return withVolumes(flags, []string{"VOLUME"}, func(ctx context.Context, c *volumeCommand, args []string) error {
		missing := c.askMissing(ctx)
		entry, err := c.store.Find(args[0], []localstore.State{localstore.Incoming}, []localstore.State{localstore.InTrash, localstore.Orphaned})
		if err != nil {
			return err
		}
		claim := entry.ClaimName()
		if *to != "" || claim.Name == "" {
			claim, err = localstore.ParseClaim(*to)
			if err != nil {
				return cli.Misuse(fmt.Errorf("--to: %w", err))
			}
		}
		restored, err := c.store.Restore(entry, claim)
		if err != nil {
			return err
		}
		return c.announce(restored, missing)
	})
}

// announce keeps the standard output for the claim, so that it can go to kubectl.
func (c *volumeCommand) announce(entry localstore.Entry, missing missingVolumes) error {
	if entry.State != localstore.Incoming {
		_, _ = fmt.Fprintf(os.Stderr, "Claim %s has the data. What it held before is in the trash.\n", entry.ClaimName())
		return nil
	}
	if missing.has(entry.ClaimName()) {
		_, _ = fmt.Fprintf(os.Stderr, "Claim %s has lost its folder on this node, and its pod gets the data at its next start.\n", entry.ClaimName())
		return nil
	}
	node, _, err := settings.NodeName(c.nodeName, c.root, "")
	if err != nil {
		return err
	}
	manifest, err := yaml.Marshal(persistent.ClaimFor(entry, node))
	if err != nil {
		return fmt.Errorf("encoding the claim: %w", err)
	}
	_, _ = fmt.Fprintf(os.Stderr, "The data waits on node %s for claim %s. A claim of that name in the node's manifests takes it. In a cluster, create it from this manifest; "+
		"kubectl replace --force -f FILE deletes one on another node first.\n", node, entry.ClaimName())
	if !missing.known {
		_, _ = fmt.Fprintln(os.Stderr, "The agent or its API server does not answer. If the claim is bound to this node already, do not replace it: its pod gets the data.")
	}
	if _, err := os.Stdout.Write(manifest); err != nil {
		return fmt.Errorf("printing the claim: %w", err)
	}
	return nil
}
