package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"berth/test/framework/host"
)

const (
	agentMemory  = "Agent's resident memory, 30 pods"
	helperMemory = "Helper's resident memory, 30 pods"
	agentCPU     = "Agent's idle CPU, 30 pods"
	planeMemory  = "Control plane's resident memory"
	planeCPU     = "Control plane's idle CPU"
	runtimeCPU   = "Idle CPU of containerd and its shims"
	nodeMemory   = "Node's whole memory, 30 pods"
	memoryPerPod = "Node's memory for each pod"
	agentWrites  = "Idle agent's writes to disk"
	planeWrites  = "Idle control plane's writes to disk"
)

const (
	// settling lets the work that follows a start end, such as its events.
	settling = 15 * time.Second
	// resync is the period of both agents' look at everything. The first after a change counts as writing, as it sets the files' access times.
	resync = time.Minute
	// idleWindow holds a whole number of each timer that runs at least every two minutes, Go's forced collection among them.
	idleWindow = 2 * time.Minute
	// clockTicks is USER_HZ, which Linux keeps at 100.
	clockTicks = 100
)

// processes are IDs on a host.
type processes struct {
	h    *host.Host
	pids []int
}

func processesOf(h *host.Host, started ...*host.Process) processes {
	p := processes{h: h}
	for _, process := range started {
		p.pids = append(p.pids, process.PID())
	}
	return p
}

// sum adds up a line of a file that each has in /proc.
func (p processes) sum(file, key string) (total float64) {
	for _, pid := range p.pids {
		_, rest, _ := strings.Cut(p.h.Read(fmt.Sprintf("/proc/%d/%s", pid, file)), "\n"+key+":")
		value, err := strconv.ParseFloat(strings.Fields(rest)[0], 64)
		p.h.Must(err)
		total += value
	}
	return total
}

func (p processes) residentMiB() float64 { return p.sum("status", "VmRSS") / 1024 }

// proportionalMiB divides each shared page among its users, so that the shims' one program counts once.
func (p processes) proportionalMiB() float64 { return p.sum("smaps_rollup", "Pss") / 1024 }

func (p processes) writtenKiB() float64 { return p.sum("io", "write_bytes") / 1024 }

// cpuSeconds includes the programs that they have run, such as iptables.
func (p processes) cpuSeconds() (total float64) {
	for _, pid := range p.pids {
		stat := p.h.Read(fmt.Sprintf("/proc/%d/stat", pid))
		for _, field := range strings.Fields(stat[strings.LastIndexByte(stat, ')'):])[12:16] {
			ticks, err := strconv.ParseFloat(field, 64)
			p.h.Must(err)
			total += ticks / clockTicks
		}
	}
	return total
}

// runtimeProcesses are containerd, the shims and the sandboxes' processes: all but the workload, which is the same for every system.
func (m *machine) runtimeProcesses() processes {
	p := processesOf(m.Host, m.containerd)
	folders, err := filepath.Glob("/proc/[0-9]*")
	m.Must(err)
	for _, folder := range folders {
		// One may have ended since.
		command, _ := os.ReadFile(folder + "/cmdline")
		status, _ := os.ReadFile(folder + "/status")
		_, ids, _ := strings.Cut(string(status), "NSpid:")
		ids, _, _ = strings.Cut(ids, "\n")
		isPause := strings.HasPrefix(string(command), "/busybox\x00sleep") && strings.HasSuffix(ids, "\t1")
		if pid, _ := strconv.Atoi(filepath.Base(folder)); isPause || strings.Contains(string(command), "containerd-shim") {
			p.pids = append(p.pids, pid)
		}
	}
	return p
}

func (c *cluster) nodeMiB() float64 {
	return processes{c.Host, slices.Concat(c.runtimeProcesses().pids, c.helper().pids, []int{c.agent.PID()})}.proportionalMiB()
}

// helper is no process under Kubernetes.
func (c *cluster) helper() processes {
	p := processes{h: c.Host}
	if pid := c.HelperPID(); pid != 0 {
		p.pids = []int{pid}
	}
	return p
}

// measureCost reads the memory through the whole window, as a collector lets it rise and fall.
func (c *cluster) measureCost(record recorder) {
	pods, _ := c.warmUp()
	time.Sleep(settling)
	empty := c.nodeMiB()
	pods.timeTo(30, "0", c.deploy(30, nil))
	time.Sleep(resync + time.Second)

	agent, plane, runtime := processesOf(c.Host, c.agent), processesOf(c.Host, c.plane...), c.runtimeProcesses()
	helper := c.helper()
	counters := func() map[string]float64 {
		percent, perMinute := 100/idleWindow.Seconds(), 1/idleWindow.Minutes()
		return map[string]float64{
			agentCPU: (agent.cpuSeconds() + helper.cpuSeconds()) * percent, planeCPU: plane.cpuSeconds() * percent, runtimeCPU: runtime.cpuSeconds() * percent,
			agentWrites: (agent.writtenKiB() + helper.writtenKiB()) * perMinute, planeWrites: plane.writtenKiB() * perMinute,
		}
	}
	const readings = 12
	before, ticker := counters(), time.NewTicker(idleWindow/readings)
	defer ticker.Stop()
	for range readings {
		<-ticker.C
		record(agentMemory, agent.residentMiB())
		if len(helper.pids) > 0 {
			record(helperMemory, helper.residentMiB())
		}
		record(planeMemory, plane.residentMiB())
		whole := c.nodeMiB()
		record(nodeMemory, whole)
		record(memoryPerPod, (whole-empty)/30)
	}
	for metric, after := range counters() {
		record(metric, after-before[metric])
	}
}
