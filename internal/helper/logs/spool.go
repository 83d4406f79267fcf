package logs

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// spool is the file of one stream. Its offsets are in the order freed, position, due, listed.
type spool struct {
	file   *os.File
	stream Stream
	// freed is how far the file has no data any more, and position how far its output is in the log.
	freed, position int64
	// due is how far chunks have left the backlog, and listed how far they have entered it.
	due, listed int64
	// midLine means that the stream's last record is a part of a line.
	midLine bool
	// heldSince is when the unfinished line between position and due was found. It is zero if there is none.
	heldSince time.Time
	// cutting is the length that is being cut from the file's start, or 0.
	cutting int64
	// cuttable is false once the file system has refused that, and for a file that is written by position.
	cuttable bool
	// pipe, if there is one, is where the shim gets the stream. It is read only once draining is set.
	pipe     *os.File
	draining bool
}

func (s *spool) seek(position int64) {
	s.position, s.due, s.listed = position, position, position
	s.heldSince = time.Time{}
}

// firstData is the offset behind the hole at the file's start.
func (s *spool) firstData() int64 {
	offset, err := unix.Seek(int(s.file.Fd()), 0, unix.SEEK_DATA)
	if errors.Is(err, unix.ENXIO) {
		offset, _ = s.file.Seek(0, io.SeekEnd)
	}
	return max(offset, 0)
}

func (s *spool) read(buffer []byte, from, to int64) ([]byte, error) {
	n, err := s.file.ReadAt(buffer[:min(to-from, int64(len(buffer)))], from)
	if n == 0 && err != nil {
		return nil, fmt.Errorf("reading the spool: %w", err)
	}
	return buffer[:n], nil
}

// skip passes over all that is due, and the rest of a line that this has cut. A line that the log has begun keeps its newline.
func (s *spool) skip(buffer []byte) {
	s.position = max(s.position, s.due)
	s.heldSince = time.Time{}
	// Output that cannot be read has no line to finish.
	text, _ := s.read(buffer, s.position-1, s.listed)
	if newline := bytes.IndexByte(text, '\n'); newline >= 0 {
		s.position += int64(newline)
		if s.midLine {
			s.position--
		}
	}
}

// trim frees whole units of moved output without racing the shim. It punches a hole, and where the file system
// can, cuts that out. Before each change it stores the offsets, and the hole tells a successor whether the cut was made.
func (s *spool) trim(unit int64, store func() error) error {
	// A cut must end before the end of the file.
	end := (s.position - 1) / unit * unit
	if end <= s.freed {
		return nil
	}
	// A full disk may refuse this, and is no reason to fill it further.
	stored := store()
	s.freed = end
	if err := unix.Fallocate(int(s.file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, end); err != nil {
		return fmt.Errorf("freeing the spool: %w", err)
	}
	if !s.cuttable || stored != nil {
		return stored
	}
	s.cutting = end
	if err := store(); err != nil {
		s.cutting = 0
		return err
	}
	switch err := unix.Fallocate(int(s.file.Fd()), unix.FALLOC_FL_COLLAPSE_RANGE, 0, end); {
	case err == nil:
		s.freed = 0
		s.position -= end
		s.due -= end
		s.listed -= end
	case errors.Is(err, unix.EOPNOTSUPP), errors.Is(err, unix.EINVAL):
		s.cuttable = false
	}
	s.cutting = 0
	return store()
}
