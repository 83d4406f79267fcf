// Package logs turns containers' raw output into timestamped, rotated files in the CRI log format.
//
// containerd's shim appends each stream to a spool file, so a container never waits for Berth. The Keeper
// moves the output from there as it comes, and cuts the spools back.
package logs

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// Log is the place and size of one container's log. It is stored in a label.
type Log struct {
	Path string `json:"path"`
	// WorkPath begins the names of the spools and the position, in the same folder. In format 1, Path does.
	WorkPath string `json:"workPath,omitempty"`
	MaxBytes int64  `json:"maxBytes"`
	MaxFiles int    `json:"maxFiles"`
	// Terminal marks a spool that the shim writes by position and not by appending.
	Terminal bool `json:"terminal,omitempty"`
	// Pipes are not in the label, as they are known only once the shim runs.
	Pipes [2]Pipe `json:"pipes,omitzero"`
	// Container is the ID of the one with that label.
	Container string `json:"-"`
}

// Spool is the file to which the shim writes a stream. A container with a terminal, or
// one started at format version 1, has all its output in that of Stdout.
func (l Log) Spool(stream Stream) string {
	if stream == Stderr {
		return l.workPath() + ".stderr.spool"
	}
	return l.workPath() + ".spool"
}

func (l Log) workPath() string { return cmp.Or(l.WorkPath, l.Path) }

func (l Log) markPath() string { return l.workPath() + ".position" }

// Finished reports whether all output has been moved, and no more will come.
func (l Log) Finished() bool {
	_, err := os.Lstat(l.Spool(Stdout))
	return errors.Is(err, fs.ErrNotExist)
}

// Folder is the open folder of a log. The helper gets it as a descriptor, as it may not pass through the folders above.
// No symlink leads out of it, so root can use what the helper has written.
type Folder struct {
	Log
	root *os.Root
}

// Open opens the log's folder by its path.
func (l Log) Open() (Folder, error) { return l.openAt(filepath.Dir(l.Path)) }

// OpenFrom opens the log's folder through a descriptor, which stays the caller's.
func (l Log) OpenFrom(folder *os.File) (Folder, error) { return l.openAt(pathOf(folder)) }

func (l Log) openAt(path string) (Folder, error) {
	root, err := os.OpenRoot(path)
	if err != nil {
		return Folder{}, fmt.Errorf("opening the log's folder: %w", err)
	}
	return Folder{Log: l, root: root}, nil
}

func pathOf(file *os.File) string { return "/proc/self/fd/" + strconv.Itoa(int(file.Fd())) }

// Close cannot fail, as nothing is written through the folder itself.
func (f Folder) Close() { _ = f.root.Close() }

// open takes a path in the folder. O_NONBLOCK keeps a FIFO in a file's place from holding up the caller.
func (f Folder) open(path string, flags int) (*os.File, error) {
	file, err := f.root.OpenFile(filepath.Base(path), flags|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return nil, fmt.Errorf("opening a file of the log: %w", err)
	}
	if f.isPlanted(file) {
		return nil, errors.Join(fmt.Errorf("%s is a hard link to another user's file", path), file.Close())
	}
	return file, nil
}

// isPlanted is for a machine without fs.protected_hardlinks, on which the helper could have root use any file for it.
func (f Folder) isPlanted(file *os.File) bool {
	var own syscall.Stat_t
	if syscall.Fstat(int(file.Fd()), &own) != nil || own.Nlink <= 1 {
		return false
	}
	folder, err := f.root.Stat(".")
	return err != nil || folder.Sys().(*syscall.Stat_t).Gid != own.Uid
}

// openOrCreate passes O_CREAT only for a missing file. In a sticky folder, fs.protected_regular refuses it for another user's.
func (f Folder) openOrCreate(path string, flags int) (*os.File, error) {
	file, err := f.open(path, flags)
	if errors.Is(err, fs.ErrNotExist) {
		return f.open(path, flags|os.O_CREATE)
	}
	return file, err
}

func (f Folder) remove(path string) error {
	if err := f.root.Remove(filepath.Base(path)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("removing a file of the log: %w", err)
	}
	return nil
}

