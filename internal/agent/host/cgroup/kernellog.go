package cgroup

import (
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// LoggedOOMKill reports whether the kernel's log tells of a kill in a container since its start. The runtimes miss
// some: systemd or Docker may remove the cgroup before its count is read. The log in turn is rate-limited and wraps.
func LoggedOOMKill(containerID string, started time.Time) bool {
	var uptime unix.Timespec
	size, err := unix.Klogctl(unix.SYSLOG_ACTION_SIZE_BUFFER, nil)
	if err != nil || unix.ClockGettime(unix.CLOCK_MONOTONIC, &uptime) != nil {
		return false
	}
	log := make([]byte, size)
	size, err = unix.Klogctl(unix.SYSLOG_ACTION_READ_ALL, log)
	// The log's clock is not quite the monotonic one.
	const drift = 5 * time.Second
	return err == nil && mentionsKill(string(log[:size]), containerID, time.Duration(uptime.Nano())-time.Since(started)-drift)
}

// mentionsKill looks for "<6>[SECONDS] oom-kill:...,task_memcg=CGROUP,task=...". The time matters,
// as a pod that is removed and added again has the same container IDs on containerd.
func mentionsKill(log, containerID string, since time.Duration) bool {
	for line := range strings.Lines(log) {
		mentions := func(name string) bool {
			return strings.Contains(line, "/"+name+",task=") || strings.Contains(line, "-"+name+".scope,task=")
		}
		if !mentions(containerID) && !mentions(NameOf(containerID)) {
			continue
		}
		_, stamp, _ := strings.Cut(line, "[")
		stamp, _, _ = strings.Cut(stamp, "]")
		if seconds, err := strconv.ParseFloat(strings.TrimSpace(stamp), 64); err == nil && seconds >= since.Seconds() {
			return true
		}
	}
	return false
}
