package podconfig

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"berth/internal/agent/desired"
	"berth/podconfig/internal/lastgood"
	"berth/podconfig/internal/snapshot"
	"berth/podconfig/internal/sourcetest"
)

func fileStore(options Options) *lastgood.Store {
	return openStore(options, desired.SourceFile, "manifests")
}

func openStore(options Options, source, location string) *lastgood.Store {
	return lastgood.Open(lastgood.Options{NodeName: options.NodeName, StateDir: options.StateDir, Log: options.Log}, source, location)
}

func file(name, text string) lastgood.Reading {
	return lastgood.Reading{Name: name, Path: name, Data: []byte(text)}
}

func published(l *lastgood.Store) (result merged) {
	l.Commit(func(v snapshot.Source) { result = merge([]snapshot.Source{v}) })
	return result
}

// look records one listing and returns what the store publishes.
func look(l *lastgood.Store, elapsed time.Duration, readings ...lastgood.Reading) merged {
	l.Record(readings, sourcetest.Clock(elapsed))
	return published(l)
}

func expectImages(t *testing.T, got merged, want string) {
	t.Helper()
	if images(got.state) != want {
		t.Fatalf("images = %q, want %q; reports: %+v", images(got.state), want, got.reports)
	}
}

func TestABadFileKeepsItsLastGoodPodsAcrossRestarts(t *testing.T) {
	for name, bad := range map[string]lastgood.Reading{
		"empty":         file("a.yaml", ""),
		"half written":  file("a.yaml", sourcetest.PodText("a", "new")[:50]),
		"one bad pod":   file("a.yaml", sourcetest.PodText("a", "new")+"---\nkind: Service\n"),
		"name too long": file("a.yaml", sourcetest.PodText(strings.Repeat("a", 253), "new")),
		"unreadable":    {Name: "a.yaml", Path: "a.yaml", Err: errors.New("a.yaml: permission denied")},
	} {
		t.Run(name, func(t *testing.T) {
			options := testOptions(t)
			first := fileStore(options)
			look(first, 0, file("a.yaml", sourcetest.PodText("a", "old")))
			second := fileStore(options)
			for _, l := range []*lastgood.Store{first, second} {
				got := look(l, time.Hour, bad, file("b.yaml", sourcetest.PodText("b", "other")))
				expectImages(t, got, "old other")
				if report := got.reports[0].Files[0]; report.State != desired.Failing || !strings.HasPrefix(report.Error, "a.yaml: ") || !report.LastGood.Equal(sourcetest.Clock(0)) {
					t.Errorf("report = %+v", report)
				}
			}
			expectImages(t, look(second, 2*time.Hour, file("a.yaml", sourcetest.PodText("a", "new")), file("b.yaml", "")), "new other")
		})
	}
}

func TestAFailingSourceRemovesNothing(t *testing.T) {
	options := testOptions(t)
	first := fileStore(options)
	look(first, 0, file("a.yaml", sourcetest.PodText("a", "old")))
	for _, l := range []*lastgood.Store{first, fileStore(options)} {
		l.Fail(fs.ErrNotExist)
		got := published(l)
		expectImages(t, got, "old")
		if _, held := got.state.Holds(desired.SourceFile, "orphan"); got.reports[0].State != desired.Failing || !held {
			t.Errorf("reports = %+v, not synced = %+v", got.reports, got.state.NotSynced)
		}
	}
}

func TestOrphansAreHeldUntilTheSourceIsFullyRead(t *testing.T) {
	options := testOptions(t)
	sourcetest.Must(t, os.WriteFile(filepath.Join(options.StateDir, "file.json"), []byte("{damaged"), 0o600))
	l := fileStore(options)
	for _, step := range []struct {
		got  merged
		want string
	}{
		{published(l), "has not been read"},
		{look(l, 0, file("a.yaml", "kind: [")), "a.yaml cannot be read"},
		{look(l, 0, file("a.yaml", sourcetest.PodText("a", "new"))), ""},
	} {
		if hold, held := step.got.state.Holds(desired.SourceFile, "orphan"); !strings.Contains(hold, step.want) || held != (step.want != "") {
			t.Errorf("Hold = %q, want %q", hold, step.want)
		}
	}
}

