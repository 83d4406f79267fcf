// Package timeline holds what has happened to a pod, step by step, and what it waits for now.
package timeline

import (
	"slices"
	"time"
)

const (
	// MaxSpans bounds a timeline. Only spans that are under way, a few for each container, can take it past that.
	MaxSpans = 100
	// keptFirst spans outlast later ones, so that a pod that keeps restarting still shows its first start.
	keptFirst = 20
)

// Outcome is how a span has ended.
type Outcome string

// The outcomes. They appear on the status endpoint.
const (
	UnderWay  Outcome = "underWay"
	Done      Outcome = "done"
	Failed    Outcome = "failed"
	Cancelled Outcome = "cancelled"
)

// Key names a step of the pod, or of one run of a container.
type Key struct {
	Step      string `json:"step"`
	Container string `json:"container,omitempty"`
	// Restarts is how many runs of the container came before.
	Restarts int32 `json:"restarts,omitempty"`
}

// Span is one step, from its first try to the end of its last.
type Span struct {
	Key
	Began   time.Time `json:"began"`
	Ended   time.Time `json:"ended,omitzero"`
	Outcome Outcome   `json:"outcome"`
	Detail  string    `json:"detail,omitempty"`
	Retries int       `json:"retries,omitempty"`
}

// Duration counts a span that is under way up to now.
func (s Span) Duration(now time.Time) time.Duration {
	if s.Outcome != UnderWay {
		now = s.Ended
	}
	return max(now.Sub(s.Began), 0)
}

// Timeline is empty at its zero value. No method changes a copy, so a copy can go to another goroutine.
type Timeline struct {
	spans   []Span
	dropped int
}

// Spans returns the spans by their beginning, and how many were dropped for the sake of MaxSpans.
func (t *Timeline) Spans() (spans []Span, dropped int) {
	return slices.SortedStableFunc(slices.Values(t.spans), func(a, b Span) int { return a.Began.Compare(b.Began) }), t.dropped
}

// Last returns the newest span of a key. If there is none, its Outcome is "".
func (t *Timeline) Last(key Key) Span {
	if i := t.find(key); i >= 0 {
		return t.spans[i]
	}
	return Span{}
}

func (t *Timeline) find(key Key) int {
	for i, span := range slices.Backward(t.spans) {
		if span.Key == key {
			return i
		}
	}
	return -1
}

// Begin starts a span unless it is under way. After a failure it takes up the same span again, so retries stay one line.
func (t *Timeline) Begin(key Key, at time.Time) {
	switch t.Last(key).Outcome {
	case UnderWay:
	case Failed:
		t.change(key, func(s *Span) {
			s.Outcome = UnderWay
			s.Ended = time.Time{}
			s.Retries++
		})
	default:
		t.spans = append(slices.Clip(t.spans), Span{Key: key, Began: at, Outcome: UnderWay})
		t.trim()
	}
}

// Note replaces the detail of a span that is under way.
func (t *Timeline) Note(key Key, detail string) {
	detail = Line(detail)
	if last := t.Last(key); last.Outcome == UnderWay && last.Detail != detail {
		t.change(key, func(s *Span) { s.Detail = detail })
	}
}

// End ends a span if it is under way.
func (t *Timeline) End(key Key, at time.Time, outcome Outcome, detail string) {
	if t.Last(key).Outcome == UnderWay {
		t.change(key, func(s *Span) {
			s.Outcome = outcome
			s.Ended = at
			s.Detail = Line(detail)
		})
	}
}

// Mark adds a step that takes no time.
func (t *Timeline) Mark(key Key, at time.Time, detail string) {
	t.Begin(key, at)
	t.End(key, at, Done, detail)
}

// Cancel ends each span that is under way and obsolete.
func (t *Timeline) Cancel(at time.Time, obsolete func(Key) bool) {
	for _, span := range t.spans {
		if span.Outcome == UnderWay && obsolete(span.Key) {
			t.End(span.Key, at, Cancelled, span.Detail)
		}
	}
}

func (t *Timeline) change(key Key, edit func(*Span)) {
	t.spans = slices.Clone(t.spans)
	edit(&t.spans[t.find(key)])
}

func (t *Timeline) trim() {
	for i := keptFirst; len(t.spans) > MaxSpans && i < len(t.spans); {
		if t.spans[i].Outcome == UnderWay {
			i++
			continue
		}
		t.spans = slices.Delete(t.spans, i, i+1)
		t.dropped++
	}
}
