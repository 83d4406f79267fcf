package logs

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// holdTime is how long an unfinished line waits for its end. The shim's writes end anywhere, and a prompt must still get through.
	holdTime = 10 * time.Millisecond
	// maxTrimUnit is the most moved output that a spool holds, and minTrimUnit the usual block size.
	maxTrimUnit = 1 << 20
	minTrimUnit = 4 << 10
)

// ErrBusy means that another process moves the log's output.
var ErrBusy = errors.New("another process keeps the log")

// buffers are needed only while output is being moved, so the pumps share them.
type buffers struct {
	text    [chunkSize + maxText]byte
	records [chunkSize + 2*maxText]byte
}

// pump moves one container's output from its spools to its log. It is not safe for concurrent use.
type pump struct {
	folder  Folder
	spools  []*spool
	backlog backlog
	log     writer
	// markFile is also the lock, as a log must have one pump at a time.
	markFile *os.File
	// marked is set once the mark belongs to the log as it is.
	marked bool
}

// openPump takes over the folder, even if it fails. The error of a finished log is fs.ErrNotExist.
func openPump(folder Folder) (*pump, error) {
	p := &pump{folder: folder, backlog: backlog{limit: max(folder.MaxBytes*int64(folder.MaxFiles-1), chunkSize)}}
	if err := p.open(); err != nil {
		return nil, errors.Join(err, p.close())
	}
	return p, nil
}

