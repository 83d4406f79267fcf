// Package bench measures Berth beside its peers, in one run. Run it with make bench.
package bench

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"berth/test/framework/host"
)

const (
	// resultsEnv names the folder for the samples and the chart. Without it they go to a temporary one.
	resultsEnv = "BENCH_RESULTS"
	// roundsEnv is how often each system takes its turn.
	roundsEnv = "BENCH_ROUNDS"
)

func TestMain(m *testing.M) { os.Exit(run(m)) }

func run(m *testing.M) int {
	if os.Getenv(resultsEnv) == "" {
		folder, err := os.MkdirTemp("", "berth-bench")
		err = errors.Join(err, os.Setenv(resultsEnv, folder))
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
		defer func() { _ = os.RemoveAll(folder) }()
	}
	return host.Main(m)
}

func rounds(t *testing.T) int {
	count, err := strconv.Atoi(cmp.Or(os.Getenv(roundsEnv), "3"))
	if err != nil || count < 1 {
		t.Fatalf("%s must be a positive number", roundsEnv)
	}
	return count
}

// sample is one measurement of one system.
type sample struct {
	System, Metric string
	Value          float64
}

// journal is a file of samples, by which the hosts of one test reach its report.
type journal string

// newJournal starts an empty one, except inside a host, which adds to that of the test outside.
func newJournal(t *testing.T) journal {
	path := filepath.Join(os.Getenv(resultsEnv), t.Name()+".jsonl")
	if !host.Inside() {
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, nil, 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return journal(path)
}

// recorder adds a sample of one system.
type recorder func(metric string, value float64)

// measure gives a system a new host, and returns when that has ended.
func (j journal) measure(t *testing.T, turn, system, runtime string, work func(*host.Host, recorder)) {
	t.Run(turn, func(t *testing.T) { j.measureBeside(t, system, runtime, work) })
}

// measureBeside is measure for systems that run at the same time, once t's function has returned.
func (j journal) measureBeside(t *testing.T, system, runtime string, work func(*host.Host, recorder)) {
	t.Run(system, func(t *testing.T) {
		host.On(t, runtime, func(h *host.Host) {
			work(h, func(metric string, value float64) {
				file, err := os.OpenFile(string(j), os.O_APPEND|os.O_WRONLY, 0)
				h.Must(err)
				h.Must(errors.Join(json.NewEncoder(file).Encode(sample{system, metric, value}), file.Close()))
			})
		})
	})
}

// results are all samples of a test.
type results []sample

func (j journal) read(t *testing.T) (all results) {
	file, err := os.Open(string(j))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	for decoder := json.NewDecoder(file); ; {
		var next sample
		if err := decoder.Decode(&next); errors.Is(err, io.EOF) {
			return all
		} else if err != nil {
			t.Fatal(err)
		}
		all = append(all, next)
	}
}

// series are samples in ascending order.
type series []float64

func (r results) of(system, metric string) (values series) {
	for _, s := range r {
		if s.System == system && s.Metric == metric {
			values = append(values, s.Value)
		}
	}
	slices.Sort(values)
	return values
}

// median is NaN without samples.
func (s series) median() float64 {
	if len(s) == 0 {
		return math.NaN()
	}
	return (s[(len(s)-1)/2] + s[len(s)/2]) / 2
}

// p99 is by nearest rank, so of fewer than 100 samples it is the largest.
func (s series) p99() float64 {
	if len(s) == 0 {
		return math.NaN()
	}
	return s[int(math.Ceil(0.99*float64(len(s))))-1]
}
