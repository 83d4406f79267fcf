package bench

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"berth/test/framework/host"
)

const (
	planeGoroutines = "Control plane's goroutines"
	planeStacks     = "Their stacks"
	planeHeap       = "Control plane's live heap"
)

// TestIdleDialBacks has what it costs the control plane that each node holds a request for its orders.
func TestIdleDialBacks(t *testing.T) {
	const nodes, with, without = 500, "With", "Without"
	const window = 30 * time.Second
	samples := newJournal(t)
	for round := range rounds(t) {
		for _, system := range []string{with, without} {
			samples.measure(t, fmt.Sprint(system, "-", round), system, "", func(h *host.Host, record recorder) {
				f := startFleet(h, berth, nodes, fmt.Sprint("--dial-back=", system == with))
				time.Sleep(settling)
				before := f.plane.cpuSeconds()
				time.Sleep(window)
				record(planeCPU, (f.plane.cpuSeconds()-before)/window.Seconds()*100)
				record(planeMemory, f.plane.residentMiB())
				record(planeGoroutines, f.planeMetric("go_goroutines"))
				record(planeStacks, f.planeMetric("go_memstats_stack_inuse_bytes")/(1<<20))
				record(planeHeap, f.planeMetric("go_gc_heap_live_bytes")/(1<<20))
			})
		}
	}
	if host.Inside() {
		return
	}
	all := samples.read(t)
	fmt.Print(all.table([]row{{planeMemory, "MiB", 0}, {planeHeap, "MiB", 0}, {planeStacks, "MiB", 0}, {planeGoroutines, "", 0}, {planeCPU, "%", 0}}, with, without))
	if more := all.of(with, planeGoroutines).median() - all.of(without, planeGoroutines).median(); more < nodes/2 {
		t.Errorf("with dial-backs there are only %.0f more goroutines, so the nodes hold no requests", more)
	}
}

func (f *fleet) planeMetric(name string) float64 {
	metrics, err := f.client.CoreV1().RESTClient().Get().AbsPath("/metrics").SetHeader("Accept", "text/plain").DoRaw(f.T.Context())
	f.Must(err)
	_, rest, _ := strings.Cut(string(metrics), "\n"+name+" ")
	text, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		f.T.Fatalf("reading the control plane's metric %s: %v", name, err)
	}
	return value
}
