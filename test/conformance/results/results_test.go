package results

import (
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestCompare(t *testing.T) {
	suite := []string{"a", "b", "c"}
	for name, c := range map[string]struct {
		picked  []string
		results map[string]Result
		known   KnownFailures
		want    Comparison
		ok      bool
		says    string
	}{
		"all as listed": {
			picked: suite, results: map[string]Result{"a": Passed, "b": Failed, "c": Skipped}, known: KnownFailures{"b": "why", "c": "why"},
			want: Comparison{Picked: 3, Passed: 1, KnownFailures: 2}, ok: true, says: "Of 3 tests, 1 passed and 2 failed as listed.",
		},
		"a listed test that is not picked": {
			picked: []string{"a"}, results: map[string]Result{"a": Passed}, known: KnownFailures{"b": "why"},
			want: Comparison{Picked: 1, Passed: 1}, ok: true, says: "1 passed",
		},
		"a new failure": {
			picked: []string{"a", "b"}, results: map[string]Result{"a": Passed, "b": Failed},
			want: Comparison{Picked: 2, Passed: 1, NewFailures: []string{"b"}}, says: "not listed (1):\n  b\n",
		},
		"a test that skips itself": {
			picked: []string{"a"}, results: map[string]Result{"a": Skipped},
			want: Comparison{Picked: 1, NewFailures: []string{"a"}}, says: "not listed (1):\n  a\n",
		},
		"a listed test that passes": {
			picked: []string{"a"}, results: map[string]Result{"a": Passed}, known: KnownFailures{"a": "why"},
			want: Comparison{Picked: 1, NowPassing: []string{"a"}}, says: "remove them from the list (1):\n  a\n",
		},
		"no result, listed or not": {
			picked: []string{"a", "b"}, known: KnownFailures{"b": "why"},
			want: Comparison{Picked: 2, NoResult: []string{"a", "b"}}, says: "Without a result (2):\n  a\n  b\n",
		},
		"a listed name that does not exist": {
			picked: []string{"a"}, results: map[string]Result{"a": Passed}, known: KnownFailures{"z": "why"},
			want: Comparison{Picked: 1, Passed: 1, NoSuchTest: []string{"z"}}, says: "no such test (1):\n  z\n",
		},
		"a focus that picks nothing": {says: "picks no conformance test"},
	} {
		got := Compare(suite, c.picked, c.results, c.known)
		if !reflect.DeepEqual(got, c.want) || got.OK() != c.ok || !strings.Contains(got.String(), c.says) {
			t.Errorf("%s: got %#v, OK %t and %q; want %#v, OK %t and %q", name, got, got.OK(), got.String(), c.want, c.ok, c.says)
		}
	}
}

func TestParseKnownFailures(t *testing.T) {
	got, err := ParseKnownFailures("# A comment.\nFirst cause\n  [sig-a] one\n  # Another.\n\t[sig-a]  two\r\n\nSecond cause\n  [sig-b] three\n")
	want := KnownFailures{"[sig-a] one": "First cause", "[sig-a] two": "First cause", "[sig-b] three": "Second cause"}
	if err != nil || !maps.Equal(got, want) {
		t.Errorf("got %v and %v, want %v", got, err, want)
	}
	for text, want := range map[string]string{
		"  test\n":                       "line 1: the test has no cause",
		"Cause\n  test\nOther\n  test\n": "line 4: the test is listed twice",
		"Done\nCause\n  test\n":          "line 2: the cause before it has no test: Done",
		"Cause\n  test\nDone\n":          "the last cause has no test: Done",
	} {
		if _, err := ParseKnownFailures(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestTheCheckedInListsAreWellFormed(t *testing.T) {
	for _, path := range []string{"../known-failures/berth.txt", "../known-failures/kubernetes.txt"} {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		known, err := ParseKnownFailures(string(text))
		if err != nil {
			t.Errorf("%s: %v", path, err)
		}
		for name := range known {
			if !strings.Contains(name, "[Conformance]") {
				t.Errorf("%s: %q is not a conformance test", path, name)
			}
		}
	}
}

func TestConformanceTests(t *testing.T) {
	got := ConformanceTests(`The following spec names can be used with 'ginkgo run --focus/skip':
    ../node/pods.go:12: [sig-node] Pods  should run: twice [NodeConformance] [Conformance]
    ../node/pods.go:40: [sig-node] Pods should stop [NodeConformance]
    ../apps/job.go:7: [sig-apps] Job should end [Conformance]
`)
	want := []string{"[sig-apps] Job should end [Conformance]", "[sig-node] Pods should run: twice [NodeConformance] [Conformance]"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestNodeTests(t *testing.T) {
	got := NodeTests(`
    a.go:1: [sig-storage] EmptyDir should mount [NodeConformance]
    a.go:2: [sig-node] Probing [Feature:SidecarContainers] should restart
    a.go:3: [sig-node] GPUs [Feature:GPUDevicePlugin] should count
    a.go:4: [sig-node] Pods should back off [Slow] [NodeConformance]
    a.go:5: [sig-apps] Job should end [Conformance]
`)
	want := []string{"[sig-node] Probing [Feature:SidecarContainers] should restart", "[sig-storage] EmptyDir should mount [NodeConformance]"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFocusPicksExactlyTheNamedTests(t *testing.T) {
	focus := regexp.MustCompile(Focus([]string{"[sig-a] one (root,0644)", "[sig-b] two"}))
	for name, want := range map[string]bool{
		"[sig-a] one (root,0644)": true,
		"[sig-b]  two":            true,
		"[sig-b] two more":        false,
		"[sig-c] [sig-b] two":     false,
		"s two":                   false,
	} {
		if got := focus.MatchString("Kubernetes e2e suite " + name); got != want {
			t.Errorf("%q: picked is %t, want %t", name, got, want)
		}
	}
}

func TestParse(t *testing.T) {
	got := Parse(`[SynchronizedBeforeSuite] PASSED [0.041 seconds]
[SynchronizedBeforeSuite]
------------------------------
• [4.100 seconds]
[sig-a] Pods  passes [Conformance] [sig-a, Conformance]
pods.go:12

  Timeline >>
  • [1.000 seconds]
  [sig-a] only printed by a test [Conformance] [sig-a, Conformance]
  << Timeline
------------------------------
• [FAILED] [300.012 seconds]
[sig-a] Pods [It] fails [Serial] [Conformance] [sig-a, Serial, Conformance]
------------------------------
• [FAILED] [0.012 seconds]
[sig-a] Pods [BeforeEach] fails early [Conformance] [sig-a, Conformance]
------------------------------
• [PANICKED] [0.012 seconds]
TOP-LEVEL [DeferCleanup (Each)] [sig-a] Pods panics late [Conformance] [sig-a, Conformance]
------------------------------
S [SKIPPED] [0.012 seconds]
[sig-a] Pods [It] skips [Conformance] [sig-a, Conformance]
------------------------------
Ginkgo timed out waiting for all parallel procs to report back
`)
	want := map[string]Result{
		"[sig-a] Pods passes [Conformance]":         Passed,
		"[sig-a] Pods fails [Serial] [Conformance]": Failed,
		"[sig-a] Pods fails early [Conformance]":    Failed,
		"[sig-a] Pods panics late [Conformance]":    Failed,
		"[sig-a] Pods skips [Conformance]":          Skipped,
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestACrashCountsOnlyForATestThatRanAlone(t *testing.T) {
	const crash = "Output from proc 2:\n  panic: Your Test Panicked\n"
	for output, want := range map[string]map[string]Result{
		AloneHeader + "a\n" + crash:        {"a": Failed},
		AloneHeader + "a\nRunning Suite\n": {},
		"Running Suite\n" + crash:          {},
	} {
		if got := Parse(output); !maps.Equal(got, want) {
			t.Errorf("%q: got %v, want %v", output, got, want)
		}
	}
}
