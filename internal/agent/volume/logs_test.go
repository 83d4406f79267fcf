package volume

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
)

func TestARunsLogsGoWithoutAnothers(t *testing.T) {
	dir := t.TempDir()
	layout := Layout{Root: dir + "/root", RunDir: dir + "/run", PodLogsDir: dir + "/pods", LogLinksDir: dir + "/containers"}
	// Together with the rest, it is longer than a file's name may be.
	pod := types.NamespacedName{Namespace: "space", Name: strings.Repeat("n", 253)}
	write := func(uid types.UID, container string, attempt int32) {
		log := layout.Of(uid).Log(pod, container, attempt)
		err := errors.Join(log.prepare(), log.Link(log.Path()))
		for _, path := range []string{log.Path(), log.Path() + ".2", log.WorkPath() + ".spool"} {
			err = errors.Join(err, os.WriteFile(path, nil, 0o600))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	write("one", "app", 1)
	write("one", "app", 10)
	write("one", "app-two", 1)
	write("other", "app", 1)
	folder := layout.Of("one")
	for _, step := range []struct {
		remove func() error
		runs   int
	}{
		{func() error { return folder.RemoveRun("app", 1) }, 3},
		{func() error { return folder.RemoveContainer("app") }, 2},
		{folder.Remove, 1},
	} {
		err := step.remove()
		files, _ := filepath.Glob(layout.PodLogsDir + "/*/*/*")
		links, _ := filepath.Glob(layout.LogLinksDir + "/*.log")
		if err != nil || len(files) != 3*step.runs || len(links) != step.runs {
			t.Fatalf("got %d files, %d links and %v; want those of %d runs", len(files), len(links), err, step.runs)
		}
	}
}
