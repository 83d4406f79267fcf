package logview

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"berth/runtime"
)

// plainFormat has records such as "0 7 text;\n": the stream, the second, and the text with ";" for its newline.
type plainFormat struct{}

func (plainFormat) Peek(record []byte) (Stream, bool, bool) {
	return Stream(record[0] - '0'), bytes.HasSuffix(record, []byte(";\n")), record[0] == '0' || record[0] == '1'
}

func (plainFormat) Decode(record []byte) ([]byte, time.Time, bool) {
	return bytes.ReplaceAll(record[4:len(record)-1], []byte(";"), []byte("\n")), time.Unix(int64(record[2]-'0'), 0), true
}

func show(t *testing.T, records string, request runtime.LogRequest, finished bool) string {
	path := filepath.Join(t.TempDir(), "log")
	if err := os.WriteFile(path, []byte(records), 0o600); err != nil {
		t.Fatal(err)
	}
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	var out strings.Builder
	view := New(plainFormat{}, request, &out)
	// A follower may find the file at any length. Tail concerns the first.
	spans := []Span{{File: file, To: int64(len(records) / 2)}}
	if request.Tail == nil {
		err = view.Show(spans, false)
	}
	spans[0].To = int64(len(records))
	if err != nil || view.Show(spans, finished) != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestSelectingLines(t *testing.T) {
	const records = "0 1 one;\n0 2 t\n1 3 err\n0 4 w\n1 4 or;\nbroken\n0 5 o;\n1 6 open\n0 7 end\n0 8 torn"
	stamp := func(second int) string { return fmt.Sprintf("1970-01-01T00:00:0%d.000000000Z ", second) }
	for name, c := range map[string]struct {
		request  runtime.LogRequest
		finished bool
		want     string
	}{
		"running":          {runtime.LogRequest{}, false, "one\nerror\ntwo\n"},
		"finished":         {runtime.LogRequest{}, true, "one\nerror\ntwo\nend\nopen"},
		"timestamps":       {runtime.LogRequest{Timestamps: true}, false, stamp(1) + "one\n" + stamp(4) + "error\n" + stamp(5) + "two\n"},
		"time, finished":   {runtime.LogRequest{Timestamps: true, Since: time.Unix(7, 0)}, true, stamp(7) + "end"},
		"since":            {runtime.LogRequest{Since: time.Unix(5, 0)}, false, "two\n"},
		"tail":             {runtime.LogRequest{Tail: new(1)}, false, "two\n"},
		"tail, finished":   {runtime.LogRequest{Tail: new(3)}, true, "two\nend\nopen"},
		"tail, unfinished": {runtime.LogRequest{Tail: new(1)}, true, "open"},
		"no tail":          {runtime.LogRequest{Tail: new(0)}, true, ""},
		"a long tail":      {runtime.LogRequest{Tail: new(99)}, false, "one\nerror\ntwo\n"},
	} {
		if got := show(t, records, c.request, c.finished); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

// One stream has lines of up to three times what is held, between whose parts the other stream writes.
func TestLinesStayWholeAndInOrder(t *testing.T) {
	for seed := range uint64(6) {
		random := rand.New(rand.NewPCG(seed, 0))
		var want, parts [2][]string
		for stream, longest := range []int{3 * maxHeld, 40 << 10} {
			for i := range 5 {
				line := fmt.Sprint(stream, "-", i, strings.Repeat("x", random.IntN(longest)))
				want[stream] = append(want[stream], line)
				for part := range slices.Chunk([]byte(line+";"), 16<<10) {
					parts[stream] = append(parts[stream], fmt.Sprintf("%d 0 %s\n", stream, part))
				}
			}
		}
		var records strings.Builder
		for len(parts[0])+len(parts[1]) > 0 {
			stream := 0
			if random.IntN(len(parts[0])+len(parts[1])) >= len(parts[0]) {
				stream = 1
			}
			records.WriteString(parts[stream][0])
			parts[stream] = parts[stream][1:]
		}
		var got [2][]string
		for _, line := range strings.Fields(show(t, records.String(), runtime.LogRequest{}, false)) {
			got[line[0]&1] = append(got[line[0]&1], line)
		}
		if !slices.Equal(got[0], want[0]) || !slices.Equal(got[1], want[1]) {
			t.Errorf("seed %d: the lines have changed", seed)
		}
	}
}

func TestNoLineGoesOnAfterAGap(t *testing.T) {
	var out strings.Builder
	view := New(plainFormat{}, runtime.LogRequest{}, &out)
	err := view.lines.add(0, []byte("the start of one"), time.Now(), true)
	view.NoteGap()
	if errors.Join(err, view.lines.add(0, []byte("another\n"), time.Now(), true), view.Show(nil, true)) != nil || out.String() != "another\n" {
		t.Errorf("got %q", out.String())
	}
}

func TestALineWithoutEndDoesNotHoldUpTheOtherStreamForEver(t *testing.T) {
	part := strings.Repeat("x", 16<<10)
	records := strings.Repeat("0 0 "+part+"\n", 100) + strings.Repeat("1 0 "+part+";\n", 100)
	if lines := strings.Count(show(t, records, runtime.LogRequest{}, false), "\n"); lines != 101 {
		t.Errorf("got %d lines", lines)
	}
}
