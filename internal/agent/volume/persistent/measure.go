package persistent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sync/singleflight"
	"golang.org/x/sys/unix"

	"berth/internal/agent/host/diskusage"
	"berth/internal/agent/volume"
	"berth/internal/agent/volume/localstore"
)

const (
	// answerTimeout is how long a file system may take to say how full it is.
	answerTimeout = 10 * time.Second
	// nearlyFullPercent is of what a volume can hold.
	nearlyFullPercent = 90
)

var (
	errNoAnswer      = errors.New("the server does not answer")
	errFolderMissing = errors.New("its folder is missing")
)

// Meter measures volumes. Its zero value is ready to use.
type Meter struct {
	// A call to a hung server cannot be cancelled, so each path has one at most.
	calls singleflight.Group
}

func (m *Meter) statfs(ctx context.Context, path string) (unix.Statfs_t, error) {
	answer := m.calls.DoChan(path, func() (any, error) {
		var disk unix.Statfs_t
		if err := unix.Statfs(path, &disk); err != nil {
			return disk, fmt.Errorf("asking its file system: %w", err)
		}
		return disk, nil
	})
	select {
	case result := <-answer:
		return result.Val.(unix.Statfs_t), result.Err
	case <-time.After(answerTimeout):
		return unix.Statfs_t{}, errNoAnswer
	case <-ctx.Done():
		return unix.Statfs_t{}, ctx.Err()
	}
}

// Measure takes as long as a walk through the files, unless the volume has a quota or a file system of its own.
func (m *Meter) Measure(ctx context.Context, report Report) Usage {
	usage := Usage{MeasuredAt: time.Now()}
	disk, err := m.statfs(ctx, report.Path)
	if errors.Is(err, unix.ENOENT) {
		err = errFolderMissing
	}
	if err != nil {
		usage.Problem = err.Error()
		return usage
	}
	usage.CapacityBytes = int64(disk.Blocks) * disk.Bsize
	usage.AvailableBytes = int64(disk.Bavail) * disk.Bsize
	var used diskusage.Usage
	if hasOwnFileSystem(report) {
		used = diskusage.Usage{Bytes: int64(disk.Blocks-disk.Bfree) * disk.Bsize, Inodes: int64(disk.Files - disk.Ffree)}
	} else {
		used, usage.Enforced = measureFolder(report)
		if report.SizeBytes > 0 {
			usage.CapacityBytes = report.SizeBytes
			usage.AvailableBytes = min(usage.AvailableBytes, max(report.SizeBytes-used.Bytes, 0))
		}
	}
	usage.UsedBytes = used.Bytes
	usage.UsedInodes = used.Inodes
	usage.NearlyFull = report.State == localstore.Bound && nearlyFull(usage.UsedBytes, usage.AvailableBytes)
	return usage
}

func hasOwnFileSystem(report Report) bool {
	if report.Kind == volume.KindNFS || report.Kind == volume.KindLocalPath {
		return report.Kind == volume.KindNFS
	}
	// After a failure the files still tell.
	mounted, _ := mountinfo.Mounted(report.Path)
	return mounted
}

func measureFolder(report Report) (used diskusage.Usage, enforced bool) {
	if report.entry.Name != "" {
		return report.entry.Measure()
	}
	return new(diskusage.Counter).Measure(report.Path), false
}

func nearlyFull(used, available int64) bool {
	return float64(used) >= float64(used+available)*nearlyFullPercent/100
}
