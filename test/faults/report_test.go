package faults

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"berth/test/faults/history"
	"berth/test/framework/host"
)

func clock(t time.Time) string { return t.UTC().Format("15:04:05.000") }

// report prints the counts. After a failure it also prints each breach's timeline, and keeps the history and the logs.
func (c *cluster) report(run string) {
	h, t := c.record.snapshot(), c.h.T
	faults := map[string]int{}
	for _, f := range h.Faults {
		faults[f.Kind]++
	}
	t.Logf("%s: %s under faults, %d faults, %d terms of a leader, %d breaches\nfaults:\n%straffic:\n%s",
		run, c.underFaults.Round(time.Second), len(h.Faults), c.record.termCount(), len(c.breaches), table(faults), table(history.Traffic(h)))
	if len(c.excused) > 0 {
		t.Logf("left by the runtimes:\n%s", strings.Join(slices.Sorted(slices.Values(c.excused)), "\n"))
	}
	if !t.Failed() {
		return
	}
	told := map[string]bool{}
	for _, b := range c.breaches {
		if timeline := history.Timeline(h, b.Subject); !told[timeline] && len(told) < 3 {
			told[timeline] = true
			t.Logf("the timeline of %s:\n%s", b.Subject, timeline)
		}
	}
	folder := host.Program("faults-" + run)
	c.h.Must(os.RemoveAll(folder))
	c.h.Write(filepath.Join(folder, "history.json"), host.JSON(c.h, h))
	c.h.Write(filepath.Join(folder, "timeline.txt"), history.Timeline(h, ""))
	// Each program's lives go into one file, oldest first.
	c.h.Shell(`cd "$1"; for log in $(ls -tr */*.log); do cat "$log" >>"$2/$(echo "${log%-*}" | tr / -).log"; done`, c.h.Dir, folder)
	for _, node := range c.nodes {
		stacks, _ := node.Get(host.StatusURL + "/debug/pprof/goroutine?debug=1")
		c.h.Write(filepath.Join(folder, node.Name+"-goroutines.txt"), stacks)
	}
	for _, s := range c.servers {
		ctx, cancel := request(t.Context())
		stacks, _ := s.stacks(ctx)
		cancel()
		c.h.Write(filepath.Join(folder, s.Name+"-goroutines.txt"), string(stacks))
		c.h.Write(filepath.Join(folder, s.Name+"-sockets.txt"), s.Run("ss", "-tnpi"))
	}
	c.h.Shell(`ps -eo pid,ppid,lstart,stat,args >"$1/processes.txt"; chmod -R a+rwX "$1"`, folder)
	t.Logf("the history and the programs' logs are in %s", folder)
}

func table(counts map[string]int) string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintf(&text, "%7d  %s\n", counts[name], name)
	}
	return text.String()
}