// CreateSpools must come before the shim starts. They are new files, as the helper may have had the folder for an earlier run,
// and could swap one of its own for a symlink before the shim opens it.
func (f Folder) CreateSpools() error {
	for _, stream := range streams() {
		if err := f.remove(f.Spool(stream)); err != nil {
			return err
		}
		file, err := f.open(f.Spool(stream), os.O_WRONLY|os.O_CREATE|os.O_EXCL)
		if err != nil {
			return err
		}
		if err := file.Close(); err != nil {
			return fmt.Errorf("creating a spool: %w", err)
		}
	}
	return nil
}

// openCurrent lets all read it who may enter the folder above, which is what keeps others out.
func (f Folder) openCurrent() (*os.File, error) {
	file, err := f.openOrCreate(f.Path, os.O_WRONLY|os.O_APPEND)
	if err != nil {
		return nil, err
	}
	if err := file.Chmod(0o644); err != nil {
		return nil, errors.Join(fmt.Errorf("setting the log's mode: %w", err), file.Close())
	}
	return file, nil
}

// RemoveSpools makes the log a finished one.
func (f Folder) RemoveSpools() error {
	return errors.Join(f.remove(f.Spool(Stdout)), f.remove(f.Spool(Stderr)), f.remove(f.markPath()))
}

// Grant lets a user, whose group has the same number, keep the log. It must come after the shim has opened the spools.
// The folder becomes sticky, so that this user cannot replace the container's other files.
func (f Folder) Grant(user int) error {
	var errs []error
	paths := []string{f.Path, f.Spool(Stdout), f.Spool(Stderr), f.markPath()}
	for _, sequence := range f.rotatedSequences() {
		paths = append(paths, f.rotated(sequence))
	}
	for _, path := range paths {
		file, err := f.open(path, os.O_RDONLY)
		if err == nil {
			err = errors.Join(file.Chown(user, user), file.Close())
		}
		errs = append(errs, err)
	}
	errs = append(errs, f.root.Chown(".", -1, user), f.root.Chmod(".", 0o775|fs.ModeSticky))
	errs = slices.DeleteFunc(errs, func(err error) bool { return errors.Is(err, fs.ErrNotExist) })
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("giving the helper the log's files: %w", err)
	}
	return nil
}

func (l Log) rotated(sequence int) string { return l.Path + "." + strconv.Itoa(sequence) }

// rotatedSequences are in rising order.
func (f Folder) rotatedSequences() (sequences []int) {
	// A folder that cannot be read has no rotated files to offer.
	entries, _ := fs.ReadDir(f.root.FS(), ".")
	for _, entry := range entries {
		suffix, ours := strings.CutPrefix(entry.Name(), filepath.Base(f.Path)+".")
		if sequence, err := strconv.Atoi(suffix); ours && err == nil {
			sequences = append(sequences, sequence)
		}
	}
	slices.Sort(sequences)
	return sequences
}

// nextSequence is the number that the current file gets when it is rotated.
func nextSequence(rotated []int) int {
	if len(rotated) == 0 {
		return 1
	}
	return rotated[len(rotated)-1] + 1
}

// File is an open file of a log. Its Sequence stays the same when it is rotated.
type File struct {
	*os.File
	Sequence int
}

// Files opens those from a sequence number on, oldest first. It takes no lock, so a slow reader cannot hold up the helper.
func (f Folder) Files(from int) (files []File, err error) {
	add := func(path string, sequence int) error {
		file, err := f.open(path, os.O_RDONLY)
		if err == nil {
			files = append(files, File{File: file, Sequence: sequence})
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}
	rotated := f.rotatedSequences()
	for {
		sequence := nextSequence(rotated)
		if err := add(f.Path, sequence); err != nil {
			return nil, err
		}
		rotated = f.rotatedSequences()
		if nextSequence(rotated) == sequence {
			break
		}
		// A rotation has come between, so the file's number is not known.
		CloseFiles(files)
		files = nil
	}
	for _, sequence := range slices.Backward(rotated) {
		if sequence < from {
			break
		}
		if err := add(f.rotated(sequence), sequence); err != nil {
			CloseFiles(files)
			return nil, err
		}
	}
	slices.Reverse(files)
	return files, nil
}

// CloseFiles cannot fail, as they were only read.
func CloseFiles(files []File) {
	for _, file := range files {
		_ = file.Close()
	}
}
