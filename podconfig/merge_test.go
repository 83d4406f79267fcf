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

func TestWhatAnEditLeavesAloneIsHeldOnce(t *testing.T) {
	unchanged := "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: site}\ndata: {a: b}\n---\n" + sourcetest.PodText("web", "same") + "---\n"
	options := testOptions(t)
	files := fileStore(options)
	sources := Sources{log: options.Log, snapshots: []snapshot.Source{files.Snapshot()}}
	var states []desired.State
	for _, image := range []string{"old", "new"} {
		look(files, 0, file("app.yaml", unchanged+sourcetest.PodText("edited", image)))
		sources.update(new(files.Snapshot()), func(state desired.State) { states = append(states, state) })
	}
	before, after := states[0], states[1]
	if images(after) != "same new" || before.Pods[0].Pod != after.Pods[0].Pod {
		t.Errorf("the pod that was not edited has a second copy, among %q", images(after))
	}
	if before.Configs[desired.SourceFile] != after.Configs[desired.SourceFile] {
		t.Error("the ConfigMaps have a second copy")
	}
}
