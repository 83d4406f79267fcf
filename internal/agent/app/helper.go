package app

import (
	"log/slog"

	"berth/internal/agent/helperclient"
	"berth/internal/agent/settings"
)

// newHelperClient also serves the commands that start no helper, and so need no program.
func newHelperClient(s settings.Settings, log *slog.Logger, health func(error) bool) *helperclient.Client {
	program, _ := helperclient.FindProgram()
	return helperclient.New(helperclient.Options{
		Program: program,
		Owner:   helperclient.Owner{Node: s.NodeName, Root: s.Root},
		RunDir:  runDir,
		Resync:  s.Resync,
		Health:  health,
		Log:     log,
	})
}
