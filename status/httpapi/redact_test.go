package httpapi

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/timeline"
	"berth/status"
)

func TestTheListOfPodsRedactsEveryKindOfContainer(t *testing.T) {
	env := []v1.EnvVar{{Name: "PASSWORD", Value: "hunter2"}}
	store := &status.Store{}
	store.SetPod(&v1.Pod{Spec: v1.PodSpec{
		InitContainers: []v1.Container{{Env: env}}, Containers: []v1.Container{{Env: env}},
		EphemeralContainers: []v1.EphemeralContainer{{EphemeralContainerCommon: v1.EphemeralContainerCommon{Env: env}}},
	}}, status.Observed, timeline.Details{})
	answer := httptest.NewRecorder()
	endpoint := Endpoint{Store: store, AwaitPods: func(context.Context) error { return nil }}
	endpoint.Handler().ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/pods", nil))
	if body := answer.Body.String(); strings.Contains(body, "hunter2") || strings.Count(body, redacted) != 3 {
		t.Errorf("want three redacted values, got %s", body)
	}
	if env[0].Value != "hunter2" {
		t.Error("the stored pod was changed")
	}
}
