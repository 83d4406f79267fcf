package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"berth/internal/agent/host/pressure"
)

func (e examination) checkDisk() []Finding {
	findings := e.checkFolder("the root folder", e.Root, pressure.NodeBytes, pressure.NodeInodes)
	if found, err := e.runtime(); err == nil {
		return slices.Concat(findings, e.checkFolder("the images' folder", found.ImageDir, pressure.ImageBytes, pressure.ImageInodes))
	} else if deniedToUser(err) {
		return slices.Concat(findings, needsRoot("where the runtime keeps its images"))
	}
	return append(findings, Finding{Unchecked, "only the runtime can tell where it keeps its images", "fix the runtime first"})
}

func (e examination) checkFolder(what, path string, byteSignal, inodeSignal pressure.Signal) []Finding {
	what += " " + path
	// A folder that has yet to be made will be on its parent's disk.
	info, err := os.Stat(path)
	for (errors.Is(err, fs.ErrNotExist) || deniedToUser(err)) && path != filepath.Dir(path) {
		path = filepath.Dir(path)
		info, err = os.Stat(path)
	}
	if err != nil || !info.IsDir() {
		return failed(what+" is not a folder", "remove the file that is in its way, or choose another folder")
	}
	if errors.Is(unix.Access(path, unix.W_OK), unix.EROFS) {
		return failed(what+" is on a read-only file system", "mount that for writing, or choose another folder")
	}
	bytes, inodes, err := pressure.MeasureDisk(path)
	if err != nil {
		return failed(err.Error(), "look in dmesg for errors of that disk")
	}
	state := fmt.Sprintf("%s has %.1f of %.1f GiB free", what, float64(bytes.Available)/(1<<30), float64(bytes.Capacity)/(1<<30))
	if shortages := e.Eviction.Thresholds.Shortages(map[pressure.Signal]pressure.Level{byteSignal: bytes, inodeSignal: inodes}); len(shortages) > 0 {
		return failed(fmt.Sprintf("%s, and %s, so pods are evicted and none starts", state, shortages[0]), "free some space, or lower --eviction-hard")
	}
	if bytes.Capacity > 0 && bytes.Available == 0 || inodes.Capacity > 0 && inodes.Available == 0 {
		return failed(what+" is on a full disk", "free some space")
	}
	return fine(state)
}
