package podcgroup

import (
	"cmp"
	"context"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"berth/internal/agent/host/cgroup"
)

// group is one cgroup, by the names of its levels.
type group struct {
	names   []string
	systemd bool
}

func rootGroup(root string, systemd bool) group {
	g := group{systemd: systemd}
	if systemd {
		root = strings.TrimSuffix(strings.TrimSuffix(root, "/"), ".slice")
	}
	for name := range strings.FieldsFuncSeq(root, func(r rune) bool { return r == '/' }) {
		g = g.child(name)
	}
	return g
}

func (g group) child(name string) group {
	// To systemd, a dash separates the levels.
	if g.systemd {
		name = strings.ReplaceAll(name, "-", "_")
	}
	return group{names: append(slices.Clone(g.names), name), systemd: g.systemd}
}

func (g group) slice() string { return cmp.Or(strings.Join(g.names, "-"), "-") + ".slice" }

// path leads from the top of a hierarchy.
func (g group) path() string {
	levels := slices.Clone(g.names)
	if g.systemd {
		for i := range levels {
			levels[i] = group{names: g.names[:i+1]}.slice()
		}
	}
	return "/" + path.Join(levels...)
}

// apply also makes the group.
func (g group) apply(ctx context.Context, wanted limits) error {
	if g.systemd {
		return applyToSlice(ctx, g.slice(), wanted)
	}
	return g.write(wanted)
}

// change is for a group that exists. During a shutdown, systemd refuses to start even a slice that is active.
func (g group) change(ctx context.Context, wanted limits) error {
	if g.systemd {
		return changeSlice(ctx, g.slice(), wanted)
	}
	return g.write(wanted)
}

func (g group) remove(ctx context.Context) error {
	if g.systemd {
		if err := stopSlice(ctx, g.slice()); err != nil {
			return err
		}
	}
	// runc also makes it in the hierarchies that systemd does not manage, and one that was cut off leaves a container's cgroup.
	for _, place := range cgroup.Places(g.path()) {
		entries, _ := os.ReadDir(place)
		for _, entry := range entries {
			if entry.IsDir() {
				_ = unix.Rmdir(filepath.Join(place, entry.Name()))
			}
		}
		_ = unix.Rmdir(place)
	}
	return nil
}