func TestAFileRemovedWhileDownIsNotHeldByABrokenOne(t *testing.T) {
	options := testOptions(t)
	uid := look(fileStore(options), 0, file("a.yaml", sourcetest.PodText("a", "old"))).state.Pods[0].UID
	got := look(fileStore(options), time.Hour, file("b.yaml", "kind: ["))
	expectImages(t, got, "")
	if hold, held := got.state.Holds(desired.SourceFile, uid); held {
		t.Errorf("the removed pod is held: %s", hold)
	}
}

func TestARemovalCountsOnceItHasSettled(t *testing.T) {
	options, a := testOptions(t), file("a.yaml", sourcetest.PodText("a", "old"))
	l := fileStore(options)
	before := look(l, 0, a)
	if again := l.Record(nil, sourcetest.Clock(time.Second)); again != lastgood.RemovalSettle {
		t.Errorf("look again in %v, want %v", again, lastgood.RemovalSettle)
	}
	if !published(l).state.Equal(before.state) || !look(l, time.Second+lastgood.RemovalSettle/2, a).state.Equal(before.state) {
		t.Error("a save by removing and writing changed the desired state")
	}
	expectImages(t, look(l, time.Minute), "old")
	expectImages(t, look(l, time.Minute+lastgood.RemovalSettle), "")
	restarted := fileStore(options)
	restarted.Fail(fs.ErrPermission)
	expectImages(t, published(restarted), "")
}

func TestARenamedBrokenFileKeepsItsPods(t *testing.T) {
	l := fileStore(testOptions(t))
	look(l, 0, file("a.yaml", sourcetest.PodText("a", "old")))
	look(l, time.Second, file("a.yaml", "kind: ["))
	look(l, time.Minute, file("b.yaml", "kind: ["))
	expectImages(t, look(l, time.Hour, file("b.yaml", "kind: [")), "old")
}

func TestAStoreThatFailsIsTriedAgain(t *testing.T) {
	options, a := testOptions(t), file("a.yaml", sourcetest.PodText("a", "old"))
	options.StateDir += "/blocked"
	sourcetest.Must(t, os.WriteFile(options.StateDir, nil, 0o600))
	l := fileStore(options)
	expectImages(t, look(l, 0, a), "old")
	sourcetest.Must(t, os.Remove(options.StateDir))
	look(l, time.Second, a)
	expectImages(t, look(fileStore(options), time.Hour, file("a.yaml", "")), "old")
}

func TestABrokenFileRenamedWhileDownKeepsItsPods(t *testing.T) {
	options := testOptions(t)
	first := fileStore(options)
	look(first, 0, file("a.yaml", sourcetest.PodText("a", "old")))
	look(first, time.Second, file("a.yaml", "broken"))
	expectImages(t, look(fileStore(options), time.Hour, file("b.yaml", "broken")), "old")
}

func TestAFileRenamedWhileOpenKeepsItsPodsForAWhile(t *testing.T) {
	l, open := fileStore(testOptions(t)), lastgood.Reading{Name: "b.yaml", Path: "b.yaml", Err: lastgood.ErrBeingWritten}
	look(l, 0, file("a.yaml", sourcetest.PodText("a", "old")))
	look(l, time.Second, open)
	expectImages(t, look(l, 5*time.Second, open), "old")
	expectImages(t, look(l, time.Minute, open), "")
}

func TestAManifestThatBecomesAFolderIsRemoved(t *testing.T) {
	l, folder := fileStore(testOptions(t)), lastgood.Reading{Name: "a.yaml", Path: "a.yaml", Ignored: true, IgnoreReason: "a folder"}
	look(l, 0, file("a.yaml", sourcetest.PodText("a", "old")))
	look(l, time.Second, folder)
	expectImages(t, look(l, 2*time.Second, folder), "")
}

// heavy is a pod whose aliases expand to 6 MiB, so that a directory can hold two.
func heavy(name string) string {
	return sourcetest.PodText(name, name) + fmt.Sprintf("status: {conditions: [&a {message: %s}%s]}\n", strings.Repeat("x", 1<<16), strings.Repeat(", *a", 95))
}

