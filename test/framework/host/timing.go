package host

import "time"

const (
	// Slack bounds how late a timed step may be on a busy machine. Being early is never allowed.
	Slack = 1900 * time.Millisecond
	// WitnessLag is how much later than its sending a workload may note a signal.
	WitnessLag = 250 * time.Millisecond
)

// Between fails the test unless the time from one moment to another is from least to most.
func (h *Host) Between(what string, from, to time.Time, least, most time.Duration) {
	h.T.Helper()
	if took := to.Sub(from); took < least || took > most {
		h.T.Errorf("%s took %s, want %s to %s", what, took, least, most)
	}
}
