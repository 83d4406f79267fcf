package history

import (
	"maps"
	"slices"
	"strings"
)

// Goal is what the cluster should have come to, once faults and traffic have stopped.
type Goal struct {
	// Containers are the names of those that should run, by pod.
	Containers map[string][]string
	// Unsettled says what the API or the network shows to be unfinished, by subject.
	Unsettled map[string]string
}

// CheckConvergence requires that just the wanted containers run, by their own account.
func CheckConvergence(processes []Process, goal Goal) (found []Breach) {
	running := map[string][]string{}
	for pod := range goal.Containers {
		running[pod] = nil
	}
	for _, p := range processes {
		if p.Gone.IsZero() {
			running[p.Pod] = append(running[p.Pod], p.Container)
		}
	}
	for _, pod := range slices.Sorted(maps.Keys(running)) {
		if got, want := slices.Sorted(slices.Values(running[pod])), slices.Sorted(slices.Values(goal.Containers[pod])); !slices.Equal(got, want) {
			found = append(found, breach(ErrNotConverged, pod, "it runs %q, and should run %q", got, want))
		}
	}
	for _, subject := range slices.Sorted(maps.Keys(goal.Unsettled)) {
		found = append(found, breach(ErrNotConverged, subject, "%s", goal.Unsettled[subject]))
	}
	return found
}

// Census counts what exists in a cluster with no pods.
type Census map[Thing]int

// Thing is a container, a process, a mount or the like.
type Thing struct {
	// Place is a machine or a program.
	Place, Kind, Name string
	// Spare is how many more than before are no leak, for what libraries keep in pools.
	Spare int
}

// LeftByDocker reports whether the thing is one that a killed Docker can itself leave of the container or layer with that ID:
// its shim, its task's folder, its cgroup or the mount of its init layer. Berth's own files and rules may hold the ID too.
func (t Thing) LeftByDocker(id string) bool {
	switch t.Kind {
	case "process":
		return t.Name == "containerd-shim -id "+id
	case "task":
		return t.Name == "/run/containerd/io.containerd.runtime.v2.task/moby/"+id
	case "cgroup":
		return strings.HasSuffix(t.Name, "/"+id)
	case "mount":
		return t.Name == "/var/lib/docker/overlay2/"+id+"-init/merged"
	default:
		return false
	}
}

// CheckLeftovers compares a census with one from before the faults.
func CheckLeftovers(before, after Census) (found []Breach) {
	for thing, n := range after {
		if n > before[thing]+thing.Spare {
			found = append(found, breach(ErrLeftover, thing.Place, "%s %s: %d, and %d before", thing.Kind, thing.Name, n, before[thing]))
		}
	}
	slices.SortFunc(found, func(a, b Breach) int { return strings.Compare(a.Error(), b.Error()) })
	return found
}
