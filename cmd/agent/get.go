package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"sigs.k8s.io/yaml"

	"berth/internal/agent/control"
	"berth/internal/backoff"
	"berth/internal/cli"
)

const getHelp = `KIND is as for kubectl, such as deploy, svc, pvc or pods,jobs. KIND/NAME works too.
The pods are all of the node's. The other objects are those of its manifests, and what their controllers have made.`

// getter is one run of get.
type getter struct {
	*client
	format string
	// widths has the columns of each kind's table so far, which a watch keeps.
	widths map[string][]int
}

func getObjects(flags *pflag.FlagSet) cli.Action {
	g := &getter{client: newClient(flags), widths: map[string][]int{}}
	formats := []string{"table", "wide", "name", "json", "yaml"}
	flags.StringVarP(&g.format, "output", "o", "table", strings.Join(formats, ", "))
	cli.MarkChoices(flags, "output", formats...)
	flags.StringVarP(&g.request.Target.Namespace, "namespace", "n", "", "the namespace (default: all)")
	flags.BoolP("all-namespaces", "A", true, "as without --namespace")
	watch := flags.BoolP("watch", "w", false, "go on, and print each object again when it changes")
	return func(ctx context.Context, args []string) error {
		if len(args) == 1 {
			args = strings.SplitN(args[0], "/", 2)
		}
		if len(args) > 2 || !slices.Contains(formats, g.format) {
			return cli.Misuse(errors.New("get takes at most a kind and a name, and as --output " + strings.Join(formats, ", ")))
		}
		args = append(args, "", "")
		g.request.Target.Name = args[1]
		g.request.Get = &control.GetRequest{Kinds: cmp.Or(args[0], "all"), Wide: g.format == "wide", Objects: g.format == "json" || g.format == "yaml"}
		result, err := g.call(ctx)
		if err != nil {
			return err
		}
		if *watch {
			return g.watch(ctx, result.Tables)
		}
		defer printWarnings(result.Warnings)
		return g.printOnce(result.Tables)
	}
}

func (g *getter) printOnce(tables []control.Table) error {
	objects := []json.RawMessage{}
	for _, table := range tables {
		for _, row := range table.Rows {
			objects = append(objects, row.Object)
		}
	}
	name := g.request.Target.Name
	switch {
	case len(objects) == 0 && name != "":
		return fmt.Errorf("there is no %s %s; berth-agent get lists what there is", g.request.Get.Kinds, name)
	case g.request.Get.Objects && name != "" && len(objects) == 1:
		return g.printObject(objects[0])
	case g.request.Get.Objects:
		list, err := json.Marshal(struct {
			APIVersion string            `json:"apiVersion"`
			Kind       string            `json:"kind"`
			Items      []json.RawMessage `json:"items"`
		}{"v1", "List", objects})
		return errors.Join(err, g.printObject(list))
	case len(objects) == 0:
		_, _ = fmt.Fprintln(os.Stderr, "There are none.")
	}
	return g.printRows(tables)
}

func (g *getter) printObject(object json.RawMessage) error {
	text, err := json.MarshalIndent(object, "", "    ")
	if g.format == "yaml" {
		text, err = yaml.JSONToYAML(object)
	}
	if err == nil {
		_, err = fmt.Println(strings.TrimSuffix(string(text), "\n"))
	}
	if err != nil {
		return fmt.Errorf("printing an object: %w", err)
	}
	return nil
}

// printRows prints a table's header before its first rows. Among several kinds, each name has its kind before it.
func (g *getter) printRows(tables []control.Table) error {
	var text strings.Builder
	for _, table := range tables {
		var lines [][]string
		if len(table.Rows) > 0 && g.widths[table.Kind] == nil && g.format != "name" {
			if len(g.widths) > 0 {
				text.WriteString("\n")
			}
			lines = append(lines, g.cells(table, "NAMESPACE", table.Headers, "WHY"))
		}
		for _, row := range table.Rows {
			cells := slices.Clone(row.Cells)
			if len(tables) > 1 || g.format == "name" {
				cells[0] = table.Kind + "/" + cells[0]
			}
			lines = append(lines, g.cells(table, row.Namespace, cells, cmp.Or(row.Why, "-")))
		}
		g.align(&text, table.Kind, lines)
	}
	if _, err := fmt.Print(text.String()); err != nil {
		return fmt.Errorf("printing the list: %w", err)
	}
	return nil
}

func (g *getter) cells(table control.Table, namespace string, own []string, why string) []string {
	switch {
	case g.format == "name":
		// A default class has a remark after its name.
		return strings.Fields(own[0])[:1]
	case table.Namespaced:
		return slices.Concat([]string{namespace}, own, []string{why})
	}
	return append(slices.Clone(own), why)
}

func (g *getter) align(to *strings.Builder, kind string, lines [][]string) {
	for _, line := range lines {
		if g.widths[kind] == nil {
			g.widths[kind] = make([]int, len(line))
		}
		for i, cell := range line {
			g.widths[kind][i] = max(g.widths[kind][i], len(cell))
		}
	}
	for _, line := range lines {
		last := len(line) - 1
		for i, cell := range line[:last] {
			fmt.Fprintf(to, "%-*s  ", g.widths[kind][i], cell)
		}
		to.WriteString(line[last] + "\n")
	}
}

// watch prints what has changed between two looks, and once more an object that has gone.
func (g *getter) watch(ctx context.Context, tables []control.Table) error {
	before := make([]map[string]control.Row, len(tables))
	for {
		for i := range tables {
			tables[i].Rows, before[i] = changedRows(tables[i].Rows, before[i])
		}
		if err := g.printChanges(tables); err != nil {
			return err
		}
		if backoff.Wait(ctx, askEvery) != nil {
			return cli.Interrupted
		}
		result, err := g.call(ctx)
		if err != nil {
			return err
		}
		tables = result.Tables
	}
}

func changedRows(rows []control.Row, before map[string]control.Row) (changed []control.Row, now map[string]control.Row) {
	now = map[string]control.Row{}
	for _, row := range rows {
		now[row.Key] = row
		// The sentence itself may hold a countdown.
		if old := before[row.Key]; old.Version != row.Version || old.Stuck != row.Stuck {
			changed = append(changed, row)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(before)) {
		if _, present := now[key]; !present {
			gone := before[key]
			gone.Why = "It is gone."
			changed = append(changed, gone)
		}
	}
	return changed, now
}

func (g *getter) printChanges(tables []control.Table) error {
	if !g.request.Get.Objects {
		return g.printRows(tables)
	}
	for _, table := range tables {
		for _, row := range table.Rows {
			if g.format == "yaml" {
				fmt.Println("---")
			}
			if err := g.printObject(row.Object); err != nil {
				return err
			}
		}
	}
	return nil
}
