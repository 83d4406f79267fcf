package timeline

import (
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Details are what a pod's worker reports about it, beyond its status.
type Details struct {
	Timeline Timeline
	Wait     Wait
	// KillAt is when the last of the containers that are stopping will be killed, or zero.
	KillAt time.Time
	// Processes are the main ones of the containers that run.
	Processes    []Process
	ImageVolumes []ImageVolume
}

// Process is a container's main process on the node.
type Process struct {
	PID         int
	ContainerID string
}

// ImageVolume is a folder that a container's image declares with VOLUME, and whose data goes with the pod.
type ImageVolume struct {
	Container string `json:"container"`
	Path      string `json:"path"`
}

// WaitState says how a pod is doing.
type WaitState int

const (
	// Progressing is a wait that is expected to end by itself.
	Progressing WaitState = iota
	// Stuck is a wait that may not end without somebody's help.
	Stuck
	// Settled means that the pod is ready, finished or gone, and waits for nothing.
	Settled
)

// Wait is the parts of one sentence. It is put together when it is read, as the time left changes.
type Wait struct {
	State WaitState
	What  string
	// Until is when the wait ends at the latest, if that is known. Countdown is then a phrase with a %s for the time left.
	Until     time.Time
	Countdown string
	Help      string
}

// Sentence is one line, whatever the parts hold.
func (w Wait) Sentence(now time.Time) string {
	text := strings.TrimSuffix(Line(w.What), ".")
	if !w.Until.IsZero() {
		seconds := (max(w.Until.Sub(now), 0) + time.Second - 1) / time.Second
		text += " (" + fmt.Sprintf(w.Countdown, fmt.Sprintf("%d s", seconds)) + ")"
	}
	if w.Help != "" {
		text += "; " + Line(w.Help)
	}
	if !strings.HasSuffix(text, "?") {
		text += "."
	}
	first, size := utf8.DecodeRuneInString(text)
	return string(unicode.ToUpper(first)) + text[size:]
}

const maxLineBytes = 1000

// Line makes any text one short line that is safe in a terminal. A registry's answer or a probe's output may hold anything.
func Line(text string) string {
	text = strings.Join(strings.FieldsFunc(strings.ToValidUTF8(text, "?"), func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
	if len(text) <= maxLineBytes {
		return text
	}
	// An error's cause comes last, so the middle goes.
	const half = (maxLineBytes - len(" … ")) / 2
	return strings.ToValidUTF8(text[:half]+" … "+text[len(text)-half:], "")
}
