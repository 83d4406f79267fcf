// Package podconfig reads the pod sources, merges them, and says which have been read.
package podconfig

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"berth/internal/agent/desired"
	"berth/internal/agent/watchdog"
)

// Options configure the sources. An empty ManifestPath, URL or API turns that source off.
type Options struct {
	NodeName string
	// StateDir keeps each source's last good contents.
	StateDir string

	ManifestPath   string
	RescanInterval time.Duration

	URL          string
	URLHeader    http.Header
	PollInterval time.Duration

	API APIOptions

	Log   *slog.Logger
	Loops *watchdog.Loops
}

// Sources follows all pod sources.
type Sources struct {
	log       *slog.Logger
	directory *directory
	url       *urlSource
	api       *apiSource

	mu sync.Mutex
	// views are in order of precedence.
	views  []view
	merged merged
}

// New prepares the sources. It reads none of them.
func New(options Options) (*Sources, error) {
	s := &Sources{log: options.Log}
	if options.ManifestPath != "" {
		path, err := filepath.Abs(options.ManifestPath)
		if err != nil {
			return nil, err
		}
		s.directory = &directory{path: path, interval: options.RescanInterval, loops: options.Loops, ledger: openLedger(options, desired.SourceFile, path)}
		s.views = append(s.views, s.directory.ledger.view())
	} else if err := ledgerFile(options.StateDir, desired.SourceFile).Remove(); err != nil {
		return nil, err
	}
	if options.URL != "" {
		var err error
		if s.url, err = newURLSource(options); err != nil {
			return nil, err
		}
		s.views = append(s.views, s.url.ledger.view())
	} else if err := ledgerFile(options.StateDir, desired.SourceHTTP).Remove(); err != nil {
		return nil, err
	}
	if s.directory != nil && options.RescanInterval <= 0 || s.url != nil && options.PollInterval <= 0 {
		return nil, errors.New("a source's check frequency must be positive, such as 20s")
	}
	if options.API.Client == nil || !options.API.Cache {
		if err := cacheFile(options.StateDir).Remove(); err != nil {
			return nil, err
		}
	}
	if options.API.Client != nil {
		s.api = newAPISource(options)
		s.views = append(s.views, s.api.view())
	}
	s.merged = merge(s.views)
	return s, nil
}

// Run follows the sources until ctx ends. It calls publish, which must not block, with each new merged state.
func (s *Sources) Run(ctx context.Context, publish func(desired.State)) {
	var running sync.WaitGroup
	defer running.Wait()
	update := func(changed view) { s.update(changed, publish) }
	if s.directory == nil {
		publish(s.merged.state)
	} else {
		// The directory goes first, so that a pod of the URL never starts only to lose its name to a file.
		scanned := make(chan struct{})
		markScanned := sync.OnceFunc(func() { close(scanned) })
		running.Go(func() {
			s.directory.run(ctx, func(changed view) {
				update(changed)
				markScanned()
			})
		})
		<-scanned
	}
	if s.api != nil {
		running.Go(func() { s.api.run(ctx, update) })
	}
	if s.url != nil {
		s.url.run(ctx, update)
	}
}

func (s *Sources) update(changed view, publish func(desired.State)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	index := slices.IndexFunc(s.views, func(v view) bool { return v.report.Name == changed.report.Name })
	s.views[index] = changed
	previous := s.merged
	s.merged = merge(s.views)
	for _, warning := range s.merged.duplicates {
		if !slices.Contains(previous.duplicates, warning) {
			s.log.Warn("duplicate definition", "detail", warning)
		}
	}
	if !s.merged.state.Equal(previous.state) {
		publish(s.merged.state)
	}
}

// Reports describes each source and its files.
func (s *Sources) Reports() []desired.SourceReport {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.merged.reports
}
