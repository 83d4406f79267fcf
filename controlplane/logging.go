package controlplane

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"

	"k8s.io/klog/v2"

	"berth/internal/cli/journal"
)

// SetUpLogging returns the program's log, and has the Kubernetes libraries write in the same format.
func SetUpLogging(level slog.Level, format string) (*slog.Logger, error) {
	if format != "text" && format != "json" {
		return nil, fmt.Errorf("--logging-format must be text or json, not %q", format)
	}
	newLog := func(level slog.Level) *slog.Logger {
		options := &slog.HandlerOptions{Level: level}
		if format == "json" {
			return slog.New(slog.NewJSONHandler(os.Stderr, options))
		}
		return slog.New(journal.OrStderr("berth-controlplane", level))
	}
	// Their info is our debug. Their own debug levels stay off, as those print request bodies, Secrets included.
	libraryLevel := slog.LevelError
	if level <= slog.LevelDebug {
		libraryLevel = slog.LevelInfo
	}
	klog.SetSlogLogger(slog.New(withoutHangUps{newLog(libraryLevel).Handler()}))
	return newLog(level), nil
}

// withoutHangUps drops the error that the libraries log when they read a stream that they have closed themselves,
// as at the end of an ordinary exec or attach.
type withoutHangUps struct{ slog.Handler }

func (h withoutHangUps) Handle(ctx context.Context, record slog.Record) error {
	hungUp := false
	record.Attrs(func(attr slog.Attr) bool {
		err, _ := attr.Value.Any().(error)
		hungUp = errors.Is(err, net.ErrClosed)
		return !hungUp
	})
	if hungUp {
		return nil
	}
	return h.Handler.Handle(ctx, record) //nolint:wrapcheck // It only passes the call on.
}

func (h withoutHangUps) WithAttrs(attrs []slog.Attr) slog.Handler {
	return withoutHangUps{h.Handler.WithAttrs(attrs)}
}

func (h withoutHangUps) WithGroup(name string) slog.Handler {
	return withoutHangUps{h.Handler.WithGroup(name)}
}
