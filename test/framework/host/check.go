package host

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// waitTimeout bounds every wait. It is generous, as a test that passes never spends it.
const waitTimeout = 45 * time.Second

// A long wait looks less often, which leaves the processor to the programs under test.
const minPoll, maxPoll = 20 * time.Millisecond, 100 * time.Millisecond

// Must ends the test on an error.
func (h *Host) Must(err error) {
	h.T.Helper()
	if err != nil {
		h.T.Fatal(err)
	}
}

// Eventually waits until check returns nil. It is for state that announces no change, such as an HTTP endpoint.
func (h *Host) Eventually(check func() error) {
	h.T.Helper()
	ticker := time.NewTicker(minPoll)
	defer ticker.Stop()
	for start := time.Now(); ; <-ticker.C {
		err := check()
		if err == nil {
			return
		}
		waited := time.Since(start)
		if waited > waitTimeout {
			h.T.Fatalf("still after %s: %v", waitTimeout, err)
		}
		ticker.Reset(min(max(waited/5, minPoll), maxPoll))
	}
}

// Equal fails the test unless got is want.
func Equal[T comparable](h *Host, what string, got, want T) {
	h.T.Helper()
	if got != want {
		h.T.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// Contains fails the test unless text has every part.
func (h *Host) Contains(text string, parts ...string) {
	h.T.Helper()
	if err := Missing(text, parts...); err != nil {
		h.T.Error(err)
	}
}

// Lacks fails the test if text has any of the parts.
func (h *Host) Lacks(text string, parts ...string) {
	h.T.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			h.T.Errorf("found %q in:\n%s", part, text)
		}
	}
}

// Missing returns an error unless text has every part.
func Missing(text string, parts ...string) error {
	var errs []error
	for _, part := range parts {
		if !strings.Contains(text, part) {
			errs = append(errs, fmt.Errorf("no %q in:\n%s", part, text))
		}
	}
	return errors.Join(errs...)
}

// Read returns a file's contents.
func (h *Host) Read(path string) string {
	h.T.Helper()
	content, err := os.ReadFile(h.Path(path))
	h.Must(err)
	return string(content)
}

// Write writes a file in place, and makes its folder.
func (h *Host) Write(path, content string) {
	h.T.Helper()
	h.Must(os.MkdirAll(filepath.Dir(h.Path(path)), 0o755))
	h.Must(os.WriteFile(h.Path(path), []byte(content), 0o644))
}
