package app

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"berth/internal/agent/doctor"
	"berth/internal/agent/settings"
	"berth/runtime/detect"
)

// Examine runs the doctor's checks with the parts that the agent would use. It changes nothing.
func Examine(ctx context.Context, s settings.Settings) []doctor.Result {
	silent := slog.New(slog.DiscardHandler)
	return doctor.Machine{
		Settings:    s,
		LockFile:    rootLock(s.Root),
		Network:     newPodNetwork(s, silent),
		Helper:      newHelperClient(s, silent, nil),
		FindRuntime: func(ctx context.Context) (doctor.Runtime, error) { return describeRuntime(ctx, newFinder(s, silent)) },
	}.Examine(ctx)
}

func describeRuntime(ctx context.Context, finder detect.Finder) (doctor.Runtime, error) {
	chosen, err := finder.Find(ctx)
	if err != nil {
		// A socket that is there may well answer root.
		if os.Geteuid() != 0 && slices.ContainsFunc(finder.Candidates(), socketMayExist) {
			err = fs.ErrPermission
		}
		return doctor.Runtime{}, err
	}
	defer func() { _ = chosen.Runtime.Close() }()
	found := doctor.Runtime{Name: chosen.Endpoint.Runtime, Socket: chosen.Endpoint.Socket}
	found.Version, err = chosen.Runtime.Version(ctx)
	if err != nil {
		return found, err
	}
	found.ImageDir, err = chosen.Runtime.ImageDir(ctx)
	if err != nil {
		return found, err
	}
	return found, finder.CheckOthers(ctx, chosen)
}

func socketMayExist(endpoint detect.Endpoint) bool {
	return !errors.Is(unix.Access(endpoint.Socket, unix.F_OK), fs.ErrNotExist)
}
