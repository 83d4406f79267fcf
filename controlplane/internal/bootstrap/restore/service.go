package restore

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// unit is the one that the packages install.
const unit = "berth-controlplane.service"

func systemctl(ctx context.Context, args ...string) (string, error) {
	output, err := exec.CommandContext(ctx, "systemctl", append(args, unit)...).CombinedOutput()
	text := strings.TrimSpace(string(output))
	if err != nil {
		return "", fmt.Errorf("systemctl %s %s: %w: %s", args[0], unit, err, text)
	}
	return text, nil
}

// serviceHolds reports whether the unit's process has the data folder open, which is how a server locks it.
func serviceHolds(ctx context.Context, dataDir string) bool {
	folder, err := os.Stat(dataDir)
	if err != nil || os.Geteuid() != 0 {
		return false
	}
	pid, err := systemctl(ctx, "show", "--value", "--property=MainPID")
	if err != nil {
		return false
	}
	// A unit that is stopped has the process 0, which has no files.
	open, _ := filepath.Glob("/proc/" + pid + "/fd/*")
	return slices.ContainsFunc(open, func(path string) bool {
		info, err := os.Stat(path)
		return err == nil && os.SameFile(info, folder)
	})
}
