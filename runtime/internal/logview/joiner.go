package logview

import (
	"bufio"
	"bytes"
	"fmt"
	"slices"
	"time"

	"berth/runtime"
)

// maxHeld bounds the memory for one stream. A longer line is passed on as it comes, while the other stream waits.
// Only if that has as much again waiting is the line broken.
const maxHeld = 1 << 20

// line is the state of one stream.
type line struct {
	// held has the stream's text that has not been written. An unfinished line has no timestamp yet, unless dated is set.
	held  []byte
	dated bool
	// stamp is the time of the newest part.
	stamp time.Time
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
		own.hidden, own.dated = false, false
	}
	own.begun = !bytes.HasSuffix(text, []byte{'\n'})
	if own.hidden {
		return nil
	}
	own.held, own.stamp = append(own.held, text...), stamp
	full := len(own.held) > maxHeld
	if !own.begun || full {
		j.date(own)
	}
	switch {
	case own.hidden:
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

// date gives a line the time of its newest part, as Kubernetes gives it that of its end, and hides it if that is too early.
func (j *joiner) date(l *line) {
	if l.dated || l.hidden {
		return
	}
	l.dated = true
	end := len(l.held)
	if !l.begun {
		end--
	}
	start := bytes.LastIndexByte(l.held[:end], '\n') + 1
	switch {
	case l.stamp.Before(j.since):
		l.held, l.hidden = l.held[:start], true
	case j.timestamps:
		var prefix [len(runtime.LogTimeFormat) + 1]byte
		l.held = slices.Insert(l.held, start, append(l.stamp.UTC().AppendFormat(prefix[:0], runtime.LogTimeFormat), ' ')...)
	}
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
		if l.begun {
			j.date(l)
		}
		switch {
		case skip > 0 && l.begun:
			skip--
		case len(l.held) > 0 || l.writing:
			if midLine {
				_ = j.out.WriteByte('\n')
			}
			j.write(l)
			midLine = l.begun && !l.hidden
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
