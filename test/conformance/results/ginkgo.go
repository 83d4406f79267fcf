// Package results reads what Kubernetes' end-to-end suite prints, and compares it with a list of known failures.
// It does no I/O.
package results

import (
	"regexp"
	"slices"
	"strings"
)

// Result is how a test ended.
type Result string

// A test that panicked, timed out or was interrupted has failed.
const (
	Passed  Result = "passed"
	Failed  Result = "failed"
	Skipped Result = "skipped"
)

// AloneHeader and a test's name are the first line of the log of a run of that test alone.
const AloneHeader = "Running alone: "

var (
	listedTest = regexp.MustCompile(`(?m)^ +\S+\.go:\d+: (.*)$`)
	// A report starts with the state and the duration. Its next line has the test's name and then its labels.
	// What a test prints is indented, so it cannot pass for a report.
	reportHeader = regexp.MustCompile(`(?m)^(?:•|S)(?: \[([A-Z]+)\])? \[[0-9.]+ seconds\]\n(.*) \[[^\[\]]*\]$`)
	// Ginkgo indents the output of a process that has died.
	crashedAlone = regexp.MustCompile(`(?s)^` + AloneHeader + `([^\n]*)\n(.*\n)? *panic: `)
	// Ginkgo marks, within the name, the part of the test that failed.
	failedPart = regexp.MustCompile(`(TOP-LEVEL )?\[(It|(Just)?(Before|After)(Each|All)|DeferCleanup( \(\w+\))?|ReportAfterEach)\]`)
)

// ConformanceTests returns the sorted names of the conformance tests in the output of e2e.test --list-tests.
func ConformanceTests(listing string) []string {
	return slices.DeleteFunc(allTests(listing), func(name string) bool { return !strings.Contains(name, "[Conformance]") })
}

// NodeTests returns those of node conformance, and the other tests of a node that need no more than a plain cluster has.
func NodeTests(listing string) []string {
	ofNode := regexp.MustCompile(`\[NodeConformance\]|^\[sig-node\]`)
	// Some name no tag for what they need: SSH, a cloud, or AppArmor. The rest are tests of the control plane.
	needsMore := regexp.MustCompile(`\[(Slow|Disruptive|Flaky|Alpha|DRA|sig-windows)\]|^\[sig-node\] (SSH|crictl|AppArmor|Mount propagation|NoExecuteTaintManager|PodTemplates) `)
	feature := regexp.MustCompile(`\[Feature:(\w+)\]`)
	usual := []string{"HostAccess", "PodLevelResources", "PodObservedGenerationTracking", "RuntimeHandler", "SidecarContainers", "SupplementalGroupsPolicy", "UserNamespacesSupport"}
	return slices.DeleteFunc(allTests(listing), func(name string) bool {
		unusual := func(match []string) bool { return !slices.Contains(usual, match[1]) }
		return !ofNode.MatchString(name) || needsMore.MatchString(name) || slices.ContainsFunc(feature.FindAllStringSubmatch(name, -1), unusual)
	})
}

// PolicyTests returns those of NetworkPolicy, but for the ones that need a kernel with sockets for SCTP.
func PolicyTests(listing string) []string {
	return slices.DeleteFunc(allTests(listing), func(name string) bool {
		return !strings.HasPrefix(name, "[sig-network] Netpol ") || strings.Contains(name, "[Feature:SCTPConnectivity]")
	})
}

func allTests(listing string) []string {
	var names []string
	for _, match := range listedTest.FindAllStringSubmatch(listing, -1) {
		names = append(names, collapseSpaces(match[1]))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Focus returns the value of Ginkgo's --focus that picks exactly the named tests.
func Focus(names []string) string {
	var patterns []string
	for _, name := range names {
		patterns = append(patterns, strings.ReplaceAll(regexp.QuoteMeta(name), " ", " +"))
	}
	return `^Kubernetes e2e suite +(?:` + strings.Join(patterns, "|") + `) *$`
}

// Parse returns each test's result, from the output of ginkgo -v --no-color with two or more processes.
// Ginkgo prints a result as soon as the test ends, whereas its JSON report is lost if any process crashes or exits late.
func Parse(output string) map[string]Result {
	results := map[string]Result{}
	// A test that crashes its process gets no report. Only a run of that test alone shows whose crash it was.
	if match := crashedAlone.FindStringSubmatch(output); match != nil {
		results[match[1]] = Failed
	}
	for _, match := range reportHeader.FindAllStringSubmatch(output, -1) {
		name := collapseSpaces(failedPart.ReplaceAllString(match[2], ""))
		switch match[1] {
		case "":
			results[name] = Passed
		case "SKIPPED":
			results[name] = Skipped
		default:
			results[name] = Failed
		}
	}
	return results
}

func collapseSpaces(text string) string { return strings.Join(strings.Fields(text), " ") }