func (p *pump) open() (err error) {
	for _, stream := range streams() {
		file, err := p.folder.open(p.folder.Spool(stream), os.O_RDWR)
		if stream == Stderr && errors.Is(err, fs.ErrNotExist) {
			break
		}
		if err != nil {
			return err
		}
		p.spools = append(p.spools, &spool{file: file, stream: stream, cuttable: !p.folder.Terminal})
	}
	p.markFile, err = p.folder.openOrCreate(p.folder.markPath(), os.O_RDWR)
	if err != nil {
		return err
	}
	if err := unix.Flock(int(p.markFile.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		if errors.Is(err, unix.EWOULDBLOCK) {
			return ErrBusy
		}
		return fmt.Errorf("locking the log: %w", err)
	}
	p.log = newWriter(p.folder)
	return p.resume()
}

// step looks at the spools and moves about one chunk. It frees the spools even if the log cannot be written, as on a full disk.
func (p *pump) step(b *buffers) error {
	errs := []error{p.backlog.list(p.spools, b.text[:])}
	if p.backlog.dropExcess(b.text[:]) {
		// No file has a gap then, and those from before it are gone by the time that the backlog has been moved.
		errs = append(errs, p.rotate())
	}
	errs = append(errs, p.trim())
	for moved := int64(0); moved < chunkSize && len(p.backlog.chunks) > 0; {
		c := p.backlog.take()
		errs = append(errs, p.move(c.spool, c.time, p.folder.Terminal, b))
		moved += c.size
	}
	return errors.Join(append(errs, p.moveHeld(holdTime, b), p.trim())...)
}

// moveHeld moves the unfinished lines that have waited for so long.
func (p *pump) moveHeld(wait time.Duration, b *buffers) (err error) {
	for _, s := range p.spools {
		if !s.heldSince.IsZero() && s.due == s.listed && time.Since(s.heldSince) >= wait {
			err = errors.Join(err, p.move(s, time.Now(), true, b))
		}
	}
	return err
}

func (p *pump) holds() bool {
	for _, s := range p.spools {
		if !s.heldSince.IsZero() {
			return true
		}
	}
	return false
}

// move writes what is due as records. It leaves an unfinished line unless it is asked for all.
func (p *pump) move(s *spool, stamp time.Time, all bool, b *buffers) error {
	prefix := recordPrefix(stamp, s.stream)
	var errs []error
	for s.position < s.due {
		text, err := s.read(b.text[:], s.position, s.due)
		if err != nil {
			s.position = s.due
			errs = append(errs, err)
			break
		}
		from := s.position
		errs = append(errs, p.writeLines(s, prefix, text, all, b.records[:0]))
		if s.position == from {
			break
		}
		s.heldSince = time.Time{}
	}
	if s.position >= s.due {
		s.heldSince = time.Time{}
	} else if s.heldSince.IsZero() {
		s.heldSince = time.Now()
	}
	return errors.Join(errs...)
}

// writeLines takes the text at the spool's position, and moves that past what it has written or has had to drop.
func (p *pump) writeLines(s *spool, prefix string, text []byte, all bool, records []byte) error {
	var failure error
	// The records so far hold text[:taken].
	taken := 0
	flush := func() {
		if taken == 0 {
			return
		}
		err := p.write(records)
		s.position += int64(taken)
		if err == nil {
			s.midLine = text[taken-1] != '\n'
		} else {
			failure = err
		}
		text, taken, records = text[taken:], 0, records[:0]
	}
	for taken < len(text) {
		piece := text[taken:min(taken+maxText, len(text))]
		if newline := bytes.IndexByte(piece, '\n'); newline >= 0 {
			piece = piece[:newline+1]
		} else if len(piece) < maxText && !all {
			break
		}
		full := p.log.size+int64(len(records)+len(piece)+recordOverhead+1) > p.folder.MaxBytes
		if startsLongLine := len(piece) == maxText && (taken == 0 && !s.midLine || taken > 0 && text[taken-1] == '\n'); startsLongLine {
			// A line in two files would lose its start with the older.
			full = full || p.log.size+int64(len(records)) > p.folder.MaxBytes-p.folder.MaxBytes/8
		}
		if full || len(records) >= chunkSize {
			flush()
		}
		if full {
			if err := p.rotate(); err != nil {
				s.position += int64(len(text))
				p.marked = false
				return err
			}
		}
		records = appendRecord(records, prefix, piece)
		taken += len(piece)
	}
	flush()
	return failure
}

func (p *pump) write(records []byte) error {
	if !p.marked {
		// Without the mark, a crash may repeat output, which is better than dropping it now.
		p.marked = p.storeMark() == nil
	}
	err := p.log.write(records)
	if err != nil {
		p.marked = false
	}
	return err
}

func (p *pump) rotate() error {
	// The records that would tell a successor the position are about to leave the current file.
	stored := p.storeMark()
	p.marked = false
	if p.log.size == 0 {
		return stored
	}
	return p.log.rotate()
}

// trim keeps the log and its spools within the cap together.
func (p *pump) trim() error {
	unit := int64(minTrimUnit)
	for unit < maxTrimUnit && unit*16 <= p.folder.MaxBytes {
		unit *= 2
	}
	var errs []error
	var spooled int64
	for _, s := range p.spools {
		errs = append(errs, s.trim(unit, p.storeMark))
		spooled += s.listed - s.freed
	}
	return errors.Join(append(errs, p.log.shrink(spooled))...)
}

// finish moves all that the spools hold, for a container that writes no more.
func (p *pump) finish(b *buffers) error {
	err := p.backlog.list(p.spools, b.text[:])
	for end := p.backlog.end(); p.backlog.taken < end; {
		if failure := p.step(b); failure != nil {
			err = failure
		}
	}
	return errors.Join(err, p.moveHeld(0, b))
}

func (p *pump) close() error {
	var errs []error
	if p.marked {
		// This spares the successor the replay.
		errs = append(errs, p.storeMark())
	}
	errs = append(errs, p.log.close())
	for _, s := range p.spools {
		errs = append(errs, s.file.Close())
		if s.pipe != nil {
			errs = append(errs, s.pipe.Close())
		}
	}
	if p.markFile != nil {
		errs = append(errs, p.markFile.Close())
	}
	p.folder.Close()
	return errors.Join(errs...)
}

// Finish moves a log's last output in this process, for when there is no helper. It takes over the folder.
func Finish(folder Folder) error {
	p, err := openPump(folder)
	if err != nil {
		return err
	}
	return errors.Join(p.finish(new(buffers)), p.close())
}
