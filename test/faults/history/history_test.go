package history

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"
)

func at(seconds float64) time.Time {
	return time.Unix(1e9, 0).Add(time.Duration(seconds * float64(time.Second)))
}

const grace = 4 * time.Second

// The places of things in sound's lists.
const (
	mainRun          = 1
	deleted, removed = 1, 2
)

// sound is a history that keeps every promise. Its pod ignores the stop signal, and its app has one rollout step.
func sound() History {
	pod := func(key string, revision int64, seen float64, state Pod) Change {
		state.Node = "a"
		return Change{Resource: Pods, Version: Version{Key: key, Revision: revision}, Seen: at(seen), Pod: state}
	}
	value := func(revision int64, text string) Change {
		return Change{Resource: ConfigMaps, Version: Version{Key: "key", Revision: revision}, Value: text}
	}
	leaving := Pod{Deleted: at(10), Grace: grace}
	h := History{
		End: at(100),
		Processes: []Process{
			{Pod: "pod", Container: "first", Role: Init, Started: at(1), Finished: at(1.1), Gone: at(1.1)},
			{Pod: "pod", Container: "main", Role: Main, Started: at(2), Signalled: at(11), Gone: at(14.6)},
			{Pod: "pod", Container: "main", Role: Hook, Started: at(10.6), Finished: at(10.9), Gone: at(10.9)},
		},
		Orders: []Order{{Kind: Delete, Pod: "pod", Call: at(10.4), Return: at(10.5)}},
		Store: []Change{
			pod("pod", 1, 0, Pod{}), pod("pod", 2, 10.5, leaving), pod("pod", 3, 15, leaving),
			value(4, "x"), value(5, "y"), value(6, "z"),
			pod("old", 7, 20, Pod{App: "web", Ready: true}), pod("new", 8, 21, Pod{App: "web"}), pod("new", 9, 22, Pod{App: "web", Ready: true}),
			pod("old", 10, 23, Pod{App: "web", Ready: true, Deleted: at(23)}),
		},
		Operations: []Operation{
			{Key: "key", Write: true, Value: "x", Revision: 4, Call: at(1), Return: at(2), Acknowledged: true},
			{Key: "key", Write: true, Value: "y", Replaces: "x", Basis: 4, Revision: 5, Call: at(3), Return: at(5), Acknowledged: true},
			{Key: "key", Value: "x", Revision: 4, Call: at(4), Return: at(6), Acknowledged: true},
			{Key: "key", Write: true, Value: "z", Replaces: "y", Basis: 5, Call: at(7), Return: at(8)},
			{Key: "key", Write: true, Value: "never", Replaces: "y", Basis: 5, Call: at(7), Return: at(8)},
		},
		Watches:  []Watch{{Resource: ConfigMaps, From: 3, Events: []Version{{Key: "key", Revision: 4}, {Key: "key", Revision: 5}, {Key: "key", Revision: 6}}}},
		Rollouts: []Rollout{{App: "web", Replicas: 1, MaxSurge: 1}},
	}
	h.Store[removed].Removed = true
	return h
}

type plant func(*History)

func fault(node string, effects Effect, from, to float64) plant {
	return func(h *History) {
		h.Faults = append(h.Faults, Fault{Node: node, Effects: effects, From: at(from), To: at(to)})
	}
}

func process(p Process) plant {
	return func(h *History) {
		p.Pod = "pod"
		h.Processes = append(h.Processes, p)
		slices.SortFunc(h.Processes, func(a, b Process) int { return a.Started.Compare(b.Started) })
	}
}

func dies(seconds float64) plant {
	return func(h *History) { h.Processes[mainRun].Gone, h.Store[removed].Seen = at(seconds), at(seconds+1) }
}

