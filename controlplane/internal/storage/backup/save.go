package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"berth/controlplane/internal/bootstrap/admin"
	"berth/controlplane/internal/bootstrap/pki"
	"berth/controlplane/internal/storage/datadir"
	"berth/internal/statefile"
	"berth/internal/trust"
)

// Source is a running server, and what to save with its store.
type Source struct {
	Dir         datadir.Dir
	WithoutKeys bool
	// Settings are in the syntax of the configuration file.
	Settings string
}

var errTooLarge = errors.New("the snapshot is larger than its limit")

// Save writes a backup that only its owner can read. The file is replaced only by a whole one.
func (s Source) Save(ctx context.Context, path string) error {
	return s.save(ctx, path, math.MaxInt64)
}

func (s Source) save(ctx context.Context, path string, limit int64) (err error) {
	if info, err := os.Stat(path); path == "-" || err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is no regular file; name a file to write", path)
	}
	server, err := admin.NewClient(s.Dir.Kubeconfig())
	if err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), draftPattern(path))
	if err != nil {
		return fmt.Errorf("cannot write to the folder of %s: %w", path, errors.Unwrap(err))
	}
	defer func() {
		if err != nil {
			// It has no name any more if only the last flush has failed.
			_ = os.Remove(draft.Name())
		}
		err = errors.Join(err, draft.Close())
	}()
	snapshot, err := server.Snapshot(ctx)
	if err != nil {
		return err
	}
	size, err := io.Copy(draft, io.LimitReader(snapshot, limit))
	if err := errors.Join(err, snapshot.Close()); err != nil {
		return fmt.Errorf("saving the snapshot: %w", err)
	}
	if size == limit {
		return errTooLarge
	}
	// Read after the snapshot, the keys include any that was rotated in meanwhile.
	extra, err := s.attachment()
	if err != nil {
		return err
	}
	if err := errors.Join(attach(draft, size, extra), draft.Sync()); err != nil {
		return err
	}
	return renameDurably(draft.Name(), path)
}

func draftPattern(path string) string { return "." + filepath.Base(path) + "-*" }

func (s Source) attachment() (attachment, error) {
	files, err := pki.Read(s.Dir.Keys())
	if err != nil {
		return attachment{}, err
	}
	keys, err := files.Parse()
	if err != nil {
		return attachment{}, fmt.Errorf("%s: %w", s.Dir.Keys(), err)
	}
	if s.WithoutKeys {
		files = nil
	}
	return attachment{Version: attachmentVersion, CAHash: trust.Hash(keys.Authority.Certificate), Keys: files, Settings: s.Settings}, nil
}

func renameDurably(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return fmt.Errorf("moving into place: %w", err)
	}
	return statefile.Flush(filepath.Dir(to))
}

func freeBytes(folder string) (int64, error) {
	var disk unix.Statfs_t
	if err := unix.Statfs(folder, &disk); err != nil {
		return 0, fmt.Errorf("reading the free space of %s: %w", folder, err)
	}
	return int64(disk.Bavail) * disk.Bsize, nil
}
