package stats

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/host/cgroup"
)

func at(seconds int) time.Time { return time.Unix(int64(1000+seconds), 0) }

// podWith has one container, whose ID is the pod's UID.
func podWith(uid string, started int, cpu time.Duration) podSample {
	container := containerSample{Stats: cgroup.Stats{CPU: cgroup.CPUStats{Total: cpu}}}
	container.ID, container.Labels.Name, container.StartedAt = uid, "app", at(started)
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", UID: types.UID(uid)}}
	return podSample{Pod: pod, name: "web", started: at(started), whole: true, containers: []containerSample{container}}
}

func encoded(t *testing.T, series *Series) string {
	var text strings.Builder
	if err := series.Encode(&text); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func TestARateHasASteadyWindowHoweverOftenItIsAskedFor(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		longestPause := time.Duration(1+random.IntN(20)) * time.Second
		var kept history
		for now := at(0); now.Before(at(300)); now = now.Add(time.Duration(1 + random.Int64N(int64(longestPause)))) {
			kept.add(counters{time: now})
			window := now.Sub(kept[0].time)
			if window < min(usualWindow, now.Sub(at(0))) || window > usualWindow+keepEvery+longestPause || len(kept) > 5 {
				t.Fatalf("seed %d: the window is %s, and %d counters are kept", seed, window, len(kept))
			}
		}
		kept.add(counters{time: at(1000)})
		if len(kept) != 1 {
			t.Errorf("seed %d: %d counters are kept after a long pause", seed, len(kept))
		}
	}
}

func TestUsageHasTheRateOfEachWholePod(t *testing.T) {
	partial := podWith("partial", -100, time.Second)
	partial.whole = false
	now := sample{time: at(10), pods: []podSample{podWith("old", -100, 25*time.Second), podWith("new", 8, time.Second), podWith("newest", 10, time.Second/10), partial}}
	now.node.cpu.Total = 120 * time.Second
	report, err := rated{now, counters{time: at(0), node: 100 * time.Second, containers: map[string]time.Duration{"old": 20 * time.Second}}}.usage()
	if err != nil || report.Node.NanoCores != 2e9 || len(report.Pods) != 3 {
		t.Fatalf("got %+v (%v)", report, err)
	}
	for uid, want := range map[types.UID]struct {
		nanoCores int64
		window    time.Duration
	}{"old": {5e8, 10 * time.Second}, "new": {5e8, 2 * time.Second}, "newest": {1e8, minWindow}} {
		if got := report.Pods[uid]; got.Window != want.window || got.Containers["app"].NanoCores != want.nanoCores {
			t.Errorf("%s: got %+v, want %+v", uid, got, want)
		}
	}
}

func TestAPodAndItsSuccessorNeverShareASeries(t *testing.T) {
	now := sample{time: at(10), pods: []podSample{podWith("second", 5, 2*time.Second), podWith("first", 0, time.Second)}}
	resource := encoded(t, now.resourceSeries())
	if want := `container_cpu_usage_seconds_total{container="app",namespace="default",pod="web"} 2 1010000` + "\n"; !strings.Contains(resource, want) {
		t.Errorf("%q is not in:\n%s", want, resource)
	}
	for _, text := range []string{resource, encoded(t, now.cAdvisorSeries())} {
		seen := map[string]bool{}
		for line := range strings.Lines(text) {
			series, _, _ := strings.Cut(line, "} ")
			if seen[series] {
				t.Errorf("%s comes twice", series)
			}
			seen[series] = true
		}
	}
}

func TestALabelStaysText(t *testing.T) {
	series := newSeries(time.Time{})
	series.gauge("a", "Help.", labels("").with("interface", "x\"} 1\nb{c=\"\\\xff"), 2)
	want := "# HELP a Help.\n# TYPE a gauge\n" + `a{interface="x\"} 1\nb{c=\"\\` + "\uFFFD\"} 2\n"
	if got := encoded(t, series); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
