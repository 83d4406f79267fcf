package session

import (
	"errors"
	"os"
	"strconv"
	"strings"
)

type process struct {
	pid, parent, session int
	// started tells it from a later process of the same number.
	started string
	zombie  bool
}

// listProcesses leaves out those that have exited.
func listProcesses() (processes []process) {
	// Without /proc there is nothing to find.
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if _, err := strconv.Atoi(entry.Name()); err != nil {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		if p, found := parseStat(string(stat)); found && !p.zombie {
			processes = append(processes, p)
		}
	}
	return processes
}

// parseStat reads /proc/PID/stat. The program's name, in brackets, may hold any character.
func parseStat(stat string) (p process, found bool) {
	// These count from the first field after the name.
	const state, parent, session, threads, started = 0, 1, 3, 17, 19
	pid, _, _ := strings.Cut(stat, " ")
	fields := strings.Fields(stat[strings.LastIndex(stat, ")")+1:])
	if len(fields) <= started {
		return p, false
	}
	var errs [3]error
	p.pid, errs[0] = strconv.Atoi(pid)
	p.parent, errs[1] = strconv.Atoi(fields[parent])
	p.session, errs[2] = strconv.Atoi(fields[session])
	p.started = fields[started]
	// The state is that of the first thread, which may end before the others.
	p.zombie = fields[state] == "Z" && fields[threads] == "1"
	return p, errors.Join(errs[:]...) == nil
}

// generations returns the members and their descendants, with each process in the list after its parent's.
func generations(all []process, isMember func(process) bool) (result [][]process) {
	members := map[int]bool{}
	children := map[int][]process{}
	for _, p := range all {
		members[p.pid] = isMember(p)
		children[p.parent] = append(children[p.parent], p)
	}
	var generation []process
	for _, p := range all {
		if members[p.pid] && !members[p.parent] {
			generation = append(generation, p)
		}
	}
	for len(generation) > 0 {
		result = append(result, generation)
		var next []process
		for _, p := range generation {
			next = append(next, children[p.pid]...)
			// The list was not read at one moment, so its parents could form a ring.
			delete(children, p.pid)
		}
		generation = next
	}
	return result
}
