package localstore

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"berth/internal/agent/host/diskusage"
	"berth/internal/agent/volume/safefs"
)

// Berth's projects have numbers far above those that people and the kubelet give out.
const firstProject, projects = 0x62000000, 1 << 24

// From linux/quota.h, linux/dqblk_xfs.h and linux/fs.h, of which x/sys lacks these.
const (
	projectQuota    = 2
	getQuota        = 0x800007
	setQuota        = 0x800008
	getQuotaState   = 'X'<<8 + 5
	projectEnforced = 1 << 5
	blockLimits     = 1
	quotaBlock      = 1024
	getAttributes   = 0x801c581f
	setAttributes   = 0x401c5820
	inheritProject  = 0x200
)

// quota is struct if_dqblk.
type quota struct {
	hardBlocks, softBlocks, bytes uint64
	_, _, inodes                  uint64
	_, _                          uint64
	valid                         uint32
}

// quotaState is struct fs_quota_stat.
type quotaState struct {
	_     int16
	flags uint16
	_     [128]byte
}

// attributes is struct fsxattr.
type attributes struct {
	flags, extentSize, extents, project, cowExtentSize uint32
	_                                                  [8]byte
}

func quotactl[T quota | quotaState](dir *os.File, command, project uint32, value *T) error {
	_, _, errno := unix.Syscall6(unix.SYS_QUOTACTL_FD, dir.Fd(), uintptr(command<<8|projectQuota), uintptr(project), uintptr(unsafe.Pointer(value)), 0, 0)
	if errno != 0 {
		return fmt.Errorf("calling quotactl: %w", errno)
	}
	return nil
}

func attributesCall(file *os.File, request uintptr, value *attributes) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, file.Fd(), request, uintptr(unsafe.Pointer(value))); errno != 0 {
		return fmt.Errorf("calling ioctl: %w", errno)
	}
	return nil
}

// withProject does nothing on a file system that enforces no project quotas. project is 0 for data that has none of Berth's.
func withProject(entry Entry, use func(data *os.File, project uint32) error) error {
	data, err := os.Open(entry.Data())
	if err != nil {
		return fmt.Errorf("opening the volume: %w", err)
	}
	defer func() { _ = data.Close() }()
	var state quotaState
	if quotactl(data, getQuotaState, 0, &state) != nil || state.flags&projectEnforced == 0 {
		return nil
	}
	var found attributes
	if err := attributesCall(data, getAttributes, &found); err != nil {
		return fmt.Errorf("reading the volume's project: %w", err)
	}
	if found.project < firstProject || found.project >= firstProject+projects {
		return use(data, 0)
	}
	return use(data, found.project)
}

// limit has the file system enforce an entry's size, if it can. A size of 0 is no limit. It needs the store's lock.
func (s Store) limit(entry Entry) error {
	return withProject(entry, func(data *os.File, project uint32) (err error) {
		if project == 0 {
			// A file that a pod made meanwhile would be left out.
			if s.checkNoPodUses(entry) != nil {
				return nil
			}
			project, err = assignProject(data)
			if err != nil {
				return fmt.Errorf("giving the volume a project for its quota: %w", err)
			}
		}
		return setLimit(data, project, entry.Size)
	})
}

// liftLimit frees the project of data that is about to be removed.
func liftLimit(entry Entry) error {
	err := withProject(entry, func(data *os.File, project uint32) error {
		if project == 0 {
			return nil
		}
		return setLimit(data, project, 0)
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func setLimit(data *os.File, project uint32, size int64) error {
	blocks := (uint64(size) + quotaBlock - 1) / quotaBlock
	if err := quotactl(data, setQuota, project, &quota{hardBlocks: blocks, softBlocks: blocks, valid: blockLimits}); err != nil {
		return fmt.Errorf("setting the volume's quota: %w", err)
	}
	return nil
}

// assignProject marks the top folder last, so that a crash has it start over.
func assignProject(data *os.File) (project uint32, err error) {
	project, err = unusedProject(data)
	if err != nil {
		return 0, err
	}
	atTop := true
	err = safefs.Walk(data.Name(), func(path string) error {
		if atTop {
			atTop = false
			return nil
		}
		return joinProject(path, project)
	})
	if err != nil {
		return 0, err
	}
	return project, joinProject(data.Name(), project)
}

func unusedProject(data *os.File) (uint32, error) {
	for {
		project := firstProject + rand.Uint32N(projects)
		var used quota
		// XFS has no entry for a project that was never used.
		if err := quotactl(data, getQuota, project, &used); err != nil && !errors.Is(err, unix.ENOENT) {
			return 0, err
		}
		if used.inodes == 0 && used.hardBlocks == 0 && used.softBlocks == 0 {
			return project, nil
		}
	}
}

func joinProject(path string, project uint32) error {
	info, err := os.Stat(path)
	if err != nil {
		return fmt.Errorf("looking at a file: %w", err)
	}
	// The others cannot be opened for this, and hold no data.
	if !info.IsDir() && !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("opening a file: %w", err)
	}
	defer func() { _ = file.Close() }()
	var changed attributes
	if err := attributesCall(file, getAttributes, &changed); err != nil {
		return err
	}
	changed.project = project
	if info.IsDir() {
		changed.flags |= inheritProject
	}
	return attributesCall(file, setAttributes, &changed)
}

// Measure asks the file system where that enforces the entry's size, and otherwise goes through the files.
func (e Entry) Measure() (usage diskusage.Usage, enforced bool) {
	// After a failure the files still tell.
	_ = withProject(e, func(data *os.File, project uint32) error {
		var used quota
		if project != 0 && quotactl(data, getQuota, project, &used) == nil {
			usage = diskusage.Usage{Bytes: int64(used.bytes), Inodes: int64(used.inodes)}
			enforced = used.hardBlocks > 0
		}
		return nil
	})
	if enforced {
		return usage, true
	}
	return new(diskusage.Counter).Measure(e.Data()), false
}
