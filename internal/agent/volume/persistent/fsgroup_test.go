package persistent

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	v1 "k8s.io/api/core/v1"
)

func TestFSGroupReachesEveryFileButFollowsNoLink(t *testing.T) {
	dir, outside := t.TempDir(), filepath.Join(t.TempDir(), "file")
	file := filepath.Join(dir, "folder", "file")
	err := errors.Join(os.Chmod(dir, 0o700), os.Mkdir(filepath.Dir(file), 0o700), os.WriteFile(file, nil, 0o400),
		os.WriteFile(outside, nil, 0o400), os.Symlink(outside, filepath.Join(dir, "link")))
	if err != nil {
		t.Fatal(err)
	}
	expect := func(path string, want fs.FileMode) {
		t.Helper()
		info, err := os.Stat(path)
		if err != nil || info.Mode() != want {
			t.Fatalf("%s: got %v, %v, want %v", path, info.Mode(), err, want)
		}
	}
	apply := func(ctx context.Context, policy v1.PodFSGroupChangePolicy) error {
		return applyFSGroup(ctx, dir, &v1.PodSecurityContext{FSGroup: new(int64(os.Getgid())), FSGroupChangePolicy: &policy})
	}

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if err := apply(cancelled, v1.FSGroupChangeAlways); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	expect(dir, fs.ModeDir|0o700)

	for _, step := range []struct {
		policy v1.PodFSGroupChangePolicy
		want   fs.FileMode
	}{{v1.FSGroupChangeOnRootMismatch, 0o660}, {v1.FSGroupChangeOnRootMismatch, 0o400}, {v1.FSGroupChangeAlways, 0o660}} {
		if err := errors.Join(os.Chmod(file, 0o400), apply(t.Context(), step.policy)); err != nil {
			t.Fatal(err)
		}
		expect(file, step.want)
	}
	expect(filepath.Dir(file), fs.ModeDir|fs.ModeSetgid|0o770)
	expect(outside, 0o400)
}
