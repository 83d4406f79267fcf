package lifecycle

import (
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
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
	record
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

func (r record) datedAt(now time.Time, current boot) datedRecord {
	return datedRecord{r.rebased(now, 0), current}
}

func (d datedRecord) readAt(now time.Time, current boot) record {
	jump := current.At.Sub(d.Boot.At)
	if current.ID != d.Boot.ID || jump.Abs() < minClockJump {
		jump = 0
	}
	return d.rebased(now, jump)
}

// rebased gives each time anew as its distance from now, so that it has now's readings of both the wall and the monotonic clock.
func (r record) rebased(now time.Time, shift time.Duration) record {
	rebase := func(times ...*time.Time) {
		for _, t := range times {
			if !t.IsZero() {
				*t = now.Add(t.Sub(now) + shift)
			}
		}
	}
	rebase(&r.Terminating, &r.Failure.At)
	for id := range r.Runs {
		r = r.withRun(id, func(run *runRecord) {
			rebase(&run.Stop.Began, &run.Stop.Deadline, &run.Stop.Drained, &run.Stop.Signalled)
		})
	}
	return r
}
