// Package simulation runs the real controllers of Deployments, StatefulSets, CronJobs, disruption budgets and volumes through seeded
// histories of lagging caches, conflicts, refusals, writes that time out yet succeed, restarts, and jumps of the clock.
package simulation

import (
	"errors"
	"flag"
	"fmt"
	"slices"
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
	playHistories(t, beginRollouts, *histories)
}

func TestAStatefulSetKeepsItsOrderAndItsClaimsAndGetsPastABrokenRevision(t *testing.T) {
	playHistories(t, beginStatefulRollouts, (*histories+3)/4)
}

func TestNoRunOfACronJobIsDoubledOrLost(t *testing.T) {
	playHistories(t, beginRuns, (*histories+3)/4)
}

func TestEvictionsKeepWithinABudgetAndEveryDrainEnds(t *testing.T) {
	playHistories(t, beginDrains, (*histories+3)/4)
}

func TestEachClaimGetsOneVolumeAndKeepsItToItsEnd(t *testing.T) {
	playHistories(t, beginBindings, (*histories+3)/4)
}

func playHistories(t *testing.T, begin func(*world) scenario, wanted uint64) {
	t.Parallel()
	rules := rulesByKind()
	totals := map[string]int{}
	if testing.Short() {
		wanted = min(wanted, 20)
	}
	for seed := *firstSeed; seed < *firstSeed+wanted; seed++ {
		w := newWorld(seed, rules, begin, "")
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

func TestThePromisesBreakWithoutEachGuard(t *testing.T) {
	t.Parallel()
	rules := rulesByKind()
	bounds := []error{errSurge, errUnavailable, errOverlap}
	for _, c := range []struct {
		begin   func(*world) scenario
		without guard
		breaks  []error
	}{
		{beginRollouts, barrier, bounds},
		{beginRollouts, unknownOutcome, bounds},
		{beginRollouts, observedGeneration, bounds},
		{beginStatefulRollouts, readiness, []error{errUnavailable}},
		{beginStatefulRollouts, readiness, []error{errOrder}},
		{beginStatefulRollouts, retention, []error{errDataLost}},
		{beginRuns, awaitedJob, []error{errDoubled}},
		{beginRuns, runRecord, []error{errLost}},
		{beginDrains, disruptedPods, []error{errBudget}},
		{beginBindings, confirmation, []error{errReleased}},
	} {
		const tried = 400
		broken := false
		for seed := uint64(0); seed < tried && !broken; seed++ {
			err := newWorld(seed, rules, c.begin, c.without).play()
			broken = slices.ContainsFunc(c.breaks, func(promise error) bool { return errors.Is(err, promise) })
			if broken {
				t.Logf("without %s, seed %d: %v", c.without, seed, err)
			}
		}
		if !broken {
			t.Errorf("none of %d histories without %s ends in %q, so they do not test it", tried, c.without, c.breaks)
		}
	}
}

func TestASeedReplaysTheSameHistory(t *testing.T) {
	t.Parallel()
	for _, begin := range []func(*world) scenario{beginRollouts, beginStatefulRollouts, beginRuns, beginDrains, beginBindings} {
		outcome := func(seed uint64) string {
			w := newWorld(seed, rulesByKind(), begin, "")
			return fmt.Sprint(w.play(), w.counts, w.now)
		}
		for seed := range uint64(6) {
			if first, second := outcome(seed), outcome(seed); first != second {
				t.Errorf("seed %d gave %s, and then %s", seed, first, second)
			}
		}
	}
}
