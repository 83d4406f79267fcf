// Package journal writes a log to systemd's journal, with priorities and fields.
package journal

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/coreos/go-systemd/v22/journal"
)

const (
	// fieldPrefix keeps a key such as "message" or "uid" from passing for one of the journal's own.
	fieldPrefix    = "BERTH_"
	maxFieldLength = 64
)

// OrStderr returns a handler for the journal if the standard error leads there, and else one for text on the standard error.
func OrStderr(program string, level slog.Level) slog.Handler {
	if connected, _ := journal.StderrIsJournalStream(); !connected || !journal.Enabled() {
		return slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level})
	}
	return handler{program: program, level: level, send: journal.Send}
}

type handler struct {
	program string
	level   slog.Level
	send    func(message string, priority journal.Priority, fields map[string]string) error
	// group is the prefix of later keys.
	group string
	pairs []pair
}

type pair struct{ key, value string }

func (h handler) Enabled(_ context.Context, level slog.Level) bool { return level >= h.level }

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	h.pairs = flatten(slices.Clip(h.pairs), h.group, attrs...)
	return h
}

func (h handler) WithGroup(name string) slog.Handler {
	h.group += name + "."
	return h
}

// Handle repeats the fields in the message, as that is all that journalctl shows by default.
func (h handler) Handle(_ context.Context, record slog.Record) error {
	pairs := slices.Clip(h.pairs)
	for attr := range record.Attrs {
		pairs = flatten(pairs, h.group, attr)
	}
	words := []string{record.Message}
	fields := map[string]string{"SYSLOG_IDENTIFIER": h.program}
	for _, p := range pairs {
		words = append(words, p.key+"="+quoteIfNeeded(p.value))
		fields[fieldName(p.key)] = p.value
	}
	message := strings.Join(words, " ")
	if h.send(message, priority(record.Level), fields) == nil {
		return nil
	}
	// The journal reads a priority in this form from the standard error.
	_, err := fmt.Fprintf(os.Stderr, "<%d>%s\n", priority(record.Level), message)
	if err != nil {
		return fmt.Errorf("writing the log: %w", err)
	}
	return nil
}

func flatten(pairs []pair, group string, attrs ...slog.Attr) []pair {
	for _, attr := range attrs {
		switch value := attr.Value.Resolve(); {
		case value.Kind() == slog.KindGroup && attr.Key == "":
			pairs = flatten(pairs, group, value.Group()...)
		case value.Kind() == slog.KindGroup:
			pairs = flatten(pairs, group+attr.Key+".", value.Group()...)
		case value.Kind() == slog.KindTime:
			pairs = append(pairs, pair{group + attr.Key, value.Time().Format("2006-01-02T15:04:05.000Z07:00")})
		case attr.Key != "":
			pairs = append(pairs, pair{group + attr.Key, value.String()})
		}
	}
	return pairs
}

func fieldName(key string) string {
	name := fieldPrefix + strings.Map(func(r rune) rune {
		if r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' {
			return r
		}
		return '_'
	}, strings.ToUpper(key))
	return name[:min(len(name), maxFieldLength)]
}

func quoteIfNeeded(value string) string {
	if value == "" || strings.ContainsFunc(value, func(r rune) bool { return r == ' ' || r == '"' || r == '=' || !unicode.IsPrint(r) }) {
		return strconv.Quote(value)
	}
	return value
}

func priority(level slog.Level) journal.Priority {
	switch {
	case level >= slog.LevelError:
		return journal.PriErr
	case level >= slog.LevelWarn:
		return journal.PriWarning
	case level >= slog.LevelInfo:
		return journal.PriInfo
	}
	return journal.PriDebug
}
