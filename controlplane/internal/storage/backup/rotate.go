package backup

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// freeSpaceShare is the part of the disk's free space that one backup of a rotation may take.
const freeSpaceShare = 5

// Rotate adds a backup to a folder as CLUSTER-TIME.db, and then deletes the oldest of that cluster beyond a number.
// So a new installation never displaces the backups of the last. It saves nothing, and returns "", for an empty cluster.
func (s Source) Rotate(ctx context.Context, folder string, keep int) (saved string, err error) {
	lock, err := lockFolder(folder)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	const draftName = "draft"
	draft := filepath.Join(folder, "."+draftName)
	removeDrafts := func() error {
		// The pattern is valid.
		names, _ := fs.Glob(os.DirFS(folder), draftPattern(draft))
		return removeFiles(folder, append(names, filepath.Base(draft)))
	}
	// A run that was killed has left one.
	if err := removeDrafts(); err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, removeDrafts()) }()
	free, err := freeBytes(folder)
	if err != nil {
		return "", err
	}
	if err := s.save(ctx, draft, free/freeSpaceShare); errors.Is(err, errTooLarge) {
		return "", fmt.Errorf("no backup was saved, as it would take more than a fifth of the %d MiB that are free in %s; free some space there", free>>20, folder)
	} else if err != nil {
		return "", err
	}
	file, err := Open(draft)
	if err != nil {
		return "", err
	}
	if err := file.Close(); err != nil || file.empty {
		return "", err
	}
	cluster := fmt.Sprintf("%.4x", sha256.Sum256([]byte(file.cluster)))
	name := cluster + "-" + time.Now().UTC().Format("20060102T150405.000Z") + ".db"
	// They are listed first, so that a clock which was set back cannot make the new one the oldest.
	older, err := backupsOf(folder, cluster)
	if err != nil {
		return "", err
	}
	if err := renameDurably(draft, filepath.Join(folder, name)); err != nil {
		return "", err
	}
	older = slices.DeleteFunc(older, func(other string) bool { return other == name })
	return filepath.Join(folder, name), removeFiles(folder, older[:max(0, len(older)+1-keep)])
}

func lockFolder(path string) (*os.File, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, fmt.Errorf("making the folder of backups: %w", err)
	}
	folder, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("locking the folder of backups: %w", err)
	}
	if err := unix.Flock(int(folder.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return nil, errors.Join(fmt.Errorf("another backup is being saved to %s: %w", path, err), folder.Close())
	}
	return folder, nil
}

// backupsOf returns the names from the oldest on.
func backupsOf(folder, cluster string) (names []string, err error) {
	entries, err := os.ReadDir(folder)
	rotated := regexp.MustCompile(`^` + cluster + `-\d{8}T\d{6}\.\d{3}Z\.db$`)
	for _, entry := range entries {
		if rotated.MatchString(entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	if err != nil {
		return nil, fmt.Errorf("listing the backups: %w", err)
	}
	return names, nil
}

func removeFiles(folder string, names []string) error {
	for _, name := range names {
		if err := os.Remove(filepath.Join(folder, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("deleting an old file: %w", err)
		}
	}
	return nil
}