func TestEachPlantedBreachIsCaughtAndEachExemptionIsNarrow(t *testing.T) {
	earlierRun := process(Process{Container: "main", Role: Main, Started: at(1.2), Gone: at(1.8)})
	secondHook := process(Process{Container: "main", Role: Hook, Started: at(13), Finished: at(13.3), Gone: at(13.3)})
	leavesEarly := func(h *History) { h.Store[removed].Seen = at(12) }
	marked := func(h *History) { h.Store[deleted].Pod.Evicted, h.Store[deleted].Pod.Lost = true, true }
	forced := func(h *History) {
		h.Orders[0].Kind, h.Store[deleted].Pod.Grace, h.Store[deleted].Pod.FullGrace = Force, 0, grace
	}
	notReady := func(h *History) { h.Store[8].Pod.Ready = false }
	failsAt := func(seconds float64) plant {
		return func(h *History) {
			failure := h.Store[8]
			failure.Pod.Ready, h.Store[9].Seen = false, at(50)
			failure.Seen = at(seconds)
			h.Store = slices.Insert(h.Store, 9, failure)
		}
	}
	static := func(h *History) {
		h.Store, h.Orders[0] = h.Store[removed+1:], Order{Kind: Unlink, Pod: "pod", Node: "a", Grace: grace, Call: at(10.4), Return: at(10.5)}
	}
	for name, c := range map[string]struct {
		want   error
		plants []plant
	}{
		"nothing":                          {},
		"a static pod":                     {nil, []plant{static}},
		"a restart":                        {ErrHealthyContainerStopped, []plant{earlierRun}},
		"a restart with the agent":         {ErrHealthyContainerStopped, []plant{earlierRun, fault("a", Stalls|RestartsAgent|SpoilsState, 1, 2)}},
		"a restart after a removal":        {nil, []plant{earlierRun, fault("a", Destroys, 1.7, 1.9)}},
		"a restart after a crash":          {nil, []plant{process(Process{Container: "main", Role: Main, Started: at(1.2), Finished: at(1.8), Gone: at(1.8)})}},
		"a signal before the deletion":     {ErrHealthyContainerStopped, []plant{func(h *History) { h.Processes[mainRun].Signalled = at(10.2) }}},
		"a deletion that nobody asked for": {ErrHealthyContainerStopped, []plant{func(h *History) { h.Orders = nil }}},
		"an eviction from a sound node":    {ErrHealthyContainerStopped, []plant{marked, func(h *History) { h.Orders = nil }}},
		"two runs at once":                 {ErrStartedTwice, []plant{process(Process{Container: "main", Role: Main, Started: at(3), Finished: at(5), Gone: at(5)})}},
		"a run after the stop":             {ErrStartedTwice, []plant{process(Process{Container: "main", Role: Main, Started: at(14.7), Finished: at(15), Gone: at(15)})}},
		"an init container again":          {ErrStartedTwice, []plant{process(Process{Container: "first", Role: Init, Started: at(5), Finished: at(6), Gone: at(6)})}},

		"a start that the runtime lost":             {nil, []plant{earlierRun, fault("a", KillsRuntime, 1.3, 1.5)}},
		"a start before the runtime's death":        {ErrHealthyContainerStopped, []plant{earlierRun, fault("a", KillsRuntime, 3, 4)}},
		"a late kill as Docker lost the hook":       {nil, []plant{dies(42), fault("a", Stalls|KillsRuntime|KillsDocker, 10.7, 12)}},
		"a late kill as Docker died after the hook": {ErrOutlivedDeadline, []plant{dies(42), fault("a", Stalls|KillsRuntime|KillsDocker, 12, 13)}},

		"an early kill":                       {ErrKilledEarly, []plant{dies(14.3)}},
		"an early kill of a static pod":       {ErrKilledEarly, []plant{dies(14.3), static}},
		"an early kill under any fault":       {ErrKilledEarly, []plant{dies(14.3), fault("a", Deafens|Stalls|RestartsAgent|SpoilsState, 11, 13)}},
		"a kill right after a late signal":    {ErrKilledEarly, []plant{func(h *History) { h.Processes[mainRun].Signalled = at(14) }}},
		"a forced kill":                       {nil, []plant{dies(13), forced}},
		"a late forced kill":                  {ErrOutlivedDeadline, []plant{dies(15), forced}},
		"a full period as force went unheard": {nil, []plant{dies(15), forced, fault("a", Deafens, 9, 10.5)}},
		"a late kill as force went unheard":   {ErrOutlivedDeadline, []plant{dies(19), forced, fault("a", Deafens, 9, 10.5)}},
		"a late kill":                         {ErrOutlivedDeadline, []plant{dies(19)}},
		"no kill":                             {ErrOutlivedDeadline, []plant{func(h *History) { h.Processes[mainRun].Gone = time.Time{} }, static}},
		"a late kill with the agent down":     {nil, []plant{dies(22), fault("a", Stalls, 12, 20)}},
		"a late kill with another down":       {ErrOutlivedDeadline, []plant{dies(22), fault("b", Stalls, 12, 20)}},
		"a late kill with only the API down":  {ErrOutlivedDeadline, []plant{dies(22), fault("", Deafens, 12, 20)}},
		"a kill long after the agent's back":  {ErrOutlivedDeadline, []plant{dies(30), fault("a", Stalls|RestartsAgent, 12, 20)}},
		"a new period without the state":      {nil, []plant{dies(30), fault("a", Stalls|RestartsAgent|SpoilsState, 12, 20)}},
		"a second hook":                       {ErrHookRepeated, []plant{secondHook, fault("a", Stalls|RestartsAgent, 11, 12)}},
		"a hook that the runtime lost":        {nil, []plant{secondHook, fault("a", KillsRuntime, 10.7, 12)}},
		"a second hook on a full disk":        {ErrHookRepeated, []plant{secondHook, fault("a", SpoilsState, 10, 12)}},
		"a second hook without the state":     {nil, []plant{secondHook, fault("a", RestartsAgent|SpoilsState, 11, 12)}},

		"an early departure":                      {ErrPodLeftEarly, []plant{leavesEarly}},
		"a forced departure":                      {nil, []plant{dies(13), leavesEarly, forced}},
		"a departure from a lost node":            {nil, []plant{leavesEarly, marked, fault("a", Deafens, 3, 10.5)}},
		"a departure from a node said to be lost": {ErrPodLeftEarly, []plant{leavesEarly, marked}},

		"a write that the store lacks": {ErrWriteLost, []plant{func(h *History) { h.Operations[1].Revision = 40 }}},
		"a revision used twice":        {ErrWriteLost, []plant{func(h *History) { h.Store[4].Value = "other" }}},
		"a write over an unseen one": {ErrWriteLost, []plant{func(h *History) {
			h.Operations[3].Acknowledged, h.Operations[3].Revision, h.Operations[3].Basis = true, 6, 4
		}}},
		"a read of an old revision": {ErrWriteLost, []plant{func(h *History) {
			h.Store[3].Value, h.Operations[0].Value, h.Operations[1].Replaces = "y", "y", "y"
			h.Operations[2].Value, h.Operations[2].Call = "y", at(5.5)
		}}},
		"a refusal for no reason": {ErrNotLinearizable, []plant{func(h *History) {
			h.Operations[4].Refused, h.Operations[4].Call, h.Operations[4].Return = true, at(6), at(6.5)
		}}},
		"a missed change":                {ErrWatchBroken, []plant{func(h *History) { h.Watches[0].Events = slices.Delete(h.Watches[0].Events, 1, 2) }}},
		"changes out of order":           {ErrWatchBroken, []plant{func(h *History) { slices.Reverse(h.Watches[0].Events) }}},
		"a repeated change":              {ErrWatchBroken, []plant{func(h *History) { h.Watches[0].Events = append(h.Watches[0].Events, h.Watches[0].Events[2]) }}},
		"a watch that falls silent":      {ErrWatchBroken, []plant{func(h *History) { h.Watches[0].Events = h.Watches[0].Events[:2] }}},
		"a watch that is told to relist": {nil, []plant{func(h *History) { h.Watches[0].Events, h.Watches[0].Expired = h.Watches[0].Events[:2], true }}},

		"too many pods":                        {ErrRolloutBounds, []plant{func(h *History) { h.Rollouts[0].MaxSurge = 0 }}},
		"too few pods":                         {ErrRolloutBounds, []plant{notReady}},
		"too few after the app's deletion":     {nil, []plant{notReady, func(h *History) { h.Rollouts[0].Until = at(22.5) }}},
		"too few as a pod has just failed":     {nil, []plant{failsAt(49)}},
		"too few as a pod has failed long ago": {ErrRolloutBounds, []plant{failsAt(30)}},
	} {
		h := sound()
		for _, plant := range c.plants {
			plant(&h)
		}
		expect(t, name, Check(h), c.want)
	}
}

