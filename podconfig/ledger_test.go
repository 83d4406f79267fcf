package podconfig

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"
	"time"

	"berth/internal/agent/desired"
)

func fileLedger(options Options) *ledger { return openLedger(options, desired.SourceFile, "manifests") }

func file(name, text string) reading { return reading{name: name, path: name, data: []byte(text)} }

func clock(elapsed time.Duration) time.Time { return time.Unix(1700000000, 0).Add(elapsed) }

func published(l *ledger) (result merged) {
	l.commit(func(v view) { result = merge([]view{v}) })
	return result
}

// look records one listing and returns what the ledger publishes.
func look(l *ledger, elapsed time.Duration, readings ...reading) merged {
	l.record(readings, clock(elapsed))
	return published(l)
}

func expectImages(t *testing.T, got merged, want string) {
	t.Helper()
	if images(got.state) != want {
		t.Fatalf("images = %q, want %q; reports: %+v", images(got.state), want, got.reports)
	}
}

func TestABadFileKeepsItsLastGoodPodsAcrossRestarts(t *testing.T) {
	for name, bad := range map[string]reading{
		"empty":         file("a.yaml", ""),
		"half written":  file("a.yaml", podText("a", "new")[:50]),
		"one bad pod":   file("a.yaml", podText("a", "new")+"---\nkind: Service\n"),
		"name too long": file("a.yaml", podText(strings.Repeat("a", 253), "new")),
		"unreadable":    {name: "a.yaml", path: "a.yaml", err: errors.New("a.yaml: permission denied")},
	} {
		t.Run(name, func(t *testing.T) {
			options := testOptions(t)
			first := fileLedger(options)
			look(first, 0, file("a.yaml", podText("a", "old")))
			second := fileLedger(options)
			for _, l := range []*ledger{first, second} {
				got := look(l, time.Hour, bad, file("b.yaml", podText("b", "other")))
				expectImages(t, got, "old other")
				if report := got.reports[0].Files[0]; report.State != desired.Failing || !strings.HasPrefix(report.Error, "a.yaml: ") || !report.LastGood.Equal(clock(0)) {
					t.Errorf("report = %+v", report)
				}
			}
			expectImages(t, look(second, 2*time.Hour, file("a.yaml", podText("a", "new")), file("b.yaml", "")), "new other")
		})
	}
}

func TestAFailingSourceRemovesNothing(t *testing.T) {
	options := testOptions(t)
	first := fileLedger(options)
	look(first, 0, file("a.yaml", podText("a", "old")))
	for _, l := range []*ledger{first, fileLedger(options)} {
		l.fail(fs.ErrNotExist)
		got := published(l)
		expectImages(t, got, "old")
		if _, held := got.state.Holds(desired.SourceFile, "orphan"); got.reports[0].State != desired.Failing || !held {
			t.Errorf("reports = %+v, doubts = %+v", got.reports, got.state.NotSynced)
		}
	}
}

func TestOrphansAreHeldUntilTheSourceIsFullyRead(t *testing.T) {
	options := testOptions(t)
	must(t, os.WriteFile(ledgerFile(options.StateDir, desired.SourceFile).Path, []byte("{damaged"), 0o600))
	l := fileLedger(options)
	for _, step := range []struct {
		got  merged
		want string
	}{
		{published(l), "has not been read"},
		{look(l, 0, file("a.yaml", "kind: [")), "a.yaml cannot be read"},
		{look(l, 0, file("a.yaml", podText("a", "new"))), ""},
	} {
		if hold, held := step.got.state.Holds(desired.SourceFile, "orphan"); !strings.Contains(hold, step.want) || held != (step.want != "") {
			t.Errorf("Hold = %q, want %q", hold, step.want)
		}
	}
}

func TestAFileRemovedWhileDownIsNotHeldByABrokenOne(t *testing.T) {
	options := testOptions(t)
	uid := look(fileLedger(options), 0, file("a.yaml", podText("a", "old"))).state.Pods[0].UID
	got := look(fileLedger(options), time.Hour, file("b.yaml", "kind: ["))
	expectImages(t, got, "")
	if hold, held := got.state.Holds(desired.SourceFile, uid); held {
		t.Errorf("the removed pod is held: %s", hold)
	}
}

func TestARemovalCountsOnceItHasSettled(t *testing.T) {
	options, a := testOptions(t), file("a.yaml", podText("a", "old"))
	l := fileLedger(options)
	before := look(l, 0, a)
	if again := l.record(nil, clock(time.Second)); again != removalSettle {
		t.Errorf("look again in %v, want %v", again, removalSettle)
	}
	if !published(l).state.Equal(before.state) || !look(l, time.Second+removalSettle/2, a).state.Equal(before.state) {
		t.Error("a save by removing and writing changed the wish")
	}
	expectImages(t, look(l, time.Minute), "old")
	expectImages(t, look(l, time.Minute+removalSettle), "")
	restarted := fileLedger(options)
	restarted.fail(fs.ErrPermission)
	expectImages(t, published(restarted), "")
}

