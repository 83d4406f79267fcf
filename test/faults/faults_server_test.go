package faults

import (
	"syscall"
	"time"

	"berth/test/faults/history"
	"berth/test/framework/host"
)

// untilTakeover is longer than another control plane waits for the leader's Lease.
const untilTakeover = 21 * time.Second

// serverFaults hit all servers at once. With several, each also comes for a single one.
func serverFaults(servers int, soak bool) (faults []fault) {
	type injector func(*strike, []*server) (repair func())
	add := func(kind string, p part, lasts time.Duration, pick func(*strike) []*server, inject injector) {
		faults = append(faults, fault{kind: kind, part: p, effects: history.Deafens, lasts: lasts, inject: func(s *strike) func() {
			hit := pick(s)
			if len(hit) < len(s.servers) {
				s.noted.Detail = hit[0].Name
			}
			return inject(s, hit)
		}})
	}
	freezePlanes := onEach(func(s *server) func() { return freeze(s.plane.Process) })
	for _, f := range []struct {
		kind   string
		part   part
		inject injector
	}{
		{"SIGKILL control plane", partPlane, (*strike).killPlanes},
		{"SIGSTOP control plane", partPlane, freezePlanes},
		{"SIGKILL etcd", partEtcd, (*strike).killEtcd},
		{"SIGSTOP etcd", partEtcd, onEach(func(s *server) func() { return freeze(s.etcd) })},
		{"partition from etcd", partEtcd, onEach(func(s *server) func() { return drop(s.Host, "input", "tcp sport 2379") })},
		{"full disk under etcd", partEtcd, (*strike).fillEtcdsDisk},
	} {
		add(f.kind, f.part, 0, func(s *strike) []*server { return s.servers }, f.inject)
		if servers > 1 {
			add(f.kind+" on one server", f.part, 0, (*strike).oneServer, f.inject)
		}
	}
	if servers == 1 {
		return faults
	}
	add("partition of an etcd member", partEtcd, 2*time.Second, (*strike).oneServer, onEach(isolateMember))
	if soak {
		leader := func(s *strike) []*server { return []*server{s.leader()} }
		add("SIGKILL leader until another leads", partPlane, untilTakeover, leader, (*strike).killPlanes)
		add("SIGSTOP leader until another leads", partPlane, untilTakeover, leader, freezePlanes)
		add("partition of the leader's machine until another leads", partEtcd, untilTakeover, leader, onEach(func(s *server) func() { return disconnect(s.Node) }))
		// A second fault of that length would be more than a cluster of three is to bear.
		for i := range faults[len(faults)-3:] {
			faults[len(faults)-1-i].alone = true
		}
	}
	return faults
}

// oneServer favours those that lead.
func (s *strike) oneServer() []*server {
	candidates := []*server{s.leader(), s.etcdLeader(), s.servers[s.dice.IntN(len(s.servers))]}
	return []*server{candidates[s.dice.IntN(len(candidates))]}
}

func onEach(inject func(*server) (repair func())) func(*strike, []*server) (repair func()) {
	return func(_ *strike, servers []*server) func() {
		var repairs []func()
		for _, s := range servers {
			repairs = append(repairs, inject(s))
		}
		return func() {
			for _, repair := range repairs {
				repair()
			}
		}
	}
}

func (s *strike) killPlanes(servers []*server) (repair func()) {
	return onEach(func(s *server) func() { return kill(s.plane.Process, s.plane.Start) })(s, servers)
}

func (c *cluster) killEtcd(servers []*server) (repair func()) {
	for _, s := range servers {
		s.etcd.Stop(syscall.SIGKILL)
	}
	return func() { c.startEtcd(servers) }
}

// fillEtcdsDisk ends with a restart, as etcd exits at the first write that fails, which may still be on its way.
func (s *strike) fillEtcdsDisk(servers []*server) (repair func()) {
	free := onEach(func(s *server) func() {
		// The repair kills this process before it frees the disk, so the excuse ends with the fault.
		s.etcd.ExpectPanic("failed to save snapshot", syscall.ENOSPC.Error())
		return fillDisk(s.Host)
	})(s, servers)
	return func() {
		start := s.killEtcd(servers)
		free()
		start()
	}
}

// isolateMember leaves the member's clients connected.
func isolateMember(s *server) (repair func()) {
	return drop(s.Host, "input", "tcp sport . tcp dport { 2380 . 0-65535, 2381-65535 . 2380 }")
}

func disconnect(machine *host.Node) (repair func()) {
	machine.Disconnect()
	return machine.Reconnect
}
