// Package schedule reads a CronJob's schedule and time zone, and finds the times of its runs.
package schedule

import (
	"errors"
	"fmt"
	"strings"
	"time"
	// For a machine without tzdata. The data stays on the disk until a zone is looked up in it.
	_ "time/tzdata"

	"github.com/robfig/cron/v3"
)

// maxBytes is far more than a schedule that lists every value needs.
const maxBytes = 1024

// Schedule is either a set of wall-clock times, or an interval.
type Schedule struct {
	fields *cron.SpecSchedule
	every  time.Duration
}

// Parse takes the five fields of cron, or a macro such as @daily or @every 90m.
func Parse(text string) (Schedule, error) {
	if len(text) > maxBytes {
		return Schedule{}, fmt.Errorf("may have at most %d bytes", maxBytes)
	}
	if strings.Contains(text, "TZ") {
		return Schedule{}, errors.New("may not have TZ or CRON_TZ; set timeZone")
	}
	parsed, err := cron.ParseStandard(text)
	if err != nil {
		return Schedule{}, fmt.Errorf(`must be as in "30 2 * * *" (minute, hour, day, month, weekday) or @daily: %w`, err)
	}
	if interval, isInterval := parsed.(cron.ConstantDelaySchedule); isInterval {
		return Schedule{every: interval.Delay}, nil
	}
	return Schedule{fields: parsed.(*cron.SpecSchedule)}, nil
}

// Zone looks up a name of the tz database.
func Zone(name string) (*time.Location, error) {
	zone, err := time.LoadLocation(name)
	// The library also takes these for the machine's own zone, or for UTC.
	if err != nil || name == "" || strings.EqualFold(name, "Local") || name == "localtime" || strings.Contains(name, "//") || strings.HasPrefix(name, ".") {
		return nil, errors.New("must be a name from the tz database, such as Europe/Berlin or Etc/UTC")
	}
	return zone, nil
}