func TestAFullDirectoryRefusesOnlyTheNewcomer(t *testing.T) {
	options := testOptions(t)
	l, y := fileStore(options), file("y.yaml", heavy("y"))
	look(l, 0, y, file("z.yaml", heavy("z")))
	l = fileStore(options)
	got := look(l, time.Hour, file("a.yaml", heavy("a")), y, file("z.yaml", heavy("z")))
	expectImages(t, got, "y z")
	if report := got.reports[0].Files[0]; !strings.HasPrefix(report.Error, "a.yaml: would take the directory past its limit of 16 MiB") {
		t.Errorf("report = %+v", report)
	}
	// A pod moves to an earlier file, and then that file is renamed.
	expectImages(t, look(l, 2*time.Hour, file("b.yaml", heavy("z")), y, file("z.yaml", sourcetest.PodText("small", "small"))), "z y small")
	reports := look(l, 3*time.Hour, file("c.yaml", heavy("z")), y).reports[0].Files
	if !slices.ContainsFunc(reports, func(r desired.FileReport) bool { return r.Name == "c.yaml" && r.State == desired.OK }) {
		t.Errorf("the renamed file is refused: %+v", reports)
	}
}

func TestARefusedFileDoesNotTakeThePlaceOfOneThatIsRenamedOrSaved(t *testing.T) {
	options := testOptions(t)
	l, a, b, refused := fileStore(options), file("a.yaml", heavy("a")), file("b.yaml", heavy("b")), file("c.yaml", heavy("c"))
	expectImages(t, look(l, 0, a, b, refused), "a b")
	l, b = fileStore(options), file("z.yaml", heavy("b"))
	expectImages(t, look(l, time.Hour, a, refused, b), "a b")

	look(l, 2*time.Hour, refused, b)
	expectImages(t, look(l, 2*time.Hour+lastgood.RemovalSettle/2, file("a.yaml", heavy("d")), refused, b), "d b")

	for now, wait := 3*time.Hour, lastgood.RemovalSettle; wait > 0; now += wait {
		wait = l.Record([]lastgood.Reading{refused, b}, sourcetest.Clock(now))
	}
	expectImages(t, published(l), "c b")
}

func TestTheUIDSurvivesARenameAndTheStore(t *testing.T) {
	options := testOptions(t)
	for _, r := range []lastgood.Reading{file("a.yaml", sourcetest.GoldenPod), file("b.json", sourcetest.GoldenPod), file("b.json", "")} {
		if pods := look(fileStore(options), 0, r).state.Pods; len(pods) != 1 || pods[0].UID != sourcetest.GoldenUID {
			t.Errorf("%s with %d bytes: pods = %v", r.Name, len(r.Data), pods)
		}
	}
}

func TestALargeFileIsStoredOnceAndKeptAcrossRestarts(t *testing.T) {
	options := testOptions(t)
	parts := func() string {
		names, err := filepath.Glob(options.StateDir + "/file.parts/*")
		sourcetest.Must(t, err)
		return strings.Join(names, " ")
	}
	large := file("a.yaml", sourcetest.PodText("a", "large")+"---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {k: "+strings.Repeat("x", 10_000)+"}}")
	l := fileStore(options)
	look(l, 0, large, file("b.yaml", sourcetest.PodText("b", "old")))
	first := parts()
	look(l, 0, large, file("b.yaml", sourcetest.PodText("b", "new")))
	if first == "" || parts() != first {
		t.Errorf("the parts were %q, and after an edit of another file %q", first, parts())
	}
	expectImages(t, look(fileStore(options), 0, file("a.yaml", "kind: ["), file("b.yaml", "kind: [")), "large new")

	sourcetest.Must(t, os.Remove(parts()))
	got := look(fileStore(options), 0, file("a.yaml", "kind: ["))
	if _, held := got.state.Holds(desired.SourceFile, "orphan"); !held {
		t.Error("a lost part lets pods be removed")
	}
}
