package host

import (
	"errors"
	"path/filepath"
	"syscall"

	"berth/internal/helper/protocol"
)

// HelperPID is that of the helper which is in charge, or 0.
func (h *Host) HelperPID() int {
	folders, _ := filepath.Glob(h.Path("/run/berth/helper-*"))
	for _, folder := range folders {
		if pid := protocol.Folder(folder).Holder(); pid > 0 {
			return pid
		}
	}
	return 0
}

// AwaitHelper waits until a helper other than the given one is in charge.
func (h *Host) AwaitHelper(other int) (pid int) {
	h.T.Helper()
	h.Eventually(func() error {
		pid = h.HelperPID()
		if pid == 0 || pid == other {
			return errors.New("no new helper runs")
		}
		return nil
	})
	return pid
}

// KillHelper kills the one that is in charge, once there is one, and returns its process ID.
func (h *Host) KillHelper() int {
	h.T.Helper()
	pid := h.AwaitHelper(0)
	h.Must(syscall.Kill(pid, syscall.SIGKILL))
	return pid
}

// InstallRelease has StartAgent run copies of the programs. After each call the helper passes for a new build, as after an upgrade.
func (h *Host) InstallRelease() {
	h.T.Helper()
	folder, agent := filepath.Join(h.Dir, "release"), filepath.Base(h.AgentProgram)
	h.Shell(`mkdir -p "$1"; [ -e "$1/$2" ] || cp "$3/$2" "$1"; cp "$3/berth-helper" "$1/next"; mv "$1/next" "$1/berth-helper"`, folder, agent, Program(""))
	relative, err := filepath.Rel(Program(""), filepath.Join(folder, agent))
	h.Must(err)
	h.AgentProgram = relative
}
