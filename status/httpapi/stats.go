package httpapi

import (
	"context"
	"encoding/json"
	"net/http"
	"strconv"

	"berth/internal/usage"
	"berth/status/stats"
)

// addStats adds the kubelet's routes for measurements. Each waits for a starting agent to find its pods.
func (e Endpoint) addStats(mux *http.ServeMux) {
	mux.HandleFunc("GET /metrics/resource", serveSeries(e.Stats.Resource))
	mux.HandleFunc("GET /metrics/cadvisor", serveSeries(e.Stats.CAdvisor))
	mux.HandleFunc("GET /metrics/probes", serveSeries(e.Stats.Probes))
	mux.HandleFunc("GET /stats/summary", func(w http.ResponseWriter, r *http.Request) {
		onlyCPUAndMemory, _ := strconv.ParseBool(r.URL.Query().Get("only_cpu_and_memory"))
		summary, err := e.Stats.Summary(r.Context(), onlyCPUAndMemory)
		writeMeasured(w, summary, err)
	})
	mux.HandleFunc("GET "+usage.Path, func(w http.ResponseWriter, r *http.Request) {
		report, err := e.Stats.Usage(r.Context())
		writeMeasured(w, report, err)
	})
}

func writeMeasured[T any](w http.ResponseWriter, value T, err error) {
	if err != nil {
		writeText(w, http.StatusServiceUnavailable, err.Error())
		return
	}
	setJSONHeaders(w)
	// A client that has gone cannot be told.
	_ = json.NewEncoder(w).Encode(value)
}

func serveSeries(measure func(context.Context) (*stats.Series, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		series, err := measure(r.Context())
		if err != nil {
			writeText(w, http.StatusServiceUnavailable, err.Error())
			return
		}
		w.Header().Set("Content-Type", stats.ContentType)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		_ = series.Encode(w)
	}
}
