package logs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// writer appends to a log's current file, and rotates it.
type writer struct {
	folder Folder
	// current is nil until it is first written.
	current *os.File
	size    int64
	// sequence is the number that the current file gets when it is rotated.
	sequence int
	// rotated are the older files, oldest first.
	rotated []rotatedFile
}

type rotatedFile struct {
	sequence int
	size     int64
}

func newWriter(folder Folder) writer {
	sizeOf := func(path string) int64 {
		info, err := folder.root.Stat(filepath.Base(path))
		if err != nil {
			return 0
		}
		return info.Size()
	}
	sequences := folder.rotatedSequences()
	w := writer{folder: folder, size: sizeOf(folder.Path), sequence: nextSequence(sequences)}
	for _, sequence := range sequences {
		w.rotated = append(w.rotated, rotatedFile{sequence: sequence, size: sizeOf(folder.rotated(sequence))})
	}
	return w
}

// write stores all of the records or none.
func (w *writer) write(records []byte) (err error) {
	if w.current == nil {
		w.current, err = w.folder.openCurrent()
		if err != nil {
			return err
		}
	}
	if _, err := w.current.Write(records); err != nil {
		return errors.Join(fmt.Errorf("writing the log: %w", err), w.current.Truncate(w.size))
	}
	w.size += int64(len(records))
	return nil
}

func (w *writer) rotate() error {
	err := w.folder.root.Rename(filepath.Base(w.folder.Path), filepath.Base(w.folder.rotated(w.sequence)))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("rotating the log: %w", err)
	}
	// A file that somebody has removed is only begun anew.
	if err == nil {
		w.rotated = append(w.rotated, rotatedFile{sequence: w.sequence, size: w.size})
		w.sequence++
	}
	w.size = 0
	// A reader that follows the name finds the next file at once.
	return errors.Join(w.close(), w.shrink(0), w.write(nil))
}

// shrink removes the oldest files until there are few enough, and until they fit the cap together with the spools.
func (w *writer) shrink(spooled int64) error {
	used := w.size + spooled
	for _, file := range w.rotated {
		used += file.size
	}
	for len(w.rotated) > 0 && (len(w.rotated) >= w.folder.MaxFiles || used > w.folder.MaxBytes*int64(w.folder.MaxFiles)) {
		oldest := &w.rotated[0]
		if len(w.rotated) == 1 {
			return w.empty(oldest)
		}
		used -= oldest.size
		w.rotated = w.rotated[1:]
		if err := w.folder.remove(w.folder.rotated(oldest.sequence)); err != nil {
			return err
		}
	}
	return nil
}

// empty is for the newest rotated file, whose name tells readers the number of the current one.
func (w *writer) empty(file *rotatedFile) error {
	if file.size == 0 {
		return nil
	}
	file.size = 0
	emptied, err := w.folder.open(w.folder.rotated(file.sequence), os.O_WRONLY)
	if err != nil {
		return err
	}
	if err := errors.Join(emptied.Truncate(0), emptied.Close()); err != nil {
		return fmt.Errorf("emptying a file of the log: %w", err)
	}
	return nil
}

func (w *writer) close() error {
	current := w.current
	w.current = nil
	if current == nil {
		return nil
	}
	if err := current.Close(); err != nil {
		return fmt.Errorf("closing the log: %w", err)
	}
	return nil
}
