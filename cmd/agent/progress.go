package main

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/term"

	"berth/internal/agent/volume/persistent"
)

// progress counts the bytes that are written to it, and shows that on the standard error.
type progress struct {
	verb string
	// total is an estimate, or 0.
	total, done  int64
	began, shown time.Time
	onTerminal   bool
}

func newProgress(verb string, total int64) *progress {
	now := time.Now()
	return &progress{verb: verb, total: total, began: now, shown: now, onTerminal: term.IsTerminal(int(os.Stderr.Fd()))}
}

func (p *progress) Write(data []byte) (int, error) {
	p.done += int64(len(data))
	// A terminal has one line that changes, and a log gets a line now and then.
	every, format := 5*time.Second, "%s\n"
	if p.onTerminal {
		every, format = 200*time.Millisecond, "\r%s\x1b[K"
	}
	if time.Since(p.shown) >= every {
		p.shown = time.Now()
		line := p.verb + " " + persistent.FormatBytes(p.done)
		if p.total > 0 {
			line += fmt.Sprintf(" (%d%%)", min(100*p.done/p.total, 99))
		}
		_, _ = fmt.Fprintf(os.Stderr, format, line)
	}
	return len(data), nil
}

// end passes on the transfer's error.
func (p *progress) end(err error) error {
	if p.onTerminal {
		_, _ = fmt.Fprint(os.Stderr, "\r\x1b[K")
	}
	if err == nil {
		_, _ = fmt.Fprintf(os.Stderr, "%s %s in %s\n", p.verb, persistent.FormatBytes(p.done), time.Since(p.began).Round(100*time.Millisecond))
	}
	return err
}
