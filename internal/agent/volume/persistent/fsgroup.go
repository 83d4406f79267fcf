package persistent

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"berth/internal/agent/volume/safefs"
)

// applyFSGroup lets the pod's fsGroup read and write every file. The top folder changes last, so
// that OnRootMismatch does not take an interrupted change for a whole one.
func applyFSGroup(ctx context.Context, dir string, security *v1.PodSecurityContext) error {
	if security == nil || security.FSGroup == nil {
		return nil
	}
	group := uint32(*security.FSGroup)
	var top unix.Stat_t
	if err := unix.Stat(dir, &top); err != nil {
		return fmt.Errorf("looking at its folder: %w", err)
	}
	onlyOnMismatch := ptr.Deref(security.FSGroupChangePolicy, v1.FSGroupChangeAlways) == v1.FSGroupChangeOnRootMismatch
	if onlyOnMismatch && top.Gid == group && top.Mode == sharedMode(top.Mode) {
		return nil
	}
	atTop := true
	err := safefs.Walk(dir, func(path string) error {
		if atTop {
			atTop = false
			return nil
		}
		return errors.Join(ctx.Err(), share(path, group))
	})
	if err == nil {
		err = share(dir, group)
	}
	if err != nil {
		return fmt.Errorf("giving its files to the fsGroup: %w", err)
	}
	return nil
}

func sharedMode(mode uint32) uint32 {
	switch mode & unix.S_IFMT {
	case unix.S_IFLNK:
		return mode
	case unix.S_IFDIR:
		return mode | unix.S_ISGID | 0o770
	}
	return mode | 0o660
}

// share writes nothing to a file that is as it should be.
//
//nolint:wrapcheck // The one caller does.
func share(path string, group uint32) error {
	var file unix.Stat_t
	if err := unix.Stat(path, &file); err != nil {
		return err
	}
	if file.Gid == group && file.Mode == sharedMode(file.Mode) {
		return nil
	}
	if err := unix.Chown(path, -1, int(group)); err != nil || file.Mode&unix.S_IFMT == unix.S_IFLNK {
		return err
	}
	return unix.Chmod(path, sharedMode(file.Mode)&^unix.S_IFMT)
}
