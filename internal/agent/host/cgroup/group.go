package cgroup

import (
	"path/filepath"
	"slices"
	"strings"
)

// Group is one cgroup, in each hierarchy that has figures. Two that are equal are the same cgroup.
type Group struct {
	// mount is where the hierarchies are.
	mount   string
	unified bool
	// These are paths within the hierarchies. On v2 all are the same.
	cpu, cpuacct, memory, pids, blkio string
}

// OfContainer finds a container's cgroup by one of its processes.
func OfContainer(pid int, id string) (Group, error) {
	membership, err := membershipOf(pid)
	if err != nil {
		return Group{}, err
	}
	return parseMembership(root, Unified(), membership, id), nil
}

// At is the cgroup that has the same path in each hierarchy.
func At(path string) Group { return at(root, Unified(), path) }

func at(mount string, unified bool, path string) Group {
	return Group{mount: mount, unified: unified, cpu: path, cpuacct: path, memory: path, pids: path, blkio: path}
}

// Dir is the folder of a cgroup in a controller's hierarchy.
func Dir(controller, path string) string { return At(path).folder(controller, path) }

// parseMembership reads lines of ID:CONTROLLERS:PATH. The one for v2 names no controller.
func parseMembership(mount string, unified bool, membership, id string) Group {
	paths := map[string]string{}
	for line := range strings.Lines(membership) {
		if parts := strings.SplitN(strings.TrimSpace(line), ":", 3); len(parts) == 3 {
			for controller := range strings.SplitSeq(parts[1], ",") {
				paths[controller] = cutBelow(parts[2], id)
			}
		}
	}
	if unified {
		return at(mount, true, paths[""])
	}
	return Group{mount: mount, cpu: paths["cpu"], cpuacct: paths["cpuacct"], memory: paths["memory"], pids: paths["pids"], blkio: paths["blkio"]}
}

// cutBelow ends a path at the container's own cgroup, as a program such as systemd moves itself into one below that.
func cutBelow(path, id string) string {
	elements := strings.Split(path, "/")
	if i := slices.IndexFunc(elements, func(element string) bool { return strings.Contains(NameOf(element), NameOf(id)) }); i >= 0 {
		return strings.Join(elements[:i+1], "/")
	}
	return path
}

// Path is the cgroup's name, as /proc shows it.
func (g Group) Path() string { return g.cpuacct }

// Pod returns the cgroup above a container's, if that is the pod's own.
func (g Group) Pod(uid string) (pod Group, found bool) {
	name := filepath.Base(filepath.Dir(g.Path()))
	// systemd spells a dash within a name as an underscore.
	if !strings.Contains(strings.ReplaceAll(name, "_", "-"), "pod"+uid) {
		return Group{}, false
	}
	for _, path := range []*string{&g.cpu, &g.cpuacct, &g.memory, &g.pids, &g.blkio} {
		if *path != "" {
			*path = filepath.Dir(*path)
		}
	}
	return g, true
}

// folder is "" for a hierarchy that the machine lacks.
func (g Group) folder(controller, path string) string {
	switch {
	case path == "":
		return ""
	case g.unified:
		return filepath.Join(g.mount, path)
	}
	return filepath.Join(g.mount, controller, path)
}
