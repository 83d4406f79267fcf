package bench

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"berth/test/framework/example"
	"berth/test/framework/host"
)

const (
	loneMemory = "Agent's resident memory"
	loneHeap   = "Of that, its own and not the program file's"
	loneHelper = "Helper's resident memory"
	loneCPU    = "Idle CPU of both"
	loneWrites = "Idle writes to disk"
	// allowedMiB is how much more the agent may take with an application than with bare pods.
	allowedMiB = 4
)

// bareExample is the example's three pods, as far as they can be without workloads, Services and claims.
func bareExample(h *host.Host) {
	example.WriteImages(h, host.RootDir+"/images")
	const web = `image: "localhost/berth-example-web:1", readinessProbe: {httpGet: {path: /, port: 8080}}`
	for name, container := range map[string]string{
		"web-a": web, "web-b": web,
		"db": `image: "localhost/berth-example-redis:1", args: [--save, ""], readinessProbe: {tcpSocket: {port: 6379}}`,
	} {
		h.Write(filepath.Join(host.ManifestDir, name+".yaml"),
			fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {containers: [{name: main, imagePullPolicy: Never, %s}]}}", name, container))
	}
}

func measureLoneAgent(install func(*host.Host)) func(*host.Host, recorder) {
	return func(h *host.Host, record recorder) {
		h.Outside()
		install(h)
		agent := processesOf(h, h.StartAgent("--sync-frequency="+resync.String(), "--file-check-frequency=20s").Process)
		h.Run(host.Program("berth-agent"), "wait")
		time.Sleep(resync + settling)
		helper := processes{h, []int{h.HelperPID()}}
		both := processes{h, []int{agent.pids[0], helper.pids[0]}}
		cpu, written := both.cpuSeconds(), both.writtenKiB()
		const readings = 12
		for range readings {
			time.Sleep(idleWindow / readings)
			record(loneMemory, agent.residentMiB())
			record(loneHeap, agent.sum("status", "RssAnon")/1024)
			record(loneHelper, helper.residentMiB())
		}
		record(loneCPU, (both.cpuSeconds()-cpu)*100/idleWindow.Seconds())
		record(loneWrites, (both.writtenKiB()-written)/idleWindow.Minutes())
	}
}

func TestAnApplicationOnALoneMachine(t *testing.T) {
	const bare, whole = "bare-pods", "application"
	samples := newJournal(t)
	t.Run("idle", func(t *testing.T) {
		samples.measureBeside(t, bare, host.Containerd, measureLoneAgent(bareExample))
		samples.measureBeside(t, whole, host.Containerd, measureLoneAgent(func(h *host.Host) { example.Install(h) }))
	})
	if host.Inside() {
		return
	}
	all := samples.read(t)
	fmt.Print(all.table([]row{{loneMemory, "MiB", 0}, {loneHeap, "MiB", 0}, {loneHelper, "MiB", 0}, {loneCPU, "%", 0}, {loneWrites, "KiB/min", 0}}, bare, whole))
	more, outcome := all.of(whole, loneMemory).median()-all.of(bare, loneMemory).median(), ""
	if more > allowedMiB {
		outcome = ", **missed**"
	}
	fmt.Printf("\nThe agent takes %.1f MiB more with the application. The target is at most %d MiB%s.\n", more, allowedMiB, outcome)
}
