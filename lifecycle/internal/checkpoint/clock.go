package checkpoint

import (
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"berth/lifecycle/internal/plan"
)

// minClockJump tells a jump of the wall clock from the time between the readings of two clocks.
const minClockJump = 500 * time.Millisecond

// boot is part of a stored format. Within one boot, At changes only when the wall clock jumps.
type boot struct {
	ID string    `json:"id"`
	At time.Time `json:"at"`
}

// datedRecord is a record as the disk has it. JSON keeps only the wall clock, whose jump must not move a deadline.
type datedRecord struct {
	plan.Record
	Boot boot `json:"boot,omitzero"`
}

// readClocks gives a zero boot if the kernel does not tell.
func readClocks() (time.Time, boot) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	var uptime unix.Timespec
	if err != nil || unix.ClockGettime(unix.CLOCK_MONOTONIC, &uptime) != nil {
		return time.Now(), boot{}
	}
	now := time.Now()
	return now, boot{ID: strings.TrimSpace(string(id)), At: now.Round(0).Add(-time.Duration(uptime.Nano()))}
}

func dated(record plan.Record, now time.Time, current boot) datedRecord {
	return datedRecord{Record: rebased(record, now, 0), Boot: current}
}

func (d datedRecord) readAt(now time.Time, current boot) plan.Record {
	jump := current.At.Sub(d.Boot.At)
	if current.ID != d.Boot.ID || jump.Abs() < minClockJump {
		jump = 0
	}
	return rebased(d.Record, now, jump)
}

// rebased gives each time anew as its distance from now, so that it has now's readings of both the wall and the monotonic clock.
func rebased(r plan.Record, now time.Time, shift time.Duration) plan.Record {
	rebase := func(times ...*time.Time) {
		for _, t := range times {
			if !t.IsZero() {
				*t = now.Add(t.Sub(now) + shift)
			}
		}
	}
	rebase(&r.Terminating, &r.Failure.At)
	for id := range r.Runs {
		r = r.WithRun(id, func(run *plan.RunRecord) {
			rebase(&run.Stop.Began, &run.Stop.Deadline, &run.Stop.Drained, &run.Stop.Signalled)
		})
	}
	return r
}
