package systemd

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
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

// Exists reports whether systemd knows the unit.
func (u Unit) Exists(ctx context.Context) bool { return u.has(ctx, "LoadState", "loaded") }

// Run starts a transient service, which systemd forgets when it has ended. It fails if one of that name exists.
func (u Unit) Run(ctx context.Context, properties []string, command ...string) error {
	args := []string{"--quiet", "--collect", "--service-type=exec", "--unit=" + string(u)}
	for _, property := range properties {
		args = append(args, "--property="+property)
	}
	output, err := exec.CommandContext(ctx, "systemd-run", slices.Concat(args, []string{"--"}, command)...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("systemd-run %s: %w: %s", u, err, strings.TrimSpace(string(output)))
	}
	return nil
}
