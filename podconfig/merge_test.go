package podconfig

import (
	"slices"
	"strings"
	"testing"
	"time"

	"berth/internal/agent/desired"
	"berth/podconfig/internal/lastgood"
	"berth/podconfig/internal/snapshot"
	"berth/podconfig/internal/sourcetest"
)

func TestDuplicatesResolveAlikeWhateverCameFirst(t *testing.T) {
	a := file("a.yaml", sourcetest.PodText("web", "first")+"---\n"+sourcetest.PodText("web", "second"))
	b := file("b.yaml", sourcetest.PodText("web", "third")+"---\n"+sourcetest.PodText("web\n  namespace: shop", "elsewhere"))
	for _, earlier := range [][]lastgood.Reading{nil, {a}, {b}, {b, a}} {
		options := testOptions(t)
		files, remote := fileStore(options), openStore(options, desired.SourceHTTP, "url")
		look(remote, 0, file("body", sourcetest.PodText("web", "remote")))
		look(files, 0, earlier...)
		look(files, time.Second, b, a)
		got := merge([]snapshot.Source{files.Snapshot(), remote.Snapshot()})
		expectImages(t, got, "first elsewhere")
		for _, report := range slices.Concat(got.reports[0].Files, got.reports[1].Files) {
			want := "default/web-node in " + report.Name + " is ignored, as a.yaml defines it first"
			if len(report.Warnings) != 1 || !strings.Contains(report.Warnings[0], want) {
				t.Errorf("warnings = %q, want %q", report.Warnings, want)
			}
		}
	}
}

func TestARenameIsNoDuplicate(t *testing.T) {
	l := fileStore(testOptions(t))
	for _, name := range []string{"m.yaml", "a.yaml", "z.yaml"} {
		got := look(l, 0, file(name, sourcetest.PodText("web", "same")))
		expectImages(t, got, "same")
		if len(got.duplicates) > 0 {
			t.Errorf("as %s: %q", name, got.duplicates)
		}
	}
}
