package logs

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"berth/runtime"
)

func (l Log) rotated(sequence int) string { return l.Path + "." + strconv.Itoa(sequence) }

// nextSequence is one more than the number of the newest rotated file.
func (l Log) nextSequence() int {
	next := 1
	// A folder that cannot be read has no rotated files to offer.
	entries, _ := os.ReadDir(filepath.Dir(l.Path))
	for _, entry := range entries {
		if suffix, ours := strings.CutPrefix(entry.Name(), filepath.Base(l.Path)+"."); ours {
			if sequence, err := strconv.Atoi(suffix); err == nil {
				next = max(next, sequence+1)
			}
		}
	}
	return next
}

// cursor is a place in a log that stays valid across rotations.
type cursor struct {
	sequence int
	offset   int64
}

// span is an open part of one file.
type span struct {
	file     *os.File
	from, to int64
}

// Read writes the selected lines. A follower that falls behind by all the files goes on with the oldest that is left.
func (k *Keeper) Read(ctx context.Context, log Log, selection runtime.LogRequest, to io.Writer) error {
	return k.read(ctx, log, selection, to, nil)
}

// FollowNew writes the output that comes after it has called begun, even from the middle of a line.
func (k *Keeper) FollowNew(ctx context.Context, log Log, to io.Writer, begun func()) error {
	return k.read(ctx, log, runtime.LogRequest{Follow: true}, to, begun)
}

// read passes over all that is there at first, if it has a function to call afterwards.
func (k *Keeper) read(ctx context.Context, log Log, selection runtime.LogRequest, to io.Writer, skipped func()) error {
	p := k.pumpFor(log)
	if p == nil {
		// A finished log reads as one whose pump has closed.
		p = &pump{Log: log, sequence: log.nextSequence(), done: make(chan struct{})}
		close(p.done)
	}
	// What is stored is worth showing even if the newest output cannot be.
	_ = p.catchUp()
	out := &printer{Writer: bufio.NewWriter(to), selection: selection}
	for at := (cursor{}); ; {
		finished := p.closed()
		spans, grown, err := p.open(&at)
		if skipped != nil {
			skipped()
			skipped = nil
		} else if err == nil {
			err = out.print(spans)
		}
		for _, s := range spans {
			err = errors.Join(err, s.file.Close())
		}
		if err != nil || finished || !selection.Follow {
			return err
		}
		select {
		case <-grown:
		case <-p.done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// open returns all that follows the cursor, in whole records, and moves the cursor to the end.
func (p *pump) open(at *cursor) (spans []span, grown <-chan struct{}, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for sequence := max(at.sequence, p.sequence-p.MaxFiles); sequence <= p.sequence; sequence++ {
		path := p.Path
		if sequence < p.sequence {
			path = p.rotated(sequence)
		}
		if sequence != at.sequence {
			*at = cursor{sequence: sequence}
		}
		file, err := os.Open(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return spans, nil, fmt.Errorf("opening the log: %w", err)
		}
		end, err := file.Seek(0, io.SeekEnd)
		spans = append(spans, span{file, at.offset, end})
		at.offset = end
		if err != nil {
			return spans, nil, fmt.Errorf("measuring the log: %w", err)
		}
	}
	return spans, p.grown, nil
}

// eachRecord passes over what is not a record, such as the stub that a full disk leaves.
func eachRecord(spans []span, visit func(stamp, text []byte, complete bool) error) error {
	lines := bufio.NewReaderSize(nil, 4*chunkSize)
	for _, s := range spans {
		lines.Reset(io.NewSectionReader(s.file, s.from, s.to-s.from))
		for {
			line, err := lines.ReadSlice('\n')
			if errors.Is(err, io.EOF) {
				break
			}
			if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
				return fmt.Errorf("reading the log: %w", err)
			}
			if parts := bytes.SplitN(line[:len(line)-1], []byte(" "), 4); len(parts) == 4 {
				if err := visit(parts[0], parts[3], string(parts[2]) == "F"); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

type printer struct {
	*bufio.Writer
	selection runtime.LogRequest
	// midLine is set after a part of a line, and hidden while that line is not selected.
	midLine, hidden bool
}

func (p *printer) print(spans []span) error {
	skip, err := p.linesToSkip(spans)
	if err != nil {
		return err
	}
	since := []byte(p.selection.Since.UTC().Format(runtime.LogTimeFormat))
	err = eachRecord(spans, func(stamp, text []byte, complete bool) error {
		var out []byte
		if !p.midLine {
			p.hidden = skip > 0 || bytes.Compare(stamp, since) < 0
			skip--
			if p.selection.Timestamps {
				out = append(append(p.AvailableBuffer(), stamp...), ' ')
			}
		}
		p.midLine = !complete
		if p.hidden {
			return nil
		}
		out = append(out, text...)
		if complete {
			out = append(out, '\n')
		}
		_, err := p.Write(out)
		if err != nil {
			return fmt.Errorf("passing on the output: %w", err)
		}
		return nil
	})
	return errors.Join(err, p.Flush())
}

// linesToSkip applies Tail, which concerns only what was there at first.
func (p *printer) linesToSkip(spans []span) (int, error) {
	if p.selection.Tail == nil {
		return 0, nil
	}
	lines, midLine := -*p.selection.Tail, false
	p.selection.Tail = nil
	err := eachRecord(spans, func(_, _ []byte, complete bool) error {
		if !midLine {
			lines++
		}
		midLine = !complete
		return nil
	})
	return lines, err
}