func TestOnlyAPromptRecoveryFromALostStartIsExcused(t *testing.T) {
	// Each process belongs to a pod that is never deleted.
	killed := func(started, gone float64) []Process {
		return []Process{{Container: "main", Role: Main, Started: at(started), Gone: at(gone)}}
	}
	twice := func(role Role, first, second float64) (runs []Process) {
		for _, started := range []float64{first, second} {
			runs = append(runs, Process{Container: "main", Role: role, Started: at(started), Finished: at(started + 0.1), Gone: at(started + 0.1)})
		}
		return runs
	}
	runtimeKilled, dockerKilled := fault("a", Stalls|KillsRuntime, 10, 15), fault("a", Stalls|KillsRuntime|KillsDocker, 10, 15)
	for name, c := range map[string]struct {
		want      error
		processes []Process
		faults    []plant
	}{
		"a kill once the runtime is back":       {nil, killed(9.8, 16), []plant{runtimeKilled}},
		"a start that outlasts the daemon":      {nil, killed(10.5, 16), []plant{runtimeKilled}},
		"a kill once the agent is back too":     {nil, killed(9.8, 31), []plant{runtimeKilled, fault("a", Stalls, 16, 30)}},
		"a kill a minute later":                 {ErrHealthyContainerStopped, killed(9.8, 75), []plant{runtimeKilled}},
		"a kill after a later outage":           {ErrHealthyContainerStopped, killed(9.8, 61), []plant{runtimeKilled, fault("a", Stalls, 50, 60)}},
		"a late kill with only the API down":    {ErrHealthyContainerStopped, killed(9.8, 31), []plant{runtimeKilled, fault("", Deafens, 16, 30)}},
		"a kill before the daemon's":            {ErrHealthyContainerStopped, killed(9.5, 9.7), []plant{runtimeKilled}},
		"a kill of what the new daemon started": {ErrHealthyContainerStopped, killed(14.9, 16), []plant{runtimeKilled}},
		"an init container again at once":       {nil, twice(Init, 9.8, 17), []plant{runtimeKilled}},
		"an init container again much later":    {ErrStartedTwice, twice(Init, 9.8, 75), []plant{runtimeKilled}},
		"a hook again at once":                  {nil, twice(Hook, 9.8, 17), []plant{runtimeKilled}},
		"a hook again much later":               {ErrHookRepeated, twice(Hook, 9.8, 42), []plant{runtimeKilled}},
		"a hook again once Docker answers":      {nil, twice(Hook, 9.8, 42), []plant{dockerKilled}},
		"a hook again long after that":          {ErrHookRepeated, twice(Hook, 9.8, 75), []plant{dockerKilled}},
	} {
		h := History{End: at(100), Orders: []Order{{Kind: Write, Pod: "pod", Node: "a"}}}
		for _, p := range c.processes {
			process(p)(&h)
		}
		for _, plant := range c.faults {
			plant(&h)
		}
		expect(t, name, Check(h), c.want)
	}
}

