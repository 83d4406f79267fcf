// Package load sends requests one after another, and counts those that fail.
package load

import (
	"fmt"
	"time"
)

const (
	interval = 20 * time.Millisecond
	// most ends a load that nobody stops.
	most = 15000
)

// Result is what a load has seen.
type Result struct {
	Sent, Failed int
	// Answers counts those that differ.
	Answers int
	First   string
}

// Format is how a Result prints, up to its first failure.
const Format = "%d sent, %d failed, %d answers"

func (r Result) String() string {
	return fmt.Sprintf(Format+" %s", r.Sent, r.Failed, r.Answers, r.First)
}

// Load is under way.
type Load struct {
	stop   chan struct{}
	result chan Result
}

// Start never repeats a request that has failed.
func Start(request func() (answer string, err error)) *Load {
	l := &Load{make(chan struct{}), make(chan Result, 1)}
	go func() {
		var result Result
		defer func() { l.result <- result }()
		ticker, answers := time.NewTicker(interval), map[string]bool{}
		defer ticker.Stop()
		for result.Sent < most {
			select {
			case <-l.stop:
				return
			case <-ticker.C:
			}
			answer, err := request()
			result.Sent++
			if err == nil {
				answers[answer] = true
				result.Answers = len(answers)
				continue
			}
			result.Failed++
			if result.Failed == 1 {
				result.First = time.Now().UTC().Format(time.StampMilli) + " " + err.Error()
			}
		}
	}()
	return l
}

// Stop waits for the request under way.
func (l *Load) Stop() Result {
	close(l.stop)
	return <-l.result
}
