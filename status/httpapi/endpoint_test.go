package httpapi

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"berth/status"
)

func TestAnAgentThatDoesNotKnowItsPodsSaysWhy(t *testing.T) {
	routes := Endpoint{Store: &status.Store{}, AwaitPods: func(context.Context) error { return errors.New("still starting") }}.Handler()
	for _, route := range []string{"/pods", "/pods/default/web", "/workloads"} {
		answer := httptest.NewRecorder()
		routes.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, route, nil))
		if answer.Code != http.StatusServiceUnavailable || !strings.Contains(answer.Body.String(), "still starting") {
			t.Errorf("%s: got %d %q, want 503 with the cause", route, answer.Code, answer.Body)
		}
	}
}
