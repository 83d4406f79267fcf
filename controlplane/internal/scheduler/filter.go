package scheduler

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"berth/internal/api/podspec"
)

// cause is why a pod does not fit on a node. It is put into words only if the pod fits nowhere.
type cause struct {
	text, subject string
	port          int32
	// claim is the one that the text is about, or "".
	claim string
}

// filter appends nothing if the pod fits. Of a node that is ruled out anyway, it does not tell what is in use there.
func (c *schedulingCycle) filter(s *nodeInfo, causes []cause) []cause {
	// This comes first, so that only the volume's own node tells what keeps the pod from it.
	if len(c.claims) > 0 {
		if _, against := chooseVolumes(c.claims, s); against != (cause{}) {
			return append(causes, against)
		}
	}
	if !c.selects(s) {
		return append(causes, cause{text: "node selector or node affinity not met"})
	}
	if taint := c.untoleratedTaint(s); taint != nil {
		return append(causes, taintCause(taint.Key))
	}
	if c.takenClaim != (cause{}) {
		causes = append(causes, c.takenClaim)
	}
	return c.conflicts(s, c.insufficientResources(s, causes))
}

func taintCause(key string) cause {
	switch key {
	case v1.TaintNodeUnschedulable:
		return cause{text: "cordoned"}
	case v1.TaintNodeNotReady:
		return cause{text: "not ready"}
	case v1.TaintNodeUnreachable:
		return cause{text: "unreachable"}
	}
	return cause{text: "untolerated taint ", subject: key}
}

func (c *schedulingCycle) insufficientResources(s *nodeInfo, causes []cause) []cause {
	check := func(name v1.ResourceName, wanted, used, allocatable int64) {
		if wanted > 0 && wanted > allocatable-used {
			causes = append(causes, cause{text: "insufficient ", subject: string(name)})
		}
	}
	check(v1.ResourceCPU, c.requests.milliCPU, s.used.milliCPU, s.allocatable.milliCPU)
	check(v1.ResourceMemory, c.requests.memory, s.used.memory, s.allocatable.memory)
	for name, wanted := range c.requests.others {
		check(name, wanted, s.used.others[name], s.allocatable.others[name])
	}
	if s.used.pods >= s.allocatable.pods {
		causes = append(causes, cause{text: "pod limit reached"})
	}
	for _, wanted := range c.ports {
		for held := range s.ports {
			if podspec.PortsOverlap(wanted, held) {
				return append(causes, cause{subject: string(wanted.Protocol), port: wanted.HostPort})
			}
		}
	}
	return causes
}

func (c *schedulingCycle) conflicts(s *nodeInfo, causes []cause) []cause {
	for _, spread := range c.spreads {
		switch count, inDomain := spread.at(s); {
		case !spread.required:
		case !inDomain:
			return append(causes, cause{text: "topology spread lacks the label ", subject: spread.topologyKey})
		case count > spread.ceiling:
			causes = append(causes, cause{text: "topology spread too uneven over ", subject: spread.topologyKey})
		}
	}
	if slices.ContainsFunc(c.requiredAffinities, func(n requiredAffinity) bool { return !n.metOn(s) }) {
		causes = append(causes, cause{text: "pod affinity not met"})
	}
	if c.antiAffinity.at(s) != 0 {
		causes = append(causes, cause{text: "pod anti-affinity not met"})
	} else if c.existingAntiAffinity.at(s) != 0 {
		causes = append(causes, cause{text: "another pod's anti-affinity"})
	}
	return causes
}

func (c cause) String() string {
	if c.port != 0 {
		return fmt.Sprintf("host port %d/%s in use", c.port, c.subject)
	}
	if c.claim != "" {
		return "claim " + c.claim + c.text + c.subject
	}
	return c.text + c.subject
}

// explain gives the same text for the same counts.
func explain(nodes int, counts map[cause]int) string {
	if nodes == 0 {
		return "the cluster has no nodes"
	}
	var parts []string
	for cause, count := range counts {
		parts = append(parts, fmt.Sprintf("%s (%d)", cause, count))
	}
	slices.Sort(parts)
	return fmt.Sprintf("0/%d nodes fit: %s", nodes, strings.Join(parts, ", "))
}
