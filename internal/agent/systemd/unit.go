package systemd

import (
	"context"
	"fmt"
	"os/exec"
	"strconv"
	"strings"

	"berth/internal/agent/host/node"
)

// Agent is the unit that the packages install.
const Agent Unit = "berth-agent.service"

// Unit is the name of a unit of systemd. On a machine without systemd none is enabled or runs.
type Unit string

func (u Unit) systemctl(ctx context.Context, args ...string) (string, error) {
	output, err := exec.CommandContext(ctx, "systemctl", append(args, "--", string(u))...).CombinedOutput()
	text := strings.TrimSpace(string(output))
	if err != nil {
		return "", fmt.Errorf("systemctl %s %s: %w: %s", args[0], u, err, text)
	}
	return text, nil
}

func (u Unit) has(ctx context.Context, property, value string) bool {
	if !node.UsesSystemd() {
		return false
	}
	actual, err := u.systemctl(ctx, "show", "--value", "--property="+property)
	return err == nil && actual == value
}

// RunsAs reports whether a process is the unit's main one.
func (u Unit) RunsAs(ctx context.Context, pid int) bool {
	return pid > 0 && u.has(ctx, "MainPID", strconv.Itoa(pid))
}

// Enabled reports whether the unit starts with the machine.
func (u Unit) Enabled(ctx context.Context) bool { return u.has(ctx, "UnitFileState", "enabled") }

// Start returns once the unit is ready.
func (u Unit) Start(ctx context.Context) error {
	_, err := u.systemctl(ctx, "start")
	return err
}

// Stop returns once the unit has stopped.
func (u Unit) Stop(ctx context.Context) error {
	_, err := u.systemctl(ctx, "stop")
	return err
}
