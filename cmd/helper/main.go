// Command helper is berth-helper: it answers cluster DNS, serves Ingresses and keeps containers' output, with or without the agent, which starts it.
package main

import (
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"

	"berth/internal/cli/journal"
	"berth/internal/cli/version"
	"berth/internal/helper"
	"berth/internal/helper/protocol"
)

const usage = `berth-helper answers cluster DNS, serves Ingresses and keeps the output of containers, also while the agent is stopped.
berth-agent starts, restarts and replaces it. To see how it is doing, run berth-agent doctor.

Usage:
  berth-helper /FOLDER    run for the agent that has made this folder
  berth-helper version    print the version
`

func main() {
	switch args := os.Args[1:]; {
	case len(args) == 1 && filepath.IsAbs(args[0]):
		run(protocol.Folder(args[0]))
	case len(args) == 1 && (args[0] == "version" || args[0] == "--version"):
		fmt.Println("berth-helper", version.String())
	case len(args) == 1 && (args[0] == "help" || args[0] == "--help" || args[0] == "-h"):
		fmt.Print(usage)
	default:
		fmt.Fprint(os.Stderr, usage)
		os.Exit(2)
	}
}

func run(folder protocol.Folder) {
	// Each processor has caches of its own, and the heap would grow to 4 MiB before its first collection.
	runtime.GOMAXPROCS(min(runtime.GOMAXPROCS(0), 4))
	debug.SetGCPercent(25)
	// net/http would print there what a backend has sent, which may be anybody's data.
	log.SetOutput(io.Discard)
	logger := slog.New(journal.OrStderr("berth-helper", slog.LevelInfo))
	if err := helper.Run(folder, logger); err != nil {
		logger.Error("the helper cannot run", "error", err)
		os.Exit(1)
	}
}
