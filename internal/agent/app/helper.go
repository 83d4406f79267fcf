package app

import (
	"context"
	"log/slog"

	"berth/internal/agent/helperclient"
	"berth/internal/agent/settings"
	"berth/internal/helper/names"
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

func (a *agent) superviseHelper(ctx context.Context) {
	if a.clusterNet == nil {
		// The node may have left its cluster.
		if _, err := a.helper.SetNames(names.Settings{}); err != nil {
			a.log.Warn("cannot end cluster DNS", "error", err)
		}
	}
	a.helper.Run(ctx)
}
