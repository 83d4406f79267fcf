package docker

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"berth/runtime/internal/logview"
)

// logFiles reads the json-file driver's files: PATH, and the rotated PATH.1, PATH.2 and so on, of which the highest is the oldest.
type logFiles struct {
	path string
	view *logview.View
	// newest is the last file that has been read, up to offset. It is nil at first.
	newest *os.File
	offset int64
	// gap, if it is not 0, is the place of the first unread file that may not follow on the one before.
	gap int
	// rotatedAway is set if the last file whose successor was asked for has been removed.
	rotatedAway bool
}

func (l *logFiles) close() {
	if l.newest != nil {
		_ = l.newest.Close()
	}
}

// show passes what has not been read to the view.
func (l *logFiles) show(finished bool) error {
	files, err := l.unread()
	if len(files) == 0 {
		return err
	}
	l.newest = files[len(files)-1]
	defer func() {
		for _, file := range files[:len(files)-1] {
			_ = file.Close()
		}
	}()
	if err != nil {
		return err
	}
	// The files are measured after the last is open, as only one that had been rotated by then has its real end.
	spans := make([]logview.Span, len(files))
	for i, file := range files {
		spans[i], err = logview.NewSpan(file, l.offset)
		if err != nil {
			return err
		}
		l.offset = 0
	}
	if l.gap > 0 {
		err = l.view.Show(spans[:l.gap], false)
		l.view.NoteGap()
		spans, l.gap = spans[l.gap:], 0
	}
	err = errors.Join(err, l.view.Show(spans, finished))
	l.offset = spans[len(spans)-1].From
	return err
}

// unread returns the newest file that has been read, and all after it.
func (l *logFiles) unread() (files []*os.File, err error) {
	file := l.newest
	if file == nil {
		file, err = l.oldest()
	}
	for ; file != nil; file, err = l.successor(file) {
		if len(files) > 0 && l.rotatedAway && l.newest != nil {
			l.gap = len(files)
		}
		files = append(files, file)
	}
	return files, err
}

func (l *logFiles) name(age int) string {
	if age == 0 {
		return l.path
	}
	return fmt.Sprintf("%s.%d", l.path, age)
}

// maxAge is at least that of the oldest file, even while a rotation has left a gap in the numbers.
func (l *logFiles) maxAge() int {
	rotated, _ := filepath.Glob(l.path + ".*")
	return len(rotated) + 1
}

// oldest returns nil if there is no file.
func (l *logFiles) oldest() (*os.File, error) {
	for age := l.maxAge(); age >= 0; age-- {
		if file, err := l.open(age); file != nil || err != nil {
			return file, err
		}
	}
	return nil, nil
}

func (l *logFiles) open(age int) (*os.File, error) {
	file, err := os.Open(l.name(age))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("opening the log: %w", err)
	}
	return file, nil
}

// successor opens the next newer file, or returns nil if there is none yet. A rotation renames from the oldest
// to the newest, so a file that is still in its place after the open proves that the next was as well.
func (l *logFiles) successor(file *os.File) (*os.File, error) {
	for {
		own, err := file.Stat()
		if err != nil {
			return nil, fmt.Errorf("looking at the log: %w", err)
		}
		if own.Sys().(*syscall.Stat_t).Nlink == 0 {
			l.rotatedAway = true
			return l.oldest()
		}
		l.rotatedAway = false
		isOwn := func(age int) bool {
			info, err := os.Stat(l.name(age))
			return err == nil && os.SameFile(info, own)
		}
		// A file only ever gets older, so a search from the newest cannot miss it.
		age, maxAge := 0, l.maxAge()
		for age <= maxAge && !isOwn(age) {
			age++
		}
		if age == 0 || age > maxAge {
			return nil, nil
		}
		next, err := l.open(age - 1)
		if next == nil && err == nil && age > 1 {
			// A rotation has moved this file, and not yet the next.
			next, err = l.open(age - 2)
			if l.exists(age - 1) {
				// Closing no file is harmless.
				_ = next.Close()
				continue
			}
		}
		if next == nil || isOwn(age) {
			return next, err
		}
		_ = next.Close()
	}
}

func (l *logFiles) exists(age int) bool {
	_, err := os.Stat(l.name(age))
	return err == nil
}
