package faults

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"berth/test/faults/history"
	"berth/test/framework/host"
)

// nodeCensus prints a line for each thing on a node, with its kind first. $1 is the node's runtime.
const nodeCensus = `list() { kind=$1; shift; "$@" 2>/dev/null | sed "s/^[[:space:]]*/$kind /"; }
	if [ "$1" = docker ]; then
		list container docker ps -a --format '{{.Names}}'
	else
		list container ctr -n berth containers ls -q
		list lease ctr -n berth leases ls -q
		list snapshot sh -c 'ctr -n berth snapshots ls | grep -w Active | cut -d" " -f1'
	fi
	list task find /run/containerd/io.containerd.runtime.v2.task -mindepth 2 -maxdepth 2
	list mount cut -d' ' -f2 /proc/self/mounts
	list link ls /proc/sys/net/ipv4/conf
	list address sh -c 'ip -o -4 address | awk "{print \$2, \$4}"'
	list route ip route
	list rule nft --stateless list ruleset
	list file find /var/lib/berth /var/lib/cni /run/berth /run/berth/helper-*/logs /var/lib/cni/networks/berth -maxdepth 2`

// spareInPools is how many more goroutines or sockets of one kind a library may keep for idle connections.
const spareInPools = 4

func (c *cluster) census() history.Census {
	census := history.Census{}
	for _, node := range c.nodes {
		for line := range strings.Lines(node.Shell(nodeCensus, node.Runtime)) {
			kind, name, _ := strings.Cut(strings.TrimSpace(line), " ")
			census[history.Thing{Place: "node " + node.Name, Kind: kind, Name: name}]++
		}
		countProgram(census, "agent "+node.Name, node.Agent.PID(), node.Status("/debug/pprof/goroutine?debug=2"))
		countProgram(census, "helper "+node.Name, node.HelperPID(), "")
	}
	// They count as one, as the leader's work and the nodes' connections move between them.
	for _, s := range c.servers {
		stacks, err := s.stacks(c.h.T.Context())
		c.h.Must(err)
		countProgram(census, "control plane", s.plane.PID(), string(stacks))
	}
	for _, group := range host.Cgroups(filepath.Base(c.h.Cgroup)) {
		_, name, _ := strings.Cut(group, c.h.Cgroup)
		census[history.Thing{Place: "all nodes", Kind: "cgroup", Name: name}]++
	}
	// The nodes share the test's process namespace.
	names, _ := filepath.Glob("/proc/[0-9]*/comm")
	for _, path := range names {
		if name, err := os.ReadFile(path); err == nil {
			// A shim is known by its container.
			command, _ := os.ReadFile(filepath.Join(filepath.Dir(path), "cmdline"))
			id := regexp.MustCompile("\x00-id\x00[^\x00]+").Find(command)
			census[history.Thing{Place: "all nodes", Kind: "process", Name: strings.TrimSpace(string(name)) + strings.ReplaceAll(string(id), "\x00", " ")}]++
		}
	}
	c.excuseRuntimesLeftovers(census)
	return census
}

// excuseRuntimesLeftovers moves what the runtimes themselves have left from the census to c.excused.
func (c *cluster) excuseRuntimesLeftovers(census history.Census) {
	c.excused = nil
	forgotten := c.forgottenByDocker()
	for thing := range census {
		racedShim := thing.Kind == "process" && slices.ContainsFunc(c.racedShims, func(name string) bool { return strings.HasPrefix(thing.Name, name) })
		if racedShim || slices.ContainsFunc(forgotten, thing.LeftByDocker) {
			c.excused = append(c.excused, thing.Kind+" "+thing.Name)
			delete(census, thing)
		}
	}
}

// forgottenByDocker lists the removed containers that a kill of Docker has caught. Docker's API cannot reach what is
// left of those. The container's own processes still count.
func (c *cluster) forgottenByDocker() []string {
	known := c.nodes[dockerNode].Run("docker", "ps", "-aq", "--no-trunc")
	return slices.DeleteFunc(slices.Clone(c.caughtByKill), func(id string) bool { return strings.Contains(known, id) })
}

// dockerTraces lists the containers that have a shim, a folder, a cgroup or the mount of an init layer. It needs no daemon.
func dockerTraces(node *host.Node) []string {
	traces := node.Shell(`ls /run/containerd/io.containerd.runtime.v2.task/moby; grep -o '/var/lib/docker/overlay2/[0-9a-f]*-init/merged' /proc/self/mounts || true
		cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\0' ' ' | grep -o -- '-namespace moby -id [0-9a-f]*' || true`) +
		strings.Join(host.Cgroups(node.Cgroup[1:]), " ")
	return slices.Compact(slices.Sorted(slices.Values(regexp.MustCompile("[0-9a-f]{64}").FindAllString(traces, -1))))
}

// podsThings is the part of a census that is named after a pod, a container, a pod's link or its address on the bridge.
func (c *cluster) podsThings() history.Census {
	census := c.census()
	ofAPod := regexp.MustCompile(`[0-9a-f]{8}-[0-9a-f]{4}-|[0-9a-f]{64}|veth[0-9a-f]|networks/berth/10\.|dport 8000 |^(workload|pause)$`)
	maps.DeleteFunc(census, func(thing history.Thing, _ int) bool { return !ofAPod.MatchString(thing.Name) })
	return census
}

func countProgram(census history.Census, place string, pid int, stacks string) {
	for _, match := range regexp.MustCompile(`(?m)^created by (\S+)`).FindAllStringSubmatch(stacks, -1) {
		thing := history.Thing{Place: place, Kind: "goroutine of", Name: match[1]}
		if !strings.HasPrefix(thing.Name, "berth/") && !strings.HasPrefix(thing.Name, "main.") {
			// A library may start the same goroutine from another function after a reconnection.
			thing.Name, thing.Spare = regexp.MustCompile(`^(.*/)?[^.]*`).FindString(thing.Name), spareInPools
		}
		census[thing]++
	}
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, path := range descriptors {
		if target, err := os.Readlink(path); err == nil {
			thing := history.Thing{Place: place, Kind: "descriptor of", Name: regexp.MustCompile(`:\[\d+\]$|-\d+\.log$| \(deleted\)$|\.new$`).ReplaceAllString(target, "")}
			if thing.Name == "socket" {
				thing.Spare = spareInPools
			}
			census[thing]++
		}
	}
}

// steadyCensus waits for two that agree, so that nothing in passing hides a later leak.
func (c *cluster) steadyCensus() history.Census {
	last := c.census()
	c.h.Eventually(func() error {
		before := last
		last = c.census()
		if !maps.Equal(before, last) {
			return fmt.Errorf("the cluster does not come to rest: %v", history.CheckLeftovers(before, last))
		}
		return nil
	})
	for _, kind := range []string{"container", "snapshot", "task", "mount", "link", "address", "route", "rule", "file", "cgroup", "process", "goroutine of", "descriptor of"} {
		counted := false
		for thing := range last {
			counted = counted || thing.Kind == kind
		}
		if !counted {
			c.h.T.Fatalf("the census finds no %s, so it would miss a leftover one", kind)
		}
	}
	return last
}
