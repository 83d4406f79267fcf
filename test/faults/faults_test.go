package faults

import (
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"time"

	"berth/test/faults/history"
	"berth/test/framework/host"
)

// part is what a fault takes hold of. A round has one fault for a part at most, and repairs them in this order:
// each program starts after what it cannot start without, and the agent comes back to a disk or a network that is still broken.
type part int

const (
	partEtcd part = iota
	partPlane
	partRuntime
	partAgent
	partHelper
	partNetwork
	partDisk
	partMounts
	partRegistry
	partClock
)

type fault struct {
	kind       string
	part       part
	effects    history.Effect
	dockerOnly bool
	// alone shares no round, as an outage of the control plane would keep it from having its effect.
	alone bool
	// lasts is its least time.
	lasts time.Duration
	// inject returns nil if it finds nothing to break.
	inject func(*strike) (repair func())
}

// strike is a fault under way.
type strike struct {
	*cluster
	part   part
	node   *host.Node
	dice   *rand.Rand
	noted  history.Fault
	repair func()
}

// catalog has in a soak also the faults that take long, or need another build of the agent.
func catalog(servers int, soak bool) []fault {
	const deaf, stalled, restarted, spoilt = history.Deafens, history.Stalls, history.Stalls | history.RestartsAgent, history.SpoilsState
	faults := []fault{
		{kind: "SIGKILL agent", part: partAgent, effects: restarted, inject: (*strike).killAgent},
		{kind: "SIGSTOP agent", part: partAgent, effects: stalled, inject: func(s *strike) func() { return freeze(s.node.Agent.Process) }},
		{kind: "SIGKILL helper", part: partHelper, effects: history.KillsHelper, inject: (*strike).killHelper},
		{kind: "SIGKILL agent and helper", part: partAgent, effects: restarted | history.KillsHelper, inject: (*strike).killAgentAndHelper},
		{kind: "upgrade of agent and helper", part: partAgent, effects: restarted, inject: (*strike).upgrade},
		{kind: "partition of a node", part: partNetwork, effects: deaf, inject: func(s *strike) func() { return disconnect(s.node) }},
		{kind: "partition towards a node", part: partNetwork, effects: deaf, inject: func(s *strike) func() { return drop(s.node.Host, "prerouting", "iifname eth0") }},
		{kind: "partition from a node", part: partNetwork, effects: deaf, inject: func(s *strike) func() { return drop(s.node.Host, "postrouting", "oifname eth0") }},
		{kind: "full disk under agent", part: partDisk, effects: spoilt, lasts: time.Second, inject: (*strike).fillAgentsDisk},
		{kind: "truncated state files", part: partAgent, effects: restarted | spoilt, inject: func(s *strike) func() { return s.damageState(truncate) }},
		{kind: "deleted state files", part: partAgent, effects: restarted | spoilt, inject: func(s *strike) func() { return s.damageState(os.Remove) }},
		{kind: "registry hangs in mid-pull", part: partRegistry, lasts: time.Second, inject: (*strike).hangRegistry},
		{kind: "runtime hangs for one pod", part: partRuntime, effects: stalled, lasts: time.Second, inject: (*strike).freezeShim},
		{kind: "busy mounts", part: partMounts, lasts: time.Second, inject: (*strike).holdMounts},
		{kind: "container removed", part: partRuntime, effects: history.Destroys, inject: (*strike).removeContainer},
	}
	for _, name := range []string{host.Containerd, host.Docker} {
		program := strings.TrimSuffix(name, "d") + "d"
		faults = append(faults,
			fault{kind: "SIGKILL " + program, part: partRuntime, effects: stalled | history.KillsRuntime, dockerOnly: name == host.Docker,
				inject: func(s *strike) func() { return s.killDaemon(name) }},
			fault{kind: "SIGSTOP " + program, part: partRuntime, effects: stalled, dockerOnly: name == host.Docker,
				inject: func(s *strike) func() { return freeze(s.node.Daemon(name)) }})
	}
	if soak {
		faults = append(faults,
			fault{kind: "partition until a node is lost", part: partNetwork, effects: deaf, lasts: 28 * time.Second, alone: true, inject: func(s *strike) func() { return disconnect(s.node) }},
			fault{kind: "wrong clock", part: partClock, inject: (*strike).stepClock})
	}
	return append(faults, serverFaults(servers, soak)...)
}

func kill(process *host.Process, start func()) (repair func()) {
	process.Stop(syscall.SIGKILL)
	return start
}

func freeze(process *host.Process) (repair func()) {
	process.Signal(syscall.SIGSTOP)
	return func() { process.Signal(syscall.SIGCONT) }
}

func (s *strike) killAgent() (repair func()) {
	return kill(s.node.Agent.Process, func() { s.node.Agent.Crash(func() {}) })
}

// killHelper leaves the repair to the agent.
func (s *strike) killHelper() (repair func()) {
	pid := s.node.HelperPID()
	if pid == 0 || syscall.Kill(pid, syscall.SIGKILL) != nil {
		return nil
	}
	return func() { s.node.AwaitHelper(pid) }
}

func (s *strike) killAgentAndHelper() (repair func()) {
	startAgent, awaitHelper := s.killAgent(), s.killHelper()
	return func() {
		startAgent()
		if awaitHelper != nil {
			awaitHelper()
		}
	}
}

func (s *strike) upgrade() (repair func()) {
	s.node.Agent.Stop(syscall.SIGTERM)
	old := s.node.HelperPID()
	s.node.InstallRelease()
	return func() {
		s.node.Agent.Crash(func() {})
		s.node.AwaitHelper(old)
	}
}

func (s *strike) killDaemon(name string) (repair func()) {
	if s.node.Runtime != host.Docker {
		return kill(s.node.Daemon(name), s.node.StartRuntime)
	}
	s.noted.Effects |= history.KillsDocker
	return kill(s.node.Daemon(name), func() {
		s.caughtByKill = append(s.caughtByKill, dockerTraces(s.node)...)
		s.node.StartRuntime()
	})
}

func drop(machine *host.Host, hook, packets string) (repair func()) {
	machine.Run("nft", "add table ip fault; add chain ip fault cut { type filter hook "+hook+" priority -400; }; add rule ip fault cut "+packets+" drop")
	return func() { machine.Run("nft", "delete table ip fault") }
}
