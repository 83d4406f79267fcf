package timeline

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

func at(second int) time.Time { return time.Unix(1_800_000_000+int64(second), 0) }

func TestRetriesStayOneSpan(t *testing.T) {
	var line Timeline
	pull := Key{Step: "pull"}
	for second := range 3 {
		line.Begin(pull, at(10*second))
		line.End(pull, at(10*second+1), Failed, "refused")
	}
	line.Begin(pull, at(30))
	if spans, _ := line.Spans(); len(spans) != 1 || spans[0].Retries != 3 || spans[0].Duration(at(32)) != 32*time.Second {
		t.Errorf("while it is retried: %+v", spans)
	}
	line.End(pull, at(33), Done, "")
	line.End(pull, at(34), Failed, "too late")
	line.Mark(pull, at(40), "")
	if spans, _ := line.Spans(); len(spans) != 2 || spans[0].Outcome != Done || spans[0].Duration(at(99)) != 33*time.Second {
		t.Errorf("after it has passed and run again: %+v", spans)
	}
}

func TestATimelineIsBoundedAndLeavesItsCopiesAlone(t *testing.T) {
	for seed := range uint64(3) {
		random := rand.New(rand.NewPCG(seed, 0))
		var line Timeline
		line.Mark(Key{Step: "seen"}, at(0), "")
		underWay := map[Key]bool{}
		for second := range 1000 {
			copied := line
			before, _ := copied.Spans()
			switch key := (Key{Step: "step", Restarts: random.Int32N(8)}); random.IntN(3) {
			case 0:
				line.Begin(key, at(second))
				underWay[key] = true
			case 1:
				line.Note(key, at(second).String())
			default:
				line.End(key, at(second), []Outcome{Done, Done, Done, Failed}[random.IntN(4)], "")
				underWay[key] = false
			}
			if after, _ := copied.Spans(); !slices.Equal(before, after) {
				t.Fatalf("seed %d: a copy has changed", seed)
			}
			for key, want := range underWay {
				if (line.Last(key).Outcome == UnderWay) != want {
					t.Fatalf("seed %d: %v is %+v", seed, key, line.Last(key))
				}
			}
		}
		if spans, dropped := line.Spans(); len(spans) != MaxSpans || dropped == 0 || spans[0].Step != "seen" {
			t.Fatalf("seed %d: %d spans and %d dropped, from %+v", seed, len(spans), dropped, spans[0])
		}
	}
}

func TestSentence(t *testing.T) {
	for want, wait := range map[string]Wait{
		"It waits.":                     {What: "it waits."},
		"100%s done (3 s left); hurry.": {What: "100%s\r\n done", Until: at(2).Add(time.Millisecond), Countdown: "%s left", Help: "hurry"},
		"Late (0 s left).":              {What: "late", Until: at(-5), Countdown: "%s left"},
		"A [2J b ? c.":                  {What: "a\x1b[2J\u202eb \xff\tc"},
	} {
		if got := wait.Sentence(at(0)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if got := Line("first " + strings.Repeat("é", 5000) + " cause"); len(got) > maxLineBytes || !utf8.ValidString(got) || !strings.HasPrefix(got, "first") || !strings.HasSuffix(got, "cause") {
		t.Errorf("a long line became %q", got)
	}
}
