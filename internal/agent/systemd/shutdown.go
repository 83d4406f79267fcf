package systemd

import (
	"context"
	"strings"
	"time"

	"berth/internal/agent/host/node"
)

// maxShutdownReserve is the most that is left for the machine's other services, and for unmounting its disks.
const maxShutdownReserve = 5 * time.Minute

// ShutdownDeadline is when the pods must have stopped, if the machine has just begun to shut down. Otherwise it is zero.
// systemd gives a shutdown 30 minutes by default, whatever a unit's own timeout, and then kills all that is left.
func ShutdownDeadline(ctx context.Context) time.Time {
	if !node.UsesSystemd() {
		return time.Time{}
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	for _, target := range []Unit{"poweroff.target", "reboot.target", "halt.target", "kexec.target", "soft-reboot.target"} {
		// A shutdown goes on without the answer.
		properties, _ := target.systemctl(ctx, "show", "--property=Job,JobTimeoutUSec")
		if allowed, limited := timeForPods(properties); limited {
			return time.Now().Add(allowed)
		}
	}
	return time.Time{}
}

// timeForPods reads a target's properties. One without a job is not being started.
func timeForPods(properties string) (allowed time.Duration, limited bool) {
	values := map[string]string{}
	for line := range strings.Lines(properties) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		values[name] = value
	}
	// This takes "1h 30min". Days count as no limit, like "infinity".
	timeout, err := time.ParseDuration(strings.NewReplacer(" ", "", "min", "m").Replace(values["JobTimeoutUSec"]))
	if err != nil || timeout == 0 || values["Job"] == "" {
		return 0, false
	}
	return timeout - min(timeout/2, maxShutdownReserve), true
}