func TestARenamedBrokenFileKeepsItsPods(t *testing.T) {
	l := fileLedger(testOptions(t))
	look(l, 0, file("a.yaml", podText("a", "old")))
	look(l, time.Second, file("a.yaml", "kind: ["))
	look(l, time.Minute, file("b.yaml", "kind: ["))
	expectImages(t, look(l, time.Hour, file("b.yaml", "kind: [")), "old")
}

func TestAStoreThatFailsIsTriedAgain(t *testing.T) {
	options, a := testOptions(t), file("a.yaml", podText("a", "old"))
	options.StateDir += "/blocked"
	must(t, os.WriteFile(options.StateDir, nil, 0o600))
	l := fileLedger(options)
	expectImages(t, look(l, 0, a), "old")
	must(t, os.Remove(options.StateDir))
	look(l, time.Second, a)
	expectImages(t, look(fileLedger(options), time.Hour, file("a.yaml", "")), "old")
}

func TestABrokenFileRenamedWhileDownKeepsItsPods(t *testing.T) {
	options := testOptions(t)
	first := fileLedger(options)
	look(first, 0, file("a.yaml", podText("a", "old")))
	look(first, time.Second, file("a.yaml", "broken"))
	expectImages(t, look(fileLedger(options), time.Hour, file("b.yaml", "broken")), "old")
}

func TestAFileRenamedWhileOpenKeepsItsPodsForAWhile(t *testing.T) {
	l, open := fileLedger(testOptions(t)), reading{name: "b.yaml", path: "b.yaml", err: errBeingWritten}
	look(l, 0, file("a.yaml", podText("a", "old")))
	look(l, time.Second, open)
	expectImages(t, look(l, 5*time.Second, open), "old")
	expectImages(t, look(l, time.Minute, open), "")
}

func TestAManifestThatBecomesAFolderIsRemoved(t *testing.T) {
	l, folder := fileLedger(testOptions(t)), reading{name: "a.yaml", path: "a.yaml", ignored: "a folder"}
	look(l, 0, file("a.yaml", podText("a", "old")))
	look(l, time.Second, folder)
	expectImages(t, look(l, 2*time.Second, folder), "")
}

// heavy is a pod whose aliases expand to 6 MiB, so that a directory has room for two.
func heavy(name string) string {
	return podText(name, name) + fmt.Sprintf("status: {conditions: [&a {message: %s}%s]}\n", strings.Repeat("x", 1<<16), strings.Repeat(", *a", 95))
}

func TestAFullDirectoryRefusesOnlyTheNewcomer(t *testing.T) {
	options := testOptions(t)
	l, y := fileLedger(options), file("y.yaml", heavy("y"))
	look(l, 0, y, file("z.yaml", heavy("z")))
	l = fileLedger(options)
	got := look(l, time.Hour, file("a.yaml", heavy("a")), y, file("z.yaml", heavy("z")))
	expectImages(t, got, "y z")
	if report := got.reports[0].Files[0]; !strings.HasPrefix(report.Error, "a.yaml: would take the directory past its limit of 16 MiB") {
		t.Errorf("report = %+v", report)
	}
	// A pod moves to an earlier file, and then that file is renamed.
	expectImages(t, look(l, 2*time.Hour, file("b.yaml", heavy("z")), y, file("z.yaml", podText("small", "small"))), "z y small")
	look(l, 3*time.Hour, file("c.yaml", heavy("z")), y)
	if l.entries["c.yaml"].err != nil {
		t.Errorf("the renamed file is refused: %v", l.entries["c.yaml"].err)
	}
}

func TestARefusedFileDoesNotTakeTheRoomOfOneThatIsRenamedOrSaved(t *testing.T) {
	options := testOptions(t)
	l, a, b, refused := fileLedger(options), file("a.yaml", heavy("a")), file("b.yaml", heavy("b")), file("c.yaml", heavy("c"))
	expectImages(t, look(l, 0, a, b, refused), "a b")
	l, b = fileLedger(options), file("z.yaml", heavy("b"))
	expectImages(t, look(l, time.Hour, a, refused, b), "a b")

	look(l, 2*time.Hour, refused, b)
	expectImages(t, look(l, 2*time.Hour+removalSettle/2, file("a.yaml", heavy("d")), refused, b), "d b")

	for now, wait := 3*time.Hour, removalSettle; wait > 0; now += wait {
		wait = l.record([]reading{refused, b}, clock(now))
	}
	expectImages(t, published(l), "c b")
}
