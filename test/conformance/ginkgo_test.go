package conformance

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"berth/test/conformance/results"
	"berth/test/framework/host"
)

// maxRunsAlone bounds the search for tests that crash their process. If more tests have no result, something else is wrong.
const maxRunsAlone = 8

// ginkgo runs tests against one cluster.
type ginkgo struct {
	h          *host.Host
	kubeconfig string
	repoList   string
	logs       string
}

// runTests runs the tests, and then each one alone that is left without a result, as after a crash of its process.
func (g ginkgo) runTests(tests []string, processes int) {
	ended := results.Parse(g.run("ginkgo.log", "", tests, processes))
	left := slices.DeleteFunc(slices.Clone(tests), func(name string) bool { return ended[name] != "" })
	if len(left) > maxRunsAlone {
		return
	}
	for i, name := range left {
		// The interceptor would swallow the panic.
		g.run(fmt.Sprintf("ginkgo-alone-%d.log", i+1), results.AloneHeader+name+"\n", []string{name}, 1, "--output-interceptor-mode=none")
	}
}

// run writes the header and Ginkgo's output to a log, and returns its text.
func (g ginkgo) run(logName, header string, tests []string, processes int, flags ...string) string {
	h := g.h
	log, err := os.Create(filepath.Join(g.logs, logName))
	h.Must(err)
	_, err = log.WriteString(header)
	h.Must(err)
	// With one process Ginkgo prints another format. It runs serial tests one at a time whatever the count.
	processes = max(2, min(processes, len(tests)))
	// The suite's many processes must not starve the cluster that they wait for.
	command := exec.CommandContext(h.T.Context(), "nice", slices.Concat([]string{"-n", "5", upstreamProgram("ginkgo")}, flags, []string{
		"-v", "--no-color", "--seed=1", fmt.Sprint("--procs=", processes), fmt.Sprint("--timeout=", suiteTimeout),
		"--focus=" + results.Focus(tests), upstreamProgram("e2e.test"), "--",
		"--provider=skeleton", "--kubeconfig=" + g.kubeconfig, "--kubectl-path=" + upstreamProgram("kubectl"), "--e2e-output-dir=" + h.Dir,
	})...)
	command.Env = append(os.Environ(), "KUBE_TEST_REPO_LIST="+g.repoList)
	command.Stdout, command.Stderr = log, log
	h.Must(command.Start())
	// A known failure fails Ginkgo too, so only the results in its output count.
	if err := command.Wait(); err != nil {
		h.T.Logf("ginkgo: %v", err)
	}
	h.Must(log.Close())
	return h.Read(log.Name())
}
