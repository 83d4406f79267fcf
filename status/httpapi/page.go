package httpapi

import (
	"embed"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/desired"
	"berth/status"
	"berth/status/workloads"
)

//go:embed page
var pageFiles embed.FS

// overview is all that the page shows. It changes with the page, and is no route for programs.
type overview struct {
	Now  time.Time `json:"now"`
	Node v1.Node   `json:"node"`
	// Ready and Checks are what /readyz answers.
	Ready  bool           `json:"ready"`
	Checks []status.Check `json:"checks"`
	workloads.Report
	ClusterIngresses []workloads.Ingress    `json:"clusterIngresses"`
	Leftovers        []string               `json:"leftovers"`
	Sources          []desired.SourceReport `json:"sources"`
	Pods             []status.Description   `json:"pods"`
	Storage          volumeList             `json:"storage"`
}

func (e Endpoint) addPage(mux *http.ServeMux) {
	files := map[string]string{"{$}": "index.html"}
	for _, file := range []string{
		"style.css", "start.js", "main.js", "address.js", "dom.js", "folds.js", "format.js", "groups.js", "health.js", "ingresses.js",
		"items.js", "layout.js", "pods.js", "services.js", "sources.js", "volumes.js", "workloads.js",
	} {
		files["page/"+file] = file
	}
	for route, file := range files {
		mux.HandleFunc("GET /"+route, func(w http.ResponseWriter, r *http.Request) {
			// Were users' text ever taken for markup, it could still run and load nothing.
			w.Header().Set("Content-Security-Policy",
				"default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'")
			w.Header().Set("X-Content-Type-Options", "nosniff")
			w.Header().Set("Cache-Control", "no-cache")
			http.ServeFileFS(w, r, pageFiles, "page/"+file)
		})
	}
	mux.HandleFunc("GET /page/overview", func(w http.ResponseWriter, r *http.Request) {
		e.CheckRuntime(r.Context())
		setJSONHeaders(w)
		report, checks := e.Workloads.Report(), e.readinessChecks()
		// A client that has gone cannot be told.
		_ = json.NewEncoder(w).Encode(overview{
			Now:              time.Now(),
			Node:             e.Store.DescribeNode(e.Node, e.NodeIP()),
			Checks:           checks,
			Leftovers:        e.Store.LeftoverProblems(),
			Sources:          e.Sources(),
			Pods:             report.Pods,
			Report:           report,
			ClusterIngresses: e.Workloads.AssignedIngresses(),
			Ready:            !slices.ContainsFunc(checks, func(check status.Check) bool { return !check.Healthy }),
			Storage:          e.volumeList(),
		})
	})
}
