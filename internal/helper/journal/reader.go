package journal

import (
	"bufio"
	"encoding/json"
	"io"
	"io/fs"
	"os"
)

// Reader is the helper's end of a file. It is not safe for concurrent use.
type Reader[Line any] struct {
	Folder *os.Root
	Name   string

	// file stays open, so that its successor cannot get its inode number.
	file     *os.File
	identity fs.FileInfo
	offset   int64
}

// Read passes on the lines that have come since the last call. It calls reset first if the file has been written anew.
// It costs one system call if there are none. After a failure it passes on nothing.
func (r *Reader[Line]) Read(reset func(), take func(*Line)) {
	info, err := r.Folder.Stat(r.Name)
	if err != nil {
		return
	}
	if r.file == nil || !os.SameFile(info, r.identity) {
		info, err = r.reopen()
		if err != nil {
			return
		}
		reset()
	}
	if info.Size() == r.offset {
		return
	}
	for lines := bufio.NewReader(io.NewSectionReader(r.file, r.offset, info.Size()-r.offset)); ; {
		// A line without its newline is still being written.
		text, err := lines.ReadBytes('\n')
		if err != nil {
			return
		}
		r.offset += int64(len(text))
		if line := new(Line); json.Unmarshal(text, line) == nil {
			take(line)
		}
	}
}

//nolint:wrapcheck // Nobody is told of these errors.
func (r *Reader[Line]) reopen() (fs.FileInfo, error) {
	file, err := r.Folder.Open(r.Name)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	if r.file != nil {
		_ = r.file.Close()
	}
	r.file, r.identity, r.offset = file, info, 0
	return info, nil
}

// Found reports whether Read has ever found the file.
func (r *Reader[Line]) Found() bool { return r.file != nil }
