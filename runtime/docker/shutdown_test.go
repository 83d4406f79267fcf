package docker

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestOnlyAPodsOwnDropInsAreRemoved(t *testing.T) {
	order := shutdownOrder{unitsDir: t.TempDir()}
	expect := func(err error, want ...string) {
		t.Helper()
		got, _ := fs.Glob(os.DirFS(order.unitsDir), "*")
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("got %q (%v), want %q", got, err, want)
		}
	}
	theirs := os.MkdirAll(filepath.Join(order.unitsDir, "docker-theirs.scope.d", "own.conf"), 0o700)
	expect(errors.Join(theirs, order.write("one", "a"), order.write("one", "b"), order.write("two", "c"), order.removeContainer("a")),
		"docker-b.scope.d", "docker-c.scope.d", "docker-theirs.scope.d")
	expect(errors.Join(order.removePod("one"), order.removePod("one"), order.removeContainer("theirs")), "docker-c.scope.d", "docker-theirs.scope.d")
}
