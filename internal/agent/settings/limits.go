package settings

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/resource"

	"berth/internal/agent/host/pressure"
	"berth/internal/cli"
	"berth/lifecycle"
)

type limitSettings struct {
	MaxPods, MaxPIDs int64
	LogMaxSize       resource.QuantityValue
	LogMaxFiles      int
	Eviction         lifecycle.Eviction
	thresholdsFlag   string
}

func (s *limitSettings) register(flags *pflag.FlagSet) {
	s.LogMaxSize.Quantity = resource.MustParse("10Mi")
	flags.Int64Var(&s.MaxPods, "max-pods", 110, "how many pods the node admits")
	flags.Int64Var(&s.MaxPIDs, "pod-max-pids", -1, "how many processes and threads each container may have; -1 is no limit")
	flags.Var(&s.LogMaxSize, "container-log-max-size", "size at which a container's log file is rotated")
	flags.IntVar(&s.LogMaxFiles, "container-log-max-files", 5, "how many log files a container has at most")
	flags.StringVar(&s.thresholdsFlag, "eviction-hard", "memory.available<100Mi,nodefs.available<10%,nodefs.inodesFree<5%,imagefs.available<15%,imagefs.inodesFree<5%",
		"levels below which pods are evicted; empty turns that off")
	flags.DurationVar(&s.Eviction.Interval, "eviction-check-frequency", 10*time.Second, "how often memory, disks and storage limits are checked")
	flags.DurationVar(&s.Eviction.Transition, "eviction-pressure-transition-period", 5*time.Minute,
		"how long a pressure condition outlasts its cause, and an evicted pod stays down")
	cli.MarkPairs(flags, "eviction-hard", "<")
	cli.MarkAlias(flags, "pod-max-pids", "podPidsLimit")
}

func (s *limitSettings) complete() (err error) {
	switch {
	case s.MaxPods < 1:
		return errors.New("--max-pods must be at least 1")
	case s.LogMaxSize.Value() < 64<<10 || s.LogMaxSize.Value() > 1<<40:
		return errors.New("--container-log-max-size must be from 64Ki to 1Ti")
	case s.LogMaxFiles < 2 || s.LogMaxFiles > 1000:
		return errors.New("--container-log-max-files must be from 2 to 1000")
	}
	s.Eviction.Thresholds, err = pressure.ParseThresholds(s.thresholdsFlag)
	if err != nil {
		return fmt.Errorf("--eviction-hard: %w", err)
	}
	return nil
}
