package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"berth/test/framework/host"
)

// The systems take turns, so that a machine whose speed drifts treats them alike.
func TestOneNode(t *testing.T) {
	samples := newJournal(t)
	for round := range rounds(t) {
		turn := func(system, runtime string, work func(*host.Host, recorder)) {
			samples.measure(t, fmt.Sprintf("%s-%d", system, round+1), system, runtime, work)
		}
		turn(berth, "", func(h *host.Host, record recorder) { startBerth(h).measureLatencies(record) })
		turn(peer, "", func(h *host.Host, record recorder) { startKubernetes(h).measureLatencies(record) })
		turn(floor, "", measureFloor)
		turn(berthDocker, host.Docker, func(h *host.Host, record recorder) { startBerth(h).measureLatencies(record) })
	}
	// Idle systems do not hold each other up.
	t.Run("idle", func(t *testing.T) {
		samples.measureBeside(t, berth, "", func(h *host.Host, record recorder) { startBerth(h).measureCost(record) })
		samples.measureBeside(t, peer, "", func(h *host.Host, record recorder) { startKubernetes(h).measureCost(record) })
	})
	if host.Inside() {
		return
	}
	latencies := []row{
		{coldStart, "s", 6}, {createPod, "s", 6}, {deletePod, "s", 8}, {rollFive, "s", 6}, {replacePort, "s", 5}, {thirtyPods, "s", 2.5},
	}
	costs := []row{
		{agentMemory, "MiB", 1.8}, {helperMemory, "MiB", 0}, {agentCPU, "%", 10}, {planeMemory, "MiB", 4.5}, {memoryPerPod, "MiB", 1}, {nodeMemory, "MiB", 0},
		{runtimeCPU, "%", 0}, {planeCPU, "%", 0}, {agentWrites, "KiB/min", 0}, {planeWrites, "KiB/min", 0},
	}
	all := samples.read(t)
	fmt.Print(all.table(latencies, berth, peer, floor, berthDocker), all.table(costs, berth, peer))
	if err := os.WriteFile(filepath.Join(os.Getenv(resultsEnv), "performance.svg"), []byte(all.chart(latencies)), 0o644); err != nil {
		t.Fatal(err)
	}
}
