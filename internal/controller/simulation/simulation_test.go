// Package simulation runs the real Deployment and ReplicaSet controllers through seeded histories of lagging caches,
// conflicts, refusals, writes that time out yet succeed, and restarts.
package simulation

import (
	"errors"
	"flag"
	"fmt"
	"testing"

	"berth/internal/api"
	"berth/internal/api/catalog"
)

var (
	histories = flag.Uint64("histories", 1000, "how many histories to run")
	firstSeed = flag.Uint64("seed", 0, "the seed of the first")
)

func rulesByKind() map[string]*catalog.Resource {
	rules := map[string]*catalog.Resource{}
	for _, kind := range api.NewCatalog().Snapshot().Resources() {
		rules[kind.Kind] = kind
	}
	return rules
}

func TestTheBoundsHoldAtEveryRevisionAndEveryRolloutFinishes(t *testing.T) {
	t.Parallel()
	rules := rulesByKind()
	totals := map[string]int{}
	wanted := *histories
	if testing.Short() {
		wanted = min(wanted, 20)
	}
	for seed := *firstSeed; seed < *firstSeed+wanted; seed++ {
		w := newWorld(seed, rules, "")
		if err := w.play(); err != nil {
			t.Fatalf("%v; replay it with -seed=%d -histories=1\n%v", err, seed, w.store.history[:min(len(w.store.history), 500)])
		}
		c := w.counts
		for what, count := range map[string]int{
			"revisions": c.revisions, "conflicts": c.conflicts, "refusals": c.refusals, "timeouts that succeeded": c.timeoutsThatSucceeded,
			"writes that landed late": c.lateLandings, "restarts": c.restarts, "waits for the cache": c.waitsForTheCache,
			"checked creates": c.checkedCreates, "checked deletes": c.checkedDeletes,
		} {
			totals[what] += count
		}
	}
	t.Log(totals)
	for what, total := range totals {
		if total < int(wanted) && wanted >= 100 {
			t.Errorf("only %d %s in %d histories", total, what, wanted)
		}
	}
}

func TestTheBoundsBreakWithoutEachGuard(t *testing.T) {
	t.Parallel()
	rules := rulesByKind()
	for _, without := range []guard{barrier, unknownOutcome, observedGeneration} {
		breaches := 0
		const tried = 200
		for seed := uint64(0); seed < tried && breaches < 3; seed++ {
			if err := newWorld(seed, rules, without).play(); errors.Is(err, errSurge) || errors.Is(err, errUnavailable) || errors.Is(err, errOverlap) {
				breaches++
				t.Logf("without %s, seed %d: %v", without, seed, err)
			}
		}
		if breaches == 0 {
			t.Errorf("%d histories keep the bounds without %s, so they do not test it", tried, without)
		}
	}
}

func TestASeedReplaysTheSameHistory(t *testing.T) {
	t.Parallel()
	outcome := func(seed uint64) string {
		w := newWorld(seed, rulesByKind(), "")
		return fmt.Sprint(w.play(), w.counts, w.now)
	}
	for seed := range uint64(10) {
		if first, second := outcome(seed), outcome(seed); first != second {
			t.Errorf("seed %d gave %s, and then %s", seed, first, second)
		}
	}
}