func expect(t *testing.T, name string, found []Breach, want error) {
	t.Helper()
	if want != nil && len(found) == 0 || slices.ContainsFunc(found, func(b Breach) bool { return !errors.Is(b.Promise, want) }) {
		t.Errorf("%s: got %v, want %v", name, found, want)
	}
}

func TestOnlyTheWantedContainersMayRun(t *testing.T) {
	running, dead := Process{Pod: "pod", Container: "main"}, Process{Pod: "pod", Container: "main", Gone: at(1)}
	wanted := map[string][]string{"pod": {"main"}}
	expect(t, "at rest", CheckConvergence([]Process{dead, running}, Goal{Containers: wanted}), nil)
	expect(t, "missing", CheckConvergence([]Process{dead}, Goal{Containers: wanted}), ErrNotConverged)
	expect(t, "twice", CheckConvergence([]Process{running, running}, Goal{Containers: wanted}), ErrNotConverged)
	expect(t, "unwanted", CheckConvergence([]Process{running}, Goal{}), ErrNotConverged)
	expect(t, "unsettled", CheckConvergence(nil, Goal{Unsettled: map[string]string{"node a": "not ready"}}), ErrNotConverged)
}

func TestAnythingNewIsALeftoverButForSparesInPools(t *testing.T) {
	shim, mount, socket := Thing{Kind: "process", Name: "shim"}, Thing{Kind: "mount", Name: "/run/x"}, Thing{Kind: "descriptor of", Name: "socket", Spare: 2}
	before := Census{shim: 2, socket: 5}
	expect(t, "fewer, and spares", CheckLeftovers(before, Census{shim: 1, socket: 7}), nil)
	expect(t, "one more", CheckLeftovers(before, Census{shim: 3}), ErrLeftover)
	expect(t, "a new one", CheckLeftovers(before, Census{mount: 1}), ErrLeftover)
	expect(t, "beyond the spares", CheckLeftovers(before, Census{socket: 8}), ErrLeftover)
}

