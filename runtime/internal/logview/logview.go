// Package logview shows the lines that a request selects from a container's log files, the same way on every runtime.
//
// Both runtimes store a long line in parts, between which lines of the other stream can lie. A View puts it together again.
package logview

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"berth/runtime"
)

// maxRecord is more than the 16 KiB of a part take when JSON has escaped each byte.
const maxRecord = 128 << 10

// Stream is 0 for standard output, and 1 for standard error.
type Stream int

// Format reads the records of a runtime's files. Each is one line, and is passed with its newline.
type Format interface {
	// Peek must be quick, as Tail needs it of every record. Complete means that the record ends a line of output.
	Peek(record []byte) (stream Stream, complete, ok bool)
	// Decode returns the text with its newline, if it has one. It is valid until the next call.
	Decode(record []byte) (text []byte, stamp time.Time, ok bool)
}

// Span is a part of a file.
type Span struct {
	File     *os.File
	From, To int64
}

// NewSpan is all that a file holds behind an offset now.
func NewSpan(file *os.File, from int64) (Span, error) {
	info, err := file.Stat()
	if err != nil {
		return Span{}, fmt.Errorf("measuring the log: %w", err)
	}
	return Span{File: file, From: from, To: info.Size()}, nil
}

// Reader visits the records of spans.
type Reader struct{ lines *bufio.Reader }

// Each moves each span's From past its whole records, so one that is still being written is left for later.
func (r *Reader) Each(spans []Span, visit func(record []byte) error) error {
	if r.lines == nil {
		r.lines = bufio.NewReaderSize(nil, maxRecord)
	}
	for i := range spans {
		span := &spans[i]
		r.lines.Reset(io.NewSectionReader(span.File, span.From, span.To-span.From))
		for {
			record, err := r.lines.ReadSlice('\n')
			if errors.Is(err, io.EOF) {
				break
			}
			span.From += int64(len(record))
			if errors.Is(err, bufio.ErrBufferFull) {
				// This is no record, but the zeros that a power cut leaves.
				continue
			}
			if err != nil {
				return fmt.Errorf("reading the log: %w", err)
			}
			if err := visit(record); err != nil {
				return err
			}
		}
	}
	return nil
}

// View is one caller's.
type View struct {
	format  Format
	request runtime.LogRequest
	reader  Reader
	lines   joiner
	// skip is how many more lines lie before the tail.
	skip int
}

// New returns a View that has shown nothing yet.
func New(format Format, request runtime.LogRequest, to io.Writer) *View {
	return &View{format: format, request: request, lines: joiner{out: bufio.NewWriter(to), timestamps: request.Timestamps, since: request.Since}}
}

// Show writes the lines that end in the spans, oldest first, and moves each span's From past what it has read.
// As in Kubernetes, a line without its newline is shown only once the log is finished.
func (v *View) Show(spans []Span, finished bool) error {
	if err := v.applyTail(spans, finished); err != nil {
		return err
	}
	err := v.reader.Each(spans, func(record []byte) error {
		stream, complete, ok := v.format.Peek(record)
		if ok && complete && v.skip > 0 {
			v.skip--
			v.lines.discard(stream)
			return nil
		}
		if !ok {
			return nil
		}
		text, stamp, ok := v.format.Decode(record)
		if !ok {
			return nil
		}
		return v.lines.add(stream, text, stamp, v.skip == 0)
	})
	if finished && err == nil {
		v.lines.finish(v.skip)
	}
	return errors.Join(err, v.lines.flush())
}

// NoteGap says that files were rotated away before they were shown, so no line goes on in the next.
func (v *View) NoteGap() {
	for stream := range v.lines.streams {
		v.lines.abandon(Stream(stream))
	}
}

// applyTail concerns only what was there at first.
func (v *View) applyTail(spans []Span, finished bool) error {
	if v.request.Tail == nil {
		return nil
	}
	lines := -*v.request.Tail
	v.request.Tail = nil
	var midLine [2]bool
	err := v.reader.Each(append([]Span(nil), spans...), func(record []byte) error {
		if stream, complete, ok := v.format.Peek(record); ok {
			midLine[stream] = !complete
			if complete {
				lines++
			}
		}
		return nil
	})
	for _, unfinished := range midLine {
		if unfinished && finished {
			lines++
		}
	}
	v.skip = max(lines, 0)
	return err
}
