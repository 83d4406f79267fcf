package main

import (
	"fmt"
	"log/slog"
	"os"

	"k8s.io/klog/v2"
)

// setUpLogging returns the program's log, and has the Kubernetes libraries write in the same format.
func setUpLogging(level slog.Level, format string) (*slog.Logger, error) {
	if format != "text" && format != "json" {
		return nil, fmt.Errorf("--logging-format must be text or json, not %q", format)
	}
	newLog := func(level slog.Level) *slog.Logger {
		options := &slog.HandlerOptions{Level: level}
		if format == "json" {
			return slog.New(slog.NewJSONHandler(os.Stderr, options))
		}
		return slog.New(slog.NewTextHandler(os.Stderr, options))
	}
	// Their info is our debug. Their own debug levels stay off, as those print request bodies, Secrets included.
	libraryLevel := slog.LevelError
	if level <= slog.LevelDebug {
		libraryLevel = slog.LevelInfo
	}
	klog.SetSlogLogger(newLog(libraryLevel))
	return newLog(level), nil
}
