package logview

import (
	"bufio"
	"bytes"
	"fmt"
	"time"

	"berth/runtime"
)

// maxHeld bounds the memory for one stream. A longer line is passed on as it comes, while the other stream waits.
// Only if that has as much again waiting is the line broken.
const maxHeld = 1 << 20

// line is the state of one stream.
type line struct {
	// held has the stream's text that has not been written, with its timestamps.
	held []byte
	// begun means that the stream is in the middle of a line, and hidden that this is not selected.
	begun, hidden bool
	// writing means that the start of the line has been written, so nothing else may be until its end.
	writing bool
}

// joiner writes whole lines. Its writer keeps the first error.
type joiner struct {
	out        *bufio.Writer
	timestamps bool
	since      time.Time
	streams    [2]line
}

// add takes a line or a part of one. Unless sure is set, the line may still be discarded, so none of it is written.
func (j *joiner) add(stream Stream, text []byte, stamp time.Time, sure bool) error {
	own, other := &j.streams[stream], &j.streams[1-stream]
	if !own.begun {
		own.hidden = stamp.Before(j.since)
		if j.timestamps && !own.hidden {
			own.held = append(stamp.UTC().AppendFormat(own.held, runtime.LogTimeFormat), ' ')
		}
	}
	own.begun = !bytes.HasSuffix(text, []byte{'\n'})
	if own.hidden {
		return nil
	}
	own.held = append(own.held, text...)
	full := len(own.held) > maxHeld
	switch {
	case !sure && full:
		// It began before the tail does.
		own.held, own.hidden = own.held[:0], true
	case !sure, other.writing && !full:
	case other.writing:
		_ = j.out.WriteByte('\n')
		other.writing = false
		j.write(own)
	case !own.begun || own.writing || full:
		j.write(own)
		if !own.writing {
			j.writeWholeLines(other)
		}
	}
	_, err := j.out.Write(nil)
	return passOn(err)
}

func (j *joiner) write(l *line) {
	_, _ = j.out.Write(l.held)
	l.held, l.writing = l.held[:0], l.begun
}

func (j *joiner) writeWholeLines(l *line) {
	if end := bytes.LastIndexByte(l.held, '\n') + 1; end > 0 {
		_, _ = j.out.Write(l.held[:end])
		l.held = append(l.held[:0], l.held[end:]...)
	}
}

// discard ends a stream's line without a trace.
func (j *joiner) discard(stream Stream) {
	j.streams[stream] = line{held: j.streams[stream].held[:0]}
}

// abandon drops the unfinished line of a stream, or ends it if its start has been written.
func (j *joiner) abandon(stream Stream) {
	l := &j.streams[stream]
	if l.writing {
		_ = j.out.WriteByte('\n')
	}
	*l = line{held: l.held[:bytes.LastIndexByte(l.held, '\n')+1]}
}

// finish writes the lines that will never get their newline, but for the first few.
func (j *joiner) finish(skip int) {
	first, second := &j.streams[0], &j.streams[1]
	if second.writing {
		first, second = second, first
	}
	midLine := false
	for _, l := range []*line{first, second} {
		switch {
		case skip > 0 && l.begun:
			skip--
		case len(l.held) > 0 || l.writing:
			if midLine {
				_ = j.out.WriteByte('\n')
			}
			j.write(l)
			midLine = l.begun
		}
	}
}

func (j *joiner) flush() error { return passOn(j.out.Flush()) }

func passOn(err error) error {
	if err != nil {
		return fmt.Errorf("passing on the output: %w", err)
	}
	return nil
}
