// Package conformance runs Kubernetes' own conformance tests on two Berth nodes. Run it with make conformance.
package conformance

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"berth/test/conformance/results"
	"berth/test/framework/host"
)

// The Makefile sets these.
const (
	upstreamEnv     = "CONFORMANCE_UPSTREAM"
	logsEnv         = "CONFORMANCE_LOGS"
	focusEnv        = "CONFORMANCE_FOCUS"
	controlPlaneEnv = "CONFORMANCE_CONTROL_PLANE"
	processesEnv    = "CONFORMANCE_PROCESSES"
	nodesEnv        = "CONFORMANCE_NODES"
	policiesEnv     = "CONFORMANCE_POLICIES"
)

// policiesList is that of make policy-conformance.
const policiesList = "network-policies"

const (
	// serialClusters is how many clusters share the serial tests. Such a test needs only its own cluster to itself.
	serialClusters = 4
	// suiteTimeout ends one cluster's run. The tests that are left have no result.
	suiteTimeout = 40 * time.Minute
)

func TestMain(m *testing.M) {
	if os.Getenv(upstreamEnv) == "" || os.Getenv(logsEnv) == "" {
		fmt.Fprintln(os.Stderr, "these tests need Kubernetes' suite; run make conformance")
		os.Exit(1)
	}
	os.Exit(host.Main(m))
}

// upstreamProgram returns the path of a program that is built from the module in upstream/.
func upstreamProgram(name string) string { return filepath.Join(os.Getenv(upstreamEnv), name) }

// run is one use of make conformance.
type run struct {
	controlPlane string
	// nodes is what both nodes run in make node-conformance, and otherwise "".
	nodes string
	// list names the known failures and the folder of the logs.
	list      string
	logs      string
	processes int
}

func TestConformance(t *testing.T) {
	r := newRun(t)
	listPath, known := r.readKnownFailures(t)
	suite := r.listTests(t)
	picked := pick(t, suite)
	if !host.Inside() {
		if err := os.RemoveAll(r.logs); err != nil {
			t.Fatalf("removing the last run's logs: %v", err)
		}
		t.Logf("Running %d tests. Logs: %s", len(picked), r.logs)
	}

	parallel, serial := split(picked)
	t.Run("parallel", func(t *testing.T) { r.onClusters(t, "parallel", [][]string{parallel}, r.processes) })
	t.Run("serial", func(t *testing.T) { r.onClusters(t, "serial", deal(serial, serialClusters), 1) })
	if host.Inside() {
		return
	}

	comparison := results.Compare(suite, picked, r.readResults(t), known)
	summary := fmt.Sprintf("\n%sList: test/conformance/%s\nLogs: %s", comparison, listPath, r.logs)
	if !comparison.OK() {
		t.Fatal(summary)
	}
	t.Log(summary)
}

func newRun(t *testing.T) run {
	controlPlane := cmp.Or(os.Getenv(controlPlaneEnv), berthControlPlane)
	if controlPlane != berthControlPlane && controlPlane != kubernetesControlPlane {
		t.Fatalf("CONTROL_PLANE is %q, want %s or %s", controlPlane, berthControlPlane, kubernetesControlPlane)
	}
	processes, err := strconv.Atoi(os.Getenv(processesEnv))
	if err != nil || processes < 1 {
		t.Fatalf("PROCESSES is %q, want a positive number", os.Getenv(processesEnv))
	}
	r := run{controlPlane: controlPlane, nodes: os.Getenv(nodesEnv), list: controlPlane, processes: processes}
	switch r.nodes {
	case "":
	case host.Containerd, host.Docker, kubeletNodes:
		r.list = "node-" + r.nodes
	default:
		t.Fatalf("NODES is %q, want %s, %s or %s", r.nodes, host.Containerd, host.Docker, kubeletNodes)
	}
	if os.Getenv(policiesEnv) != "" {
		r.list = policiesList
	}
	r.logs = filepath.Join(os.Getenv(logsEnv), r.list)
	return r
}

func (r run) readKnownFailures(t *testing.T) (path string, known results.KnownFailures) {
	path = filepath.Join("known-failures", r.list+".txt")
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	known, err = results.ParseKnownFailures(string(text))
	if err != nil {
		t.Fatalf("%s: %v", path, err)
	}
	return path, known
}

func (r run) listTests(t *testing.T) []string {
	listing, err := exec.CommandContext(t.Context(), upstreamProgram("e2e.test"), "--list-tests").CombinedOutput()
	if err != nil {
		t.Fatalf("listing the tests: %v\n%s", err, listing)
	}
	if r.list == policiesList {
		return results.PolicyTests(string(listing))
	}
	if r.nodes != "" {
		return results.NodeTests(string(listing))
	}
	return results.ConformanceTests(string(listing))
}

func pick(t *testing.T, suite []string) (picked []string) {
	focus, err := regexp.Compile(os.Getenv(focusEnv))
	if err != nil {
		t.Fatalf("FOCUS: %v", err)
	}
	for _, name := range suite {
		if focus.MatchString(name) {
			picked = append(picked, name)
		}
	}
	return picked
}

func split(tests []string) (parallel, serial []string) {
	for _, name := range tests {
		if strings.Contains(name, "[Serial]") {
			serial = append(serial, name)
		} else {
			parallel = append(parallel, name)
		}
	}
	return parallel, serial
}

// deal hands the tests out in turn. Neighbours by name take about as long, so the shares do too.
func deal(tests []string, count int) [][]string {
	shares := make([][]string, count)
	for i, name := range tests {
		shares[i%count] = append(shares[i%count], name)
	}
	return shares
}

// onClusters runs each share of the tests on a new cluster, all at once.
func (r run) onClusters(t *testing.T, part string, shares [][]string, processes int) {
	for i, tests := range shares {
		if len(tests) == 0 {
			continue
		}
		t.Run(fmt.Sprint(i+1), func(t *testing.T) {
			host.OnFor(t, "", suiteTimeout+5*time.Minute, func(h *host.Host) {
				logs := filepath.Join(r.logs, fmt.Sprint(part, "-", i+1))
				h.Must(os.MkdirAll(logs, 0o755))
				defer keepProgramLogs(h, logs)
				repoList := pushImages(h)
				kubeconfig := startCluster(h, r.controlPlane, r.nodes)
				h.RequireIsolation()
				ginkgo{h: h, kubeconfig: kubeconfig, repoList: repoList, logs: logs}.runTests(tests, processes)
			})
		})
	}
}

// keepProgramLogs copies the output of the control plane, the agents and the runtimes, before the host is removed.
func keepProgramLogs(h *host.Host, logs string) {
	h.Shell(`cd "$1"; find . -maxdepth 2 -name '*.log' -size +0 -exec install -D -m 644 {} "$2/{}" \;`, h.Dir, logs)
}

func (r run) readResults(t *testing.T) map[string]results.Result {
	paths, err := filepath.Glob(filepath.Join(r.logs, "*", "ginkgo*.log"))
	if err != nil {
		t.Fatal(err)
	}
	all := map[string]results.Result{}
	for _, path := range paths {
		output, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		maps.Copy(all, results.Parse(string(output)))
	}
	return all
}
