package bench

import (
	"fmt"
	"testing"
	"time"

	"berth/test/framework/host"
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

func fillBare(count int) func(*host.Host, recorder) {
	return func(h *host.Host, record recorder) {
		b := newBare(h)
		addOne := func(metric string) {
			for range singlePods {
				start, stop := b.startPods(1)
				record(metric, start)
				stop()
			}
		}
		addOne(firstPod)
		all, _ := b.startPods(count)
		record(allReady, all)
		addOne(oneMorePod)
	}
}

// Growth no faster than the count is a ratio of at most 5.
func TestAFullNode(t *testing.T) {
	const few, many = 50, 250
	samples := newJournal(t)
	named := func(system string, count int) string { return fmt.Sprintf("%s-%d", system, count) }
	for _, count := range []int{few, many} {
		samples.measure(t, named(berth, count), named(berth, count), "", fillNode(count))
		samples.measure(t, named(floor, count), named(floor, count), "", fillBare(count))
	}
	if host.Inside() {
		return
	}
	all, times := samples.read(t), []row{{allReady, "s", 0}, {firstPod, "s", 0}, {oneMorePod, "s", 0}}
	fmt.Print(all.table(append(times, row{loadedSize, "MiB", 0}), named(berth, few), named(berth, many)), all.table(times, named(floor, few), named(floor, many)))
}
