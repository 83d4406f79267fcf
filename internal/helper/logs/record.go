package logs

import (
	"bytes"
	"time"
)

// Stream is a container's standard output or standard error.
type Stream int

// The streams.
const (
	Stdout Stream = iota
	Stderr
)

func streams() [2]Stream { return [2]Stream{Stdout, Stderr} }

func (s Stream) String() string {
	if s == Stderr {
		return "stderr"
	}
	return "stdout"
}

const (
	// timeFormat is RFC 3339 at a fixed width.
	timeFormat = "2006-01-02T15:04:05.000000000Z07:00"
	// maxText is the most that one record holds.
	maxText = 16 << 10
	// recordOverhead is what a record adds to a line.
	recordOverhead = len("2006-01-02T15:04:05.000000000Z stdout F ")
)

// Record is one line of a log's file: "TIME STREAM F TEXT", with P for a part that the stream's next record continues.
type Record struct {
	Time   []byte
	Stream Stream
	// Text is as the container wrote it, so it ends with a newline unless it is a part.
	Text []byte
}

// Complete reports whether the record ends its line.
func (r Record) Complete() bool { return bytes.HasSuffix(r.Text, []byte{'\n'}) }

// ParseRecord takes a line with its newline. It fails for what is no record, such as the stub that a power cut leaves.
func ParseRecord(line []byte) (record Record, ok bool) {
	stamp, rest, _ := bytes.Cut(line, []byte{' '})
	stream, rest, _ := bytes.Cut(rest, []byte{' '})
	tag, text, _ := bytes.Cut(rest, []byte{' '})
	if len(text) == 0 {
		return Record{}, false
	}
	record = Record{Time: stamp, Text: text}
	if string(stream) == Stderr.String() {
		record.Stream = Stderr
	}
	if string(tag) != "F" {
		record.Text = text[:len(text)-1]
	}
	return record, true
}

func recordPrefix(stamp time.Time, stream Stream) string {
	return stamp.UTC().Format(timeFormat) + " " + stream.String() + " "
}

// appendRecord takes text that is not empty.
func appendRecord(records []byte, prefix string, text []byte) []byte {
	records = append(records, prefix...)
	if text[len(text)-1] == '\n' {
		return append(append(records, "F "...), text...)
	}
	return append(append(append(records, "P "...), text...), '\n')
}
