package persistent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/volume"
	"berth/internal/agent/volume/localstore"
	"berth/internal/mailbox"
)

const (
	// lookInterval is how often a folder that pods have is looked for.
	lookInterval = 10 * time.Second
	// restFactor keeps the walks through a volume's files to a fiftieth of the time.
	restFactor = 50
	// idleFactor spaces the measurements of a volume that no pod has, which only a command changes.
	idleFactor = 30
)

// MonitorOptions are a Monitor's collaborators and settings.
type MonitorOptions struct {
	Store localstore.Store
	// Period is how often a volume in use is measured.
	Period   time.Duration
	TrashTTL time.Duration
	// Lost is called again and again while a pod has a volume whose folder is missing. It must not block.
	Lost func(pod types.UID, message string)
	// Warn records an Event about the pod and the claim. It must not block.
	Warn func(use volume.Use, reason, message string)
	Log  *slog.Logger
}

// Monitor measures the node's volumes, and notices one that goes missing. Each has its own goroutine
// for that, so a hung server or disk holds up nothing else. Without volumes it has no timer.
type Monitor struct {
	MonitorOptions
	Meter
	changed mailbox.Signal

	mu     sync.Mutex
	byPath map[string]*watched
}

type watched struct {
	usage Usage
	took  time.Duration
	// size and inUse are those of the last measurement.
	size  int64
	inUse bool
	busy  bool
}

// NewMonitor starts nothing.
func NewMonitor(options MonitorOptions) *Monitor {
	return &Monitor{MonitorOptions: options, changed: mailbox.NewSignal(), byPath: map[string]*watched{}}
}

// Reports has each volume with its last measurement.
func (m *Monitor) Reports() ([]Report, error) {
	reports, err := Reports(m.Store, m.TrashTTL)
	m.mu.Lock()
	defer m.mu.Unlock()
	for i := range reports {
		if known := m.byPath[reports[i].Path]; known != nil {
			reports[i].Usage = known.usage
		} else {
			// A command has made it.
			m.changed.Notify()
		}
	}
	return reports, err
}

// Run works until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	for failed := false; ; {
		reports, err := Reports(m.Store, m.TrashTTL)
		if err != nil && !failed {
			m.Log.Warn("cannot list the volumes", "error", err)
		}
		failed = err != nil
		m.round(ctx, reports)
		var wake <-chan time.Time
		if failed || len(reports) > 0 {
			wake = time.After(min(m.Period, lookInterval))
		}
		select {
		case <-ctx.Done():
			return
		case <-m.changed:
		case <-wake:
		}
	}
}

func (m *Monitor) round(ctx context.Context, reports []Report) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.byPath, func(path string, _ *watched) bool {
		return !slices.ContainsFunc(reports, func(r Report) bool { return r.Path == path })
	})
	for _, report := range reports {
		if m.byPath[report.Path] == nil {
			m.byPath[report.Path] = &watched{}
		}
		if known := m.byPath[report.Path]; !known.busy {
			known.busy = true
			go m.examine(ctx, report, known, *known)
		}
	}
}

func (m *Monitor) examine(ctx context.Context, report Report, known *watched, last watched) {
	missing := isMissing(report)
	if missing {
		for _, use := range report.Uses {
			m.Lost(use.PodUID, fmt.Sprintf("the folder of its volume %s, %s, is missing", use.Volume, use.Path))
		}
	}
	if missing || m.due(report, last) {
		began := time.Now()
		usage := m.Measure(ctx, report)
		if ctx.Err() != nil {
			return
		}
		m.announce(report, last.usage, usage)
		last = watched{usage: usage, size: report.SizeBytes, inUse: len(report.Uses) > 0}
		if usage.Problem == "" {
			last.took = time.Since(began)
		}
	}
	last.busy = false
	m.mu.Lock()
	defer m.mu.Unlock()
	*known = last
}

// isMissing takes no other error for a loss, as a stop would make a passing fault of the disk worse.
func isMissing(report Report) bool {
	if len(report.Uses) == 0 || report.Kind == volume.KindNFS {
		return false
	}
	_, err := os.Stat(report.Path)
	return errors.Is(err, fs.ErrNotExist)
}

func (m *Monitor) due(report Report, last watched) bool {
	inUse := len(report.Uses) > 0
	rest := max(m.Period, restFactor*last.took)
	if !inUse {
		rest *= idleFactor
	}
	return time.Since(last.usage.MeasuredAt) >= rest || report.SizeBytes != last.size || inUse != last.inUse
}

// announce repeats an Event with each measurement, as Events expire, and logs only a change.
func (m *Monitor) announce(report Report, before, now Usage) {
	var reason, message string
	switch {
	case now.Problem != "":
		reason = "VolumeConditionAbnormal"
		message = report.Title() + ": " + now.Problem
	case now.NearlyFull:
		reason = "VolumeNearlyFull"
		message = fmt.Sprintf("%s is over %d%% full; remove files, raise the claim's size, or free the disk", report.Title(), nearlyFullPercent)
	default:
		return
	}
	if before.Problem != now.Problem || before.NearlyFull != now.NearlyFull {
		m.Log.Warn(message, "path", report.Path)
	}
	for _, use := range report.Uses {
		m.Warn(use, reason, message)
	}
}
