package settings

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"berth/internal/agent/host/pressure"
	"berth/internal/api/podspec"
	"berth/internal/cli"
	"berth/lifecycle"
)

type limitSettings struct {
	MaxPods int64
	Policy  lifecycle.Policy
	// Reserved is what the two flags keep from pods together.
	Reserved                     v1.ResourceList
	systemReserved, kubeReserved map[string]string
	LogMaxSize                   resource.QuantityValue
	LogMaxFiles                  int
	Eviction                     lifecycle.Eviction
	thresholdsFlag               string
}

func (s *limitSettings) register(flags *pflag.FlagSet) {
	s.LogMaxSize.Quantity = resource.MustParse("10Mi")
	flags.Int64Var(&s.MaxPods, "max-pods", 110, "how many pods the node admits")
	flags.Int64Var(&s.Policy.MaxPIDs, "pod-max-pids", -1, "how many processes and threads each pod may have; -1 is no limit")
	flags.StringSliceVar(&s.Policy.UnsafeSysctls, "allowed-unsafe-sysctls", nil, "`names` of more sysctls that pods may set, which can end in *")
	flags.BoolVar(&s.Policy.SeccompDefault, "seccomp-default", false, "give the seccomp profile RuntimeDefault to the containers that name none")
	flags.StringToStringVar(&s.systemReserved, "system-reserved", nil, "cpu, memory, ephemeral-storage and pid that pods leave to the machine, as `NAME=AMOUNT,...`")
	flags.StringToStringVar(&s.kubeReserved, "kube-reserved", nil, "the same for the agent and the runtime, as `NAME=AMOUNT,...`; the two add up")
	flags.Var(&s.LogMaxSize, "container-log-max-size", "size at which a container's log file is rotated")
	flags.IntVar(&s.LogMaxFiles, "container-log-max-files", 5, "how many log files a container has at most")
	flags.StringVar(&s.thresholdsFlag, "eviction-hard", "memory.available<100Mi,nodefs.available<10%,nodefs.inodesFree<5%,imagefs.available<15%,imagefs.inodesFree<5%",
		"levels below which pods are evicted; empty turns that off")
	flags.DurationVar(&s.Eviction.Interval, "eviction-check-frequency", 10*time.Second, "how often memory, disks and storage limits are checked")
	flags.DurationVar(&s.Eviction.Transition, "eviction-pressure-transition-period", 5*time.Minute,
		"how long a pressure condition outlasts its cause, and an evicted pod stays down")
	cli.MarkPairs(flags, "eviction-hard", "<")
	cli.MarkPairs(flags, "system-reserved", "=")
	cli.MarkPairs(flags, "kube-reserved", "=")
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
	s.Policy.MaxPIDs = max(s.Policy.MaxPIDs, 0)
	for _, name := range s.Policy.UnsafeSysctls {
		if podspec.NamespaceOfSysctl(podspec.DottedSysctl(name)) == podspec.SysctlOfNode {
			return fmt.Errorf("--allowed-unsafe-sysctls has %q, which a pod has no copy of; use names under net., kernel.shm, kernel.msg, kernel.sem or fs.mqueue", name)
		}
	}
	system, systemErr := parseReserved("--system-reserved", s.systemReserved)
	kube, kubeErr := parseReserved("--kube-reserved", s.kubeReserved)
	s.Reserved = podspec.Sum(system, kube)
	return errors.Join(systemErr, kubeErr)
}

func parseReserved(flag string, amounts map[string]string) (v1.ResourceList, error) {
	reserved := v1.ResourceList{}
	for text, amount := range amounts {
		name := v1.ResourceName(strings.ToLower(strings.TrimSpace(text)))
		if !slices.Contains([]v1.ResourceName{v1.ResourceCPU, v1.ResourceMemory, v1.ResourceEphemeralStorage, pressure.ResourcePIDs}, name) {
			return nil, fmt.Errorf("%s has %q; use cpu, memory, ephemeral-storage or pid", flag, text)
		}
		parsed, err := resource.ParseQuantity(strings.TrimSpace(amount))
		if err != nil || parsed.Sign() < 0 {
			return nil, fmt.Errorf("%s has %s=%q; use an amount such as 500m or 1Gi", flag, name, amount)
		}
		reserved[name] = parsed
	}
	return reserved, nil
}