func TestOnlyDockersOwnLeftoversAreExcused(t *testing.T) {
	id := strings.Repeat("ab", 32)
	for _, c := range []struct {
		kind, name string
		excused    bool
	}{
		{"process", "containerd-shim -id ID", true},
		{"task", "/run/containerd/io.containerd.runtime.v2.task/moby/ID", true},
		{"cgroup", "/b/ID", true},
		{"mount", "/var/lib/docker/overlay2/ID-init/merged", true},

		{"process", "containerd-shim -id " + strings.Repeat("cd", 32), false},
		{"file", "/var/lib/cni/results/berth-ID-eth0", false},
		{"file", "/var/lib/cni/berth/ID.json", false},
		{"file", "/run/berth/ports/ID.json", false},
		{"mount", "/run/berth/sandboxes/ID/net", false},
		{"rule", `tcp dport 8000 dnat to 10.87.0.2:80 comment "ID"`, false},
		{"descriptor of", "/var/lib/docker/containers/ID/ID-json.log", false},
	} {
		thing := Thing{Kind: c.kind, Name: strings.ReplaceAll(c.name, "ID", id)}
		if got := thing.LeftByDocker(id); got != c.excused {
			t.Errorf("%s %s: excused is %t, want %t", c.kind, c.name, got, c.excused)
		}
	}
}

func TestARunNeedsEachKindOfTraffic(t *testing.T) {
	busy := sound()
	busy.Lookups, busy.Lines = make([]Lookup, 10), make([]Line, 10)
	counts := Traffic(busy)
	expect(t, "a moment", CheckTraffic(counts, time.Second), nil)
	expect(t, "a minute", CheckTraffic(counts, time.Minute), ErrTooLittleTraffic)
	expect(t, "no lookup", CheckTraffic(Traffic(sound()), time.Second)[:1], ErrTooLittleTraffic)
	busy.Processes[mainRun].Finished = at(12)
	expect(t, "no kill", CheckTraffic(Traffic(busy), time.Second), ErrTooLittleTraffic)
}

func TestATimelineReachesAFailedLookup(t *testing.T) {
	h := sound()
	h.Faults = []Fault{{Kind: "late", From: at(80), To: at(82)}}
	h.Lookups = []Lookup{{Pod: "pod", Problem: "lost", Call: at(81), Return: at(86)}, {Pod: "pod", Call: at(87), Return: at(87.1)}}
	h.Lines = []Line{{Pod: "other", Number: 7, Call: at(81), Return: at(85)}}
	timeline := Timeline(h, "pod")
	for _, want := range []string{"FAULT late", "pod looks up a name, for 5s lost", "other prints line 7, for 4s"} {
		if !strings.Contains(timeline, want) || strings.Contains(timeline, clock(at(87))) {
			t.Errorf("want %q, and not the good lookup, in:\n%s", want, timeline)
		}
	}
}

func TestATimelineHasThePodAndTheFaultsOfItsTime(t *testing.T) {
	h := sound()
	h.Faults = []Fault{{Kind: "near", From: at(12), To: at(13)}, {Kind: "far", From: at(80), To: at(81)}}
	timeline := Timeline(h, "pod")
	if !strings.Contains(timeline, clock(at(12))+" FAULT near") || !strings.Contains(timeline, "is signalled") || strings.Contains(timeline, "far") || strings.Contains(timeline, "old") {
		t.Errorf("the timeline is:\n%s", timeline)
	}
}
