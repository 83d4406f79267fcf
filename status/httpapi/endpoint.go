// Package httpapi serves the read-only status endpoint and its page.
package httpapi

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/agent/desired"
	"berth/internal/agent/volume/persistent"
	"berth/status"
	"berth/status/stats"
	"berth/status/workloads"
)

// Endpoint is the read-only local HTTP endpoint.
type Endpoint struct {
	Store *status.Store
	// Node has all but the conditions and addresses, which change.
	Node      v1.Node
	NodeIP    func() string
	Sources   func() []desired.SourceReport
	Workloads workloads.Reporter
	Volumes   func() ([]persistent.Report, error)
	// CheckRuntime brings the Store up to date on whether the runtime answers.
	CheckRuntime func(context.Context)
	// AwaitPods fails while the agent has not found its pods yet.
	AwaitPods func(context.Context) error
	// Metrics is served beside the gauges that the endpoint reads from Store and Sources.
	Metrics prometheus.Gatherer
	Stats   *stats.Collector
}

// Handler returns the endpoint's routes.
func (e Endpoint) Handler() http.Handler {
	gauges := prometheus.NewRegistry()
	gauges.MustRegister(newGauges(e), newVolumeGauges(e))
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { writeText(w, http.StatusOK, "ok") })
	mux.HandleFunc("GET /readyz", e.serveReadiness)
	mux.HandleFunc("GET /pods", e.oncePodsAreKnown(e.servePods))
	mux.HandleFunc("GET /pods/{namespace}/{name}", e.oncePodsAreKnown(e.serveDescription))
	mux.HandleFunc("GET /node", func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, e.Store.DescribeNode(e.Node, e.NodeIP())) })
	mux.HandleFunc("GET /sources", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, struct {
			Sources []desired.SourceReport `json:"sources"`
		}{e.Sources()})
	})
	mux.HandleFunc("GET /workloads", e.oncePodsAreKnown(e.serveWorkloads))
	mux.HandleFunc("GET /volumes", e.serveVolumes)
	mux.Handle("GET /metrics", promhttp.HandlerFor(prometheus.Gatherers{e.Metrics, gauges}, promhttp.HandlerOpts{}))
	e.addStats(mux)
	e.addPage(mux)
	return mux
}

// oncePodsAreKnown keeps an agent that has just started from answering that it has no pods.
func (e Endpoint) oncePodsAreKnown(serve http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := e.AwaitPods(r.Context()); err != nil {
			writeText(w, http.StatusServiceUnavailable, err.Error())
			return
		}
		serve(w, r)
	}
}

func (e Endpoint) serveWorkloads(w http.ResponseWriter, r *http.Request) {
	e.CheckRuntime(r.Context())
	writeJSON(w, e.Workloads.Report())
}

func (e Endpoint) servePods(w http.ResponseWriter, _ *http.Request) {
	list := v1.PodList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}, Items: []v1.Pod{}}
	for _, pod := range e.Store.Pods() {
		list.Items = append(list.Items, redact(pod))
	}
	writeJSON(w, list)
}

func (e Endpoint) serveDescription(w http.ResponseWriter, r *http.Request) {
	e.CheckRuntime(r.Context())
	found := e.Workloads.Describe(r.PathValue("namespace"), r.PathValue("name"))
	if len(found) == 0 {
		writeText(w, http.StatusNotFound, "this node has no such pod; /pods lists them")
		return
	}
	writeJSON(w, found[0])
}

// readinessChecks are the node's parts and its sources, by name.
func (e Endpoint) readinessChecks() []status.Check {
	checks := e.Store.Checks()
	for _, source := range e.Sources() {
		check := status.Check{Name: "source-" + source.Name}
		switch source.State {
		case desired.Unread:
			check.Problem = source.Location + " has not been read yet"
		case desired.Failing:
			check.Problem = source.Error
		default:
			check.Healthy = true
		}
		checks = append(checks, check)
	}
	slices.SortFunc(checks, func(a, b status.Check) int { return cmp.Compare(a.Name, b.Name) })
	return checks
}

// serveReadiness answers as Kubernetes' components do: a line for each check, then the result.
func (e Endpoint) serveReadiness(w http.ResponseWriter, r *http.Request) {
	e.CheckRuntime(r.Context())
	code, result := http.StatusOK, "ok"
	var lines []string
	for _, check := range e.readinessChecks() {
		if check.Healthy {
			lines = append(lines, fmt.Sprintf("[+]%s ok", check.Name))
			continue
		}
		code, result = http.StatusServiceUnavailable, "not ready"
		lines = append(lines, fmt.Sprintf("[-]%s failed: %s", check.Name, strings.Join(strings.Fields(check.Problem), " ")))
	}
	writeText(w, code, strings.Join(append(lines, result), "\n"))
}

func writeText(w http.ResponseWriter, code int, text string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(code)
	// A client that has gone cannot be told.
	_, _ = fmt.Fprintln(w, text)
}

func setJSONHeaders(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
}

func writeJSON[T any](w http.ResponseWriter, value T) {
	setJSONHeaders(w)
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(value)
}
