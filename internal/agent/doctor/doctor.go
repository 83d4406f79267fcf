// Package doctor checks whether a machine is fit to be a node. It changes nothing.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"berth/internal/agent/helperclient"
	"berth/internal/agent/network/podnet"
	"berth/internal/agent/settings"
)

const (
	// checkTimeout is how long the checks wait for an answer. They run side by side.
	checkTimeout = 5 * time.Second
	// checkOvertime lets a check that has given up say on what. One that is stuck in the kernel is left behind.
	checkOvertime = time.Second
)

// Outcome is how a check has ended.
type Outcome string

// Only Failed says that pods will not work.
const (
	OK        Outcome = "ok"
	Warning   Outcome = "warning"
	Failed    Outcome = "FAILED"
	Unchecked Outcome = "not checked"
)

// Finding is one line of the report. Any but an OK one has a remedy.
type Finding struct {
	Outcome      Outcome
	Text, Remedy string
}

// Result is what one check has found.
type Result struct {
	Check    string
	Findings []Finding
}

// Runtime is the container runtime that the agent would use.
type Runtime struct {
	Name, Version, Socket, ImageDir string
}

// Machine is what the checks look at.
type Machine struct {
	settings.Settings
	Network *podnet.Network
	Helper  *helperclient.Client
	// LockFile is held by a running agent.
	LockFile    string
	FindRuntime func(context.Context) (Runtime, error)
}

// examination shares the answers that several checks need.
type examination struct {
	Machine
	runtime func() (Runtime, error)
	server  func() server
}

// Examine runs every check.
func (m Machine) Examine(ctx context.Context) []Result {
	asking, stopAsking := context.WithTimeout(ctx, checkTimeout)
	defer stopAsking()
	waiting, stopWaiting := context.WithTimeout(ctx, checkTimeout+checkOvertime)
	defer stopWaiting()
	e := examination{
		Machine: m,
		runtime: sync.OnceValues(func() (Runtime, error) { return m.FindRuntime(asking) }),
		server:  sync.OnceValue(func() server { return m.askServer(asking) }),
	}
	checks := []struct {
		name string
		run  func() []Finding
	}{
		{"runtime", e.checkRuntime}, {"helper", func() []Finding { return e.checkHelper(asking) }},
		{"cgroups", e.checkCgroups}, {"cni", e.checkCNI}, {"resolver", e.checkResolver},
		{"firewall", func() []Finding { return e.checkFirewall(asking) }}, {"forwarding", e.checkForwarding},
		{"policies", e.checkPolicies}, {"ports", e.checkPorts}, {"disk", e.checkDisk}, {"clock", e.checkClock}, {"control plane", e.checkControlPlane},
		{"wireguard", e.checkWireGuard},
	}
	results := make([]Result, len(checks))
	var running sync.WaitGroup
	for i, check := range checks {
		running.Go(func() { results[i] = Result{check.name, within(waiting, check.run)} })
	}
	running.Wait()
	return slices.DeleteFunc(results, func(result Result) bool { return len(result.Findings) == 0 })
}

func within(ctx context.Context, check func() []Finding) []Finding {
	done := make(chan []Finding, 1)
	go func() { done <- check() }()
	select {
	case findings := <-done:
		return findings
	case <-ctx.Done():
		return failed(fmt.Sprintf("the check did not end within %s", checkTimeout), "look in dmesg for a hung disk or mount")
	}
}

func fine(text string) []Finding            { return []Finding{{OK, text, ""}} }
func warning(text, remedy string) []Finding { return []Finding{{Warning, text, remedy}} }
func failed(text, remedy string) []Finding  { return []Finding{{Failed, text, remedy}} }

func needsRoot(what string) []Finding {
	return []Finding{{Unchecked, "only root can see " + what, "run berth-agent doctor with sudo"}}
}

func isRoot() bool { return os.Geteuid() == 0 }

// deniedToUser holds for a refusal that the agent, as root, would not meet.
func deniedToUser(err error) bool { return !isRoot() && errors.Is(err, fs.ErrPermission) }

// failedWith takes one of the agent's errors, most of which end in their remedy.
func failedWith(err error, otherRemedy string) []Finding {
	text := err.Error()
	if cut := strings.LastIndex(text, "; "); cut >= 0 {
		return failed(text[:cut], text[cut+2:])
	}
	return failed(text, otherRemedy)
}

// orFine stands in for a list of problems that is empty.
func orFine(problems []Finding, text string) []Finding {
	if len(problems) == 0 {
		return fine(text)
	}
	return problems
}
