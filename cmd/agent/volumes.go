package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/duration"

	"berth/internal/agent/app"
	"berth/internal/agent/control"
	"berth/internal/agent/settings"
	"berth/internal/agent/volume"
	"berth/internal/agent/volume/localstore"
	"berth/internal/agent/volume/persistent"
	"berth/internal/api/localpath"
	"berth/internal/cli"
)

const volumesHelp = `A VOLUME is a claim's NAMESPACE/NAME, or a name from the list. These commands work on this node's
disk, with or without the agent, and refuse a volume that a pod has.`

// volumeCommand is what the volumes commands have in common.
type volumeCommand struct {
	settings.Volumes
	store localstore.Store
	// root and nodeName tell which node a claim must select.
	root, nodeName string
}

// askTimeout keeps a silent API server from holding up a command that works without it.
const askTimeout = 3 * time.Second

// askMissing has the agent name the bound volumes whose folders are lost. Without the agent or its API server, nobody knows.
func (c *volumeCommand) askMissing(ctx context.Context) missingVolumes {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	result, err := control.Call(ctx, c.root, control.Request{MissingVolumes: true}, control.Streams{})
	return missingVolumes{reports: result.MissingVolumes, known: err == nil}
}

type missingVolumes struct {
	reports []persistent.Report
	known   bool
}

func (m missingVolumes) has(claim types.NamespacedName) bool {
	return slices.ContainsFunc(m.reports, func(r persistent.Report) bool { return r.Namespace == claim.Namespace && r.Claim == claim.Name })
}

// withVolumes makes the action of a command that takes exactly the named arguments.
func withVolumes(flags *pflag.FlagSet, names []string, act func(context.Context, *volumeCommand, []string) error) cli.Action {
	c := &volumeCommand{}
	c.AddFlags(flags)
	settings.RootFlag(flags, &c.root, "the agent's root folder")
	flags.StringVar(&c.nodeName, "hostname-override", "", "the node's name (default: the agent's)")
	return func(ctx context.Context, args []string) error {
		if len(args) != len(names) {
			return cli.Misuse(errors.New("this command takes " + cmp.Or(strings.Join(names, " and "), "no arguments; the others are export, import, restore and delete")))
		}
		if err := c.Complete(); err != nil {
			return cli.Misuse(err)
		}
		if os.Geteuid() != 0 {
			return errors.New("only root may read the volumes; run this with sudo")
		}
		c.store = app.VolumeStore(c.Volumes)
		err := act(ctx, c, args)
		if ctx.Err() != nil {
			return cli.Interrupted
		}
		return err
	}
}

func listVolumes(flags *pflag.FlagSet) cli.Action {
	format := flags.StringP("output", "o", "table", "table or json")
	cli.MarkChoices(flags, "output", "table", "json")
	return withVolumes(flags, nil, func(ctx context.Context, c *volumeCommand, _ []string) error {
		if *format != "table" && *format != "json" {
			return cli.Misuse(fmt.Errorf("--output is %q; use table or json", *format))
		}
		missing := c.askMissing(ctx)
		reports, err := persistent.Reports(c.store, c.TrashTTL)
		if err != nil {
			return err
		}
		var meter persistent.Meter
		for i := range reports {
			reports[i].Usage = meter.Measure(ctx, reports[i])
		}
		for _, lost := range missing.reports {
			// One that a pod has is there already.
			if !slices.ContainsFunc(reports, func(r persistent.Report) bool { return r.Name == lost.Name }) {
				reports = append(reports, lost)
			}
		}
		slices.SortStableFunc(reports, func(a, b persistent.Report) int {
			return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Claim, b.Claim))
		})
		if *format == "json" {
			err = json.NewEncoder(os.Stdout).Encode(reports)
		} else {
			err = printVolumes(reports)
		}
		if err != nil {
			return fmt.Errorf("printing the volumes: %w", err)
		}
		return nil
	})
}

func printVolumes(reports []persistent.Report) error {
	lines := []string{"CLAIM\tSTATE\tUSED\tSIZE\tPODS\tNAME\tNOTE"}
	for _, r := range reports {
		claim, used, size := "-", "-", "-"
		if r.Claim != "" {
			claim = r.Namespace + "/" + r.Claim
		}
		if r.Measured() {
			used = persistent.FormatBytes(r.UsedBytes)
		}
		// An archive that Berth did not write names no size.
		if r.Measured() && (r.SizeBytes > 0 || r.Kind != volume.KindLocalPath) {
			size = persistent.FormatBytes(r.CapacityBytes)
		}
		lines = append(lines, strings.Join([]string{claim, string(r.State), used, size, cmp.Or(strings.Join(r.Pods, ","), "-"), r.Name, noteOn(r)}, "\t"))
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	_, err := fmt.Fprintln(table, strings.Join(lines, "\n"))
	return errors.Join(err, table.Flush())
}

func noteOn(r persistent.Report) string {
	switch {
	case r.Problem != "":
		return r.Problem
	case r.NearlyFull:
		return "nearly full"
	case r.State == localstore.InTrash && time.Now().Before(r.PurgeAt):
		return "goes for good in " + duration.HumanDuration(time.Until(r.PurgeAt))
	case r.State == localstore.InTrash && localpath.IsLocal(r.Name):
		return "goes for good when the agent next runs"
	case r.State == localstore.InTrash:
		return "goes for good when the agent next reaches the API server"
	case r.State == localstore.Orphaned && localpath.IsLocal(r.Name):
		return "kept for a claim of that name"
	case r.State == localstore.Orphaned:
		return "no PersistentVolume has it"
	case r.State == localstore.Incoming:
		return "waits for its claim"
	case r.Enforced:
		return "size enforced"
	}
	return "-"
}

func deleteVolume(flags *pflag.FlagSet) cli.Action {
	force := flags.Bool("force", false, "also delete a volume that its PersistentVolume had when the agent last heard")
	return withVolumes(flags, []string{"VOLUME"}, func(_ context.Context, c *volumeCommand, args []string) error {
		entry, err := c.store.Find(args[0], []localstore.State{
			localstore.Pending, localstore.Bound, localstore.Released, localstore.Orphaned, localstore.Incoming, localstore.InTrash,
		})
		switch {
		case err != nil:
			return err
		case entry.State == localstore.InTrash:
			if err := c.store.Discard(entry); err != nil {
				return err
			}
			fmt.Printf("removing %s for good\n", entry.Name)
			return c.store.Sweep()
		case entry.InPlace() && entry.State != localstore.Orphaned && !*force && localpath.IsLocal(entry.Name):
			return fmt.Errorf("volume %s is %s; first take claim %s, or its StatefulSet, out of the manifests, or if the agent no longer runs, add --force", entry.Name, entry.State, entry.ClaimName())
		case entry.InPlace() && entry.State != localstore.Orphaned && !*force:
			return fmt.Errorf("volume %s is %s; delete its claim and PersistentVolume with kubectl, or if the node has left that cluster, add --force", entry.Name, entry.State)
		}
		if err := c.store.Trash(entry, localstore.Removed); err != nil {
			return err
		}
		fmt.Printf("moved %s to the trash; delete it there to free its space now\n", entry.Name)
		return nil
	})
}
