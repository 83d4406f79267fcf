package httpapi

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"berth/status"
	"berth/status/stats"
)

func TestAnAgentThatDoesNotKnowItsPodsSaysWhy(t *testing.T) {
	starting := func(context.Context) error { return errors.New("still starting") }
	routes := Endpoint{Store: &status.Store{}, AwaitPods: starting, Stats: stats.New(stats.Options{AwaitPods: starting})}.Handler()
	for _, route := range []string{"/pods", "/pods/default/web", "/workloads", "/stats/summary", "/stats/usage", "/metrics/resource", "/metrics/cadvisor", "/metrics/probes"} {
		answer := httptest.NewRecorder()
		routes.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, route, nil))
		if answer.Code != http.StatusServiceUnavailable || !strings.Contains(answer.Body.String(), "still starting") {
			t.Errorf("%s: got %d %q, want 503 with the cause", route, answer.Code, answer.Body)
		}
	}
}
