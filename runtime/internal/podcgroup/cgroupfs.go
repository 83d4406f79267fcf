package podcgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"berth/internal/agent/host/cgroup"
)

// files names what differs between v1 and v2.
type files struct {
	weight, quota, memory string
	// noLimit is the word for that in quota and memory.
	noLimit string
}

func fileNames() files {
	if cgroup.Unified() {
		return files{"cpu.weight", "cpu.max", "memory.max", "max"}
	}
	return files{"cpu.shares", "cpu.cfs_quota_us", "memory.limit_in_bytes", "-1"}
}

// file goes by the name's first part, which is its controller.
func (g group) file(name string) string {
	controller, _, _ := strings.Cut(name, ".")
	return filepath.Join(cgroup.Dir(controller, g.path()), name)
}

func (g group) exists() bool {
	_, err := os.Stat(g.file("pids.max"))
	return err == nil
}

// read leaves out the limit on processes. That of a controller which the machine lacks is unlimited.
func (g group) read() (present limits, exists bool) {
	names := fileNames()
	return limits{weight: readLimit(g.file(names.weight)), quota: readLimit(g.file(names.quota)), memory: readLimit(g.file(names.memory))}, g.exists()
}

func readLimit(file string) int64 {
	content, _ := os.ReadFile(file)
	var limit int64
	// v1 shows no limit on memory as the highest number of whole pages.
	if _, err := fmt.Sscan(string(content), &limit); err != nil || limit < 0 || limit > unlimited/2 {
		return unlimited
	}
	return limit
}

func (g group) weightOfChildren() (sum int64) {
	name := fileNames().weight
	folder := filepath.Dir(g.file(name))
	// A group or a child that has just gone weighs nothing.
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		if weight := readLimit(filepath.Join(folder, entry.Name(), name)); weight != unlimited {
			sum += weight
		}
	}
	return sum
}

func (g group) workingSet() int64 { return cgroup.At(g.path()).Memory().WorkingSet }

// write passes over the controllers that the machine lacks. A pod that needs one has been refused.
func (g group) write(wanted limits) error {
	if err := g.make(); err != nil {
		return err
	}
	names := fileNames()
	var errs []error
	set := func(name string, value int64, noLimit string) {
		text := strconv.FormatInt(value, 10)
		if value == unlimited {
			text = noLimit
		}
		if value != 0 {
			errs = append(errs, writeIfPresent(g.file(name), text))
		}
	}
	set(names.weight, wanted.weight, "")
	// The kernel's default period is runtime.CPUPeriod.
	set(names.quota, wanted.quota, names.noLimit)
	set(names.memory, wanted.memory, names.noLimit)
	set("pids.max", wanted.pids, "max")
	return errors.Join(errs...)
}

func writeIfPresent(path, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		_, err = file.WriteString(text)
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		return fmt.Errorf("setting %s: %w", text, err)
	}
	return nil
}

// make leaves the hierarchies without a limit to runc.
func (g group) make() error {
	missing, _ := cgroup.Lacking()
	for _, controller := range []string{"cpu", "memory", "pids"} {
		if slices.Contains(missing, controller) {
			continue
		}
		if err := os.MkdirAll(cgroup.Dir(controller, g.path()), 0o755); err != nil {
			return fmt.Errorf("making the cgroup: %w", err)
		}
		if !cgroup.Unified() {
			continue
		}
		for depth := range g.names {
			parent := group{names: g.names[:depth]}
			if err := writeIfPresent(parent.file("cgroup.subtree_control"), "+"+controller); err != nil {
				return err
			}
		}
	}
	return nil
}
