// Package faults runs traffic on three nodes while it breaks things, and checks the record against docs/guarantees.md.
package faults

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"

	"berth/test/faults/history"
	"berth/test/framework/host"
)

func TestMain(m *testing.M) { os.Exit(host.Main(m)) }

// longestSpell bounds the time under faults between two checks, so that a leak is seen before a kill wipes it out.
const longestSpell = 2 * time.Minute

func TestThePromisesHoldUnderFaults(t *testing.T) {
	seed, length, servers := settings(t)
	soak := length > 0
	faults := &dealer{random: rand.New(rand.NewPCG(seed, 0)), faults: catalog(servers, soak), pace: 500 * time.Millisecond}
	if soak {
		faults.pace = time.Second
	}
	host.OnFor(t, "", 2*length+6*time.Minute, func(h *host.Host) {
		c := newCluster(h, servers, soak)
		defer c.report(fmt.Sprint("seed-", seed))
		defer c.followAPI()()
		c.pods = newPodTraffic(c, seed)
		empty := c.podsThings()
		c.pods.startResidents()
		c.settle(c.pods.converged)
		c.carried = newCarriedTraffic(c)
		baseline := c.steadyCensus()

		for c.underFaults < length || !faults.dealtAll {
			c.spell(seed, faults, min(length-c.underFaults, longestSpell))
			c.settle(c.pods.converged)
			c.settle(c.carried.checkOutput)
			c.pods.removeVisitors()
			c.settle(c.pods.converged)
			c.awaitNoLeftovers(baseline, c.census)
			c.settle(func() []history.Breach { return history.CheckWatches(c.record.snapshot()) })
			c.require(history.Check(c.record.snapshot()))
		}

		c.pods.removeResidents()
		c.settle(c.pods.converged)
		// The baseline holds what the residents use.
		c.awaitNoLeftovers(empty, c.podsThings)
		c.settle(func() []history.Breach { return history.CheckWatches(c.record.snapshot()) })
		record := c.record.snapshot()
		c.require(append(history.Check(record), history.CheckTraffic(history.Traffic(record), c.underFaults)...))
	})
}

func (c *cluster) awaitNoLeftovers(before history.Census, count func() history.Census) {
	c.h.T.Helper()
	c.settle(func() []history.Breach {
		c.pods.removeLatecomers()
		return history.CheckLeftovers(before, count())
	})
}

// spell runs traffic and faults for a time, and at least until each fault has come up.
func (c *cluster) spell(seed uint64, faults *dealer, length time.Duration) {
	c.pods.deploy()
	began := time.Now()
	defer c.pods.start()()
	defer c.carried.start()()
	defer c.startWriters(seed)()
	defer func() { c.underFaults += time.Since(began) }()
	for time.Since(began) < length || !faults.dealtAll {
		c.play(faults.deal())
	}
}

// settings come from make soak, and the length is 0 without it. A seed that it does not give is drawn once, outside the host.
func settings(t *testing.T) (seed uint64, length time.Duration, servers int) {
	text, servers := cmp.Or(os.Getenv("BERTH_SEED"), "1"), 1
	var err error
	if soak := os.Getenv("BERTH_SOAK"); soak != "" {
		length, err = time.ParseDuration(soak)
		if err != nil || length <= 0 {
			t.Fatalf("SOAK is %q; give a time such as 30m", soak)
		}
		count := cmp.Or(os.Getenv("BERTH_SERVERS"), "3")
		servers, err = strconv.Atoi(count)
		if err != nil || servers != 1 && servers != 3 {
			t.Fatalf("SERVERS is %q; give 1 or 3", count)
		}
		text = cmp.Or(os.Getenv("BERTH_SEED"), strconv.Itoa(rand.IntN(1e6)))
	}
	seed, err = strconv.ParseUint(text, 10, 64)
	if err != nil {
		t.Fatalf("SEED is %q; give a whole number", text)
	}
	if err := os.Setenv("BERTH_SEED", text); err != nil {
		t.Fatal(err)
	}
	t.Log("seed", seed)
	return seed, length, servers
}
