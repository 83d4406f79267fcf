package bench

import (
	"fmt"
	"testing"
	"time"

	"berth/test/host"
)

const (
	allReady   = "From nothing, to Ready"
	loadedSize = "Agent's resident memory"
	firstPod   = "One pod, on the empty node"
	oneMorePod = "One more pod"
)

func fillNode(count int) func(*host.Host, recorder) {
	return func(h *host.Host, record recorder) {
		c := startBerth(h, "--max-pods=253")
		pods, pace := c.warmUp()
		addOne := func(metric string, present int) {
			for i := range singlePods {
				name := fmt.Sprintf("pod-%d-%d", present, i)
				pace.pause()
				record(metric, pods.timeTo(present+1, "", c.createPod(name)))
				pace.pause()
				pods.timeTo(present, "", c.deletePod(name))
			}
		}
		addOne(firstPod, 0)
		record(allReady, pods.timeTo(count, "0", c.deploy(int32(count), nil)))
		time.Sleep(settling)
		record(loadedSize, processesOf(h, c.agent).residentMiB())
		addOne(oneMorePod, count)
	}
}

// Growth no faster than the count is a ratio of at most 5.
func TestAFullNode(t *testing.T) {
	const few, many = "50-pods", "250-pods"
	samples := newJournal(t)
	samples.measure(t, few, few, "", fillNode(50))
	samples.measure(t, many, many, "", fillNode(250))
	if !host.Inside() {
		fmt.Print(samples.read(t).table([]row{{allReady, "s", 0}, {loadedSize, "MiB", 0}, {firstPod, "s", 0}, {oneMorePod, "s", 0}}, few, many))
	}
}
