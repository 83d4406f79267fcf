// Package podconfig reads the pod sources, merges them, and says which have been read.
package podconfig

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"berth/internal/agent/desired"
	"berth/internal/agent/watchdog"
	"berth/podconfig/internal/apisource"
	"berth/podconfig/internal/filesource"
	"berth/podconfig/internal/httpsource"
	"berth/podconfig/internal/lastgood"
	"berth/podconfig/internal/snapshot"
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
	// Local is nil if nothing runs the manifests' workloads.
	Local Local

	Log   *slog.Logger
	Loops *watchdog.Loops
}

// Local runs the workloads of the manifests.
type Local interface {
	// Apply takes effect before it returns, but for the State.
	Apply(manifests desired.Manifests)
	State() desired.LocalState
	// Changed is ready when the State may have.
	Changed() <-chan struct{}
}

// APIOptions configure the source that watches an API server.
type APIOptions = apisource.Options

// Sources follows all pod sources.
type Sources struct {
	log       *slog.Logger
	directory *filesource.Source
	url       *httpsource.Source
	api       *apisource.Source
	local     Local

	mu sync.Mutex
	// snapshots are in order of precedence.
	snapshots []snapshot.Source
	merged    merged
	// published is set by the first update.
	published bool
}

// New prepares the sources, and reads none of them. It removes what is stored of a source that is turned off.
func New(options Options) (*Sources, error) {
	s := &Sources{log: options.Log, local: options.Local}
	static := lastgood.Options{NodeName: options.NodeName, StateDir: options.StateDir, Log: options.Log}
	if err := s.addDirectory(options, static); err != nil {
		return nil, err
	}
	if err := s.addURL(options, static); err != nil {
		return nil, err
	}
	if (s.directory != nil && options.RescanInterval <= 0) || (s.url != nil && options.PollInterval <= 0) {
		return nil, errors.New("a source's check frequency must be positive, such as 20s")
	}
	if err := s.addAPI(options); err != nil {
		return nil, err
	}
	s.merged = merge(s.snapshots)
	return s, nil
}

func (s *Sources) addDirectory(options Options, static lastgood.Options) error {
	if options.ManifestPath == "" {
		return lastgood.Remove(options.StateDir, desired.SourceFile)
	}
	path, err := filepath.Abs(options.ManifestPath)
	if err != nil {
		return fmt.Errorf("resolving the manifest path: %w", err)
	}
	s.directory = filesource.New(path, options.RescanInterval, static, options.Loops)
	s.snapshots = append(s.snapshots, s.directory.Snapshot())
	return nil
}

func (s *Sources) addURL(options Options, static lastgood.Options) error {
	if options.URL == "" {
		return lastgood.Remove(options.StateDir, desired.SourceHTTP)
	}
	source, err := httpsource.New(options.URL, options.URLHeader, options.PollInterval, static, options.Loops)
	if err != nil {
		return err
	}
	s.url = source
	s.snapshots = append(s.snapshots, source.Snapshot())
	return nil
}

func (s *Sources) addAPI(options Options) error {
	if options.API.Client == nil || !options.API.Cache {
		if err := apisource.RemoveCache(options.StateDir); err != nil {
			return err
		}
	}
	if options.API.Client != nil {
		s.api = apisource.New(options.API, options.NodeName, options.StateDir, options.Log, options.Loops)
		s.snapshots = append(s.snapshots, s.api.Snapshot())
	}
	return nil
}

// Run follows the sources until ctx ends. It calls publish, which must not block, with each new merged state.
func (s *Sources) Run(ctx context.Context, publish func(desired.State)) {
	var running sync.WaitGroup
	defer running.Wait()
	update := func(changed snapshot.Source) { s.update(&changed, publish) }
	if s.directory == nil {
		s.update(nil, publish)
	} else {
		// The directory goes first, so that a pod of the URL never starts only to lose its name to a file.
		scanned := make(chan struct{})
		markScanned := sync.OnceFunc(func() { close(scanned) })
		running.Go(func() {
			s.directory.Run(ctx, func(changed snapshot.Source) {
				update(changed)
				markScanned()
			})
		})
		<-scanned
	}
	if s.local != nil {
		running.Go(func() { s.followLocal(ctx, publish) })
	}
	if s.api != nil {
		running.Go(func() { s.api.Run(ctx, update) })
	}
	if s.url != nil {
		s.url.Run(ctx, update)
	}
}

func (s *Sources) followLocal(ctx context.Context, publish func(desired.State)) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.local.Changed():
			s.update(nil, publish)
		}
	}
}

// Refresh returns once the directory and the URL have been read anew, and what they hold is in force.
func (s *Sources) Refresh(ctx context.Context) error {
	if s.directory != nil {
		if err := s.directory.Refreshes.Ask(ctx); err != nil {
			return fmt.Errorf("waiting for the manifest directory to be read: %w", err)
		}
	}
	if s.url != nil {
		if err := s.url.Refreshes.Ask(ctx); err != nil {
			return fmt.Errorf("waiting for the manifest URL to be read: %w", err)
		}
	}
	return nil
}

// update takes a source that has changed, or nil.
func (s *Sources) update(changed *snapshot.Source, publish func(desired.State)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if changed != nil {
		index := slices.IndexFunc(s.snapshots, func(v snapshot.Source) bool { return v.Report.Name == changed.Report.Name })
		s.snapshots[index] = *changed
	}
	previous := s.merged
	s.merged = merge(s.snapshots)
	if s.local != nil {
		if !s.published || changed != nil && changed.Report.Name != desired.SourceAPI {
			s.local.Apply(s.merged.manifests)
		}
		s.merged.addLocal(s.local.State())
	}
	s.merged.reuseConfigs(previous)
	for _, warning := range s.merged.duplicates {
		if !slices.Contains(previous.duplicates, warning) {
			s.log.Warn("duplicate definition", "detail", warning)
		}
	}
	if !s.published || !s.merged.state.Equal(previous.state) {
		s.published = true
		publish(s.merged.state)
	}
}

// Reports describes each source and its files.
func (s *Sources) Reports() []desired.SourceReport {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.merged.reports
}

// State is the last merged one.
func (s *Sources) State() desired.State {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.merged.state
}
