// Package pressure measures the node's memory and disks, and compares them with the eviction thresholds.
package pressure

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Signal is a measure of the node, named as the kubelet names it.
type Signal string

// The signals.
const (
	Memory      Signal = "memory.available"
	NodeBytes   Signal = "nodefs.available"
	NodeInodes  Signal = "nodefs.inodesFree"
	ImageBytes  Signal = "imagefs.available"
	ImageInodes Signal = "imagefs.inodesFree"
)

// Condition is the node condition that the signal sets.
func (s Signal) Condition() v1.NodeConditionType {
	if s == Memory {
		return v1.NodeMemoryPressure
	}
	return v1.NodeDiskPressure
}

// CountsInodes is false for a signal in bytes.
func (s Signal) CountsInodes() bool { return s == NodeInodes || s == ImageInodes }

// Level is one reading.
type Level struct {
	Available, Capacity int64
}

// Threshold is an amount, or a percentage of the capacity.
type Threshold struct {
	amount  int64
	percent float64
}

// Of returns the threshold as an amount.
func (t Threshold) Of(capacity int64) int64 { return t.amount + int64(float64(capacity)*t.percent/100) }

// Thresholds are the least that must be left of each signal.
type Thresholds map[Signal]Threshold

// ParseThresholds reads a list such as memory.available<100Mi,nodefs.available<10%.
func ParseThresholds(text string) (Thresholds, error) {
	thresholds := Thresholds{}
	for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
		name, value, _ := strings.Cut(strings.ReplaceAll(item, " ", ""), "<")
		if known := []Signal{Memory, NodeBytes, NodeInodes, ImageBytes, ImageInodes}; !slices.Contains(known, Signal(name)) {
			return nil, fmt.Errorf("%q is not SIGNAL<AMOUNT with a signal of %v", item, known)
		}
		threshold, valid := parseThreshold(value)
		if !valid {
			return nil, fmt.Errorf("%q needs an amount such as 100Mi, or a percentage such as 10%%", item)
		}
		thresholds[Signal(name)] = threshold
	}
	return thresholds, nil
}

func parseThreshold(value string) (Threshold, bool) {
	if number, isPercent := strings.CutSuffix(value, "%"); isPercent {
		percent, err := strconv.ParseFloat(number, 64)
		return Threshold{percent: percent}, err == nil && percent >= 0 && percent <= 100
	}
	amount, err := resource.ParseQuantity(value)
	return Threshold{amount: amount.Value()}, err == nil && amount.Sign() >= 0
}

// Shortage is a signal below its threshold.
type Shortage struct {
	Signal    Signal
	Threshold int64
	Level     Level
}

// Missing is how much must be freed to end it.
func (s Shortage) Missing() int64 { return s.Threshold - s.Level.Available }

func (s Shortage) String() string {
	return fmt.Sprintf("%s is below %s", s.Signal, resource.NewQuantity(s.Threshold, resource.BinarySI))
}

// Signals lists those that have a threshold. Memory comes first, as it is the most urgent.
func (t Thresholds) Signals() []Signal {
	return slices.DeleteFunc([]Signal{Memory, ImageBytes, ImageInodes, NodeBytes, NodeInodes}, func(signal Signal) bool {
		_, set := t[signal]
		return !set
	})
}

// Shortage compares a level with its threshold. One without a capacity was not measured, and is never short.
func (t Thresholds) Shortage(signal Signal, level Level) (shortage Shortage, short bool) {
	shortage = Shortage{Signal: signal, Threshold: t[signal].Of(level.Capacity), Level: level}
	return shortage, level.Capacity > 0 && shortage.Missing() > 0
}

// Shortages lists them in the order of Signals.
func (t Thresholds) Shortages(levels map[Signal]Level) []Shortage {
	var shortages []Shortage
	for _, signal := range t.Signals() {
		if shortage, short := t.Shortage(signal, levels[signal]); short {
			shortages = append(shortages, shortage)
		}
	}
	return shortages
}

// Measure reads every signal that it can. imageDir may be "" while the runtime is away.
func Measure(root, imageDir string) (map[Signal]Level, error) {
	levels := map[Signal]Level{}
	var memoryErr, nodeErr, imageErr error
	levels[Memory], memoryErr = measureMemory()
	levels[NodeBytes], levels[NodeInodes], nodeErr = MeasureDisk(root)
	if imageDir != "" {
		levels[ImageBytes], levels[ImageInodes], imageErr = MeasureDisk(imageDir)
	}
	return levels, errors.Join(memoryErr, nodeErr, imageErr)
}

// MeasureDisk reads the file system that holds a path.
func MeasureDisk(path string) (bytes, inodes Level, err error) {
	var disk unix.Statfs_t
	if err := unix.Statfs(path, &disk); err != nil {
		return bytes, inodes, fmt.Errorf("measuring %s: %w", path, err)
	}
	return Level{int64(disk.Bavail) * disk.Bsize, int64(disk.Blocks) * disk.Bsize}, Level{int64(disk.Ffree), int64(disk.Files)}, nil
}

func measureMemory() (Level, error) {
	content, err := os.ReadFile("/proc/meminfo")
	if err != nil {
		return Level{}, fmt.Errorf("measuring memory: %w", err)
	}
	kibibytes := map[string]int64{}
	for line := range strings.Lines(string(content)) {
		if words := strings.Fields(line); len(words) >= 2 {
			kibibytes[words[0]], _ = strconv.ParseInt(words[1], 10, 64)
		}
	}
	if _, present := kibibytes["MemAvailable:"]; !present {
		return Level{}, errors.New("/proc/meminfo has no MemAvailable")
	}
	return Level{kibibytes["MemAvailable:"] << 10, kibibytes["MemTotal:"] << 10}, nil
}
