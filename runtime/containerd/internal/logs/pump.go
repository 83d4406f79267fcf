package logs

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"berth/internal/mailbox"
	"berth/runtime"
)

const (
	// chunkSize is the most that one record holds.
	chunkSize = 16 << 10
	// trimUnit is how much moved output a spool may hold. It is a multiple of every block size.
	trimUnit = 1 << 20
)

// pump moves one spool's output to its log.
type pump struct {
	Log
	written mailbox.Signal
	done    chan struct{}

	mu    sync.Mutex
	spool *os.File
	// mark stores position. It is written after the log, so a crash can repeat output but not lose any.
	mark *os.File
	// position is how far the spool has been moved, and trimmed how far it has been freed.
	position, trimmed int64
	current           *os.File
	size              int64
	// sequence is the number that the current file gets when it is rotated.
	sequence int
	// grown is closed and replaced when the log changes.
	grown chan struct{}
}

func (l Log) markPath() string { return l.Path + ".position" }

func openPump(log Log) (_ *pump, err error) {
	p := &pump{Log: log, written: mailbox.NewSignal(), done: make(chan struct{}), grown: make(chan struct{}), sequence: log.nextSequence()}
	p.spool, err = os.OpenFile(log.Spool(), os.O_RDWR, 0)
	if err != nil {
		return nil, fmt.Errorf("opening the spool: %w", err)
	}
	p.mark, err = os.OpenFile(log.markPath(), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, errors.Join(err, p.spool.Close())
	}
	// A new or damaged mark means starting from the beginning.
	_ = binary.Read(p.mark, binary.LittleEndian, &p.position)
	if info, err := os.Stat(log.Path); err == nil {
		p.size = info.Size()
	}
	return p, nil
}

func (p *pump) run(log *slog.Logger) {
	for failing := false; ; {
		select {
		case <-p.done:
			return
		case <-p.written:
		}
		err := p.catchUp()
		if err != nil && !failing {
			log.Warn("cannot store a container's output; it is dropped until this passes", "path", p.Path, "error", err)
		}
		failing = err != nil
	}
}

func (p *pump) closed() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func (p *pump) catchUp() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed() {
		return nil
	}
	return p.move()
}

// move takes what the spool holds now. It frees the spool even if the log cannot be written, as on a full disk.
func (p *pump) move() error {
	info, err := p.spool.Stat()
	if err != nil {
		return fmt.Errorf("measuring the spool: %w", err)
	}
	if info.Size() == p.position {
		return nil
	}
	if p.position < 0 || p.position > info.Size() {
		p.position = 0
	}
	// Of a backlog, what would be rotated away at once is not copied.
	p.position = max(p.position, info.Size()-p.MaxBytes*int64(p.MaxFiles))
	// The spool's own time is right for output that came while the agent was down, but is a coarse clock.
	stamp := time.Now()
	if stamp.Sub(info.ModTime()) > time.Second {
		stamp = info.ModTime()
	}
	err = p.copyRecords(io.NewSectionReader(p.spool, p.position, info.Size()-p.position), info.Size()-p.position, stamp)
	p.position = info.Size()
	close(p.grown)
	p.grown = make(chan struct{})
	return errors.Join(err, p.trim())
}

// copyRecords writes "TIME stdout F TEXT" for each line, with P for a part that the next record continues.
func (p *pump) copyRecords(from io.Reader, size int64, stamp time.Time) error {
	prefix := stamp.UTC().Format(runtime.LogTimeFormat) + " stdout "
	chunk := make([]byte, min(size, chunkSize))
	var records []byte
	for {
		n, err := from.Read(chunk)
		if n == 0 && errors.Is(err, io.EOF) {
			return p.write(records)
		}
		if n == 0 && err != nil {
			return fmt.Errorf("reading the spool: %w", err)
		}
		for line := range bytes.Lines(chunk[:n]) {
			if full := p.size+int64(len(records)+len(prefix)+len(line)+3) > p.MaxBytes; full || len(records) > 4*chunkSize {
				if err := p.write(records); err != nil {
					return err
				}
				records = records[:0]
				if full && p.size > 0 {
					if err := p.rotate(); err != nil {
						return err
					}
				}
			}
			records = append(records, prefix...)
			if line[len(line)-1] == '\n' {
				records = append(append(records, "F "...), line...)
			} else {
				records = append(append(append(records, "P "...), line...), '\n')
			}
		}
	}
}

func (p *pump) write(records []byte) (err error) {
	if p.current == nil {
		p.current, err = os.OpenFile(p.Path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return fmt.Errorf("opening the log: %w", err)
		}
	}
	if _, err := p.current.Write(records); err != nil {
		return fmt.Errorf("writing the log: %w", err)
	}
	p.size, err = p.current.Seek(0, io.SeekEnd)
	if err != nil {
		return fmt.Errorf("measuring the log: %w", err)
	}
	return nil
}

func (p *pump) rotate() error {
	err := errors.Join(p.current.Close(), os.Rename(p.Path, p.rotated(p.sequence)))
	p.current, p.size = nil, 0
	p.sequence++
	return errors.Join(err, removeIfPresent(p.rotated(p.sequence-p.MaxFiles)))
}

// trim frees the moved part of the spool without racing the shim: it cuts it out where the
// file system can, and otherwise punches a hole, which leaves the file's length as it is.
func (p *pump) trim() error {
	// A cut must end before the end of the file.
	cut := (p.position - 1) / trimUnit * trimUnit
	if cut > p.trimmed && !p.Terminal && p.trimmed == 0 {
		if err := p.storePosition(p.position - cut); err != nil {
			return err
		}
		if unix.Fallocate(int(p.spool.Fd()), unix.FALLOC_FL_COLLAPSE_RANGE, 0, cut) == nil {
			p.position -= cut
			return nil
		}
	}
	err := p.storePosition(p.position)
	if cut > p.trimmed {
		p.trimmed = cut
		err = errors.Join(err, unix.Fallocate(int(p.spool.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, cut))
	}
	return err
}

func (p *pump) storePosition(position int64) error {
	_, err := p.mark.WriteAt(binary.LittleEndian.AppendUint64(nil, uint64(position)), 0)
	if err != nil {
		return fmt.Errorf("storing the position in the spool: %w", err)
	}
	return nil
}

// close ends the pump. If the container has finished, it first moves the rest and then removes the spool.
func (p *pump) close(finished bool) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed() {
		return nil
	}
	var errs []error
	if finished {
		errs = append(errs, p.move(), removeIfPresent(p.Spool()), removeIfPresent(p.markPath()))
	}
	close(p.done)
	if p.current != nil {
		errs = append(errs, p.current.Close())
	}
	return errors.Join(append(errs, p.spool.Close(), p.mark.Close())...)
}

func removeIfPresent(path string) error {
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("removing a log: %w", err)
	}
	return nil
}
