// Package sourcetest has the fixtures that the sources' tests share.
package sourcetest

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

// Must ends the test after an error.
func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// PodText is the manifest of a pod with one container.
func PodText(name, image string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Pod\nmetadata:\n  name: %s\nspec:\n  containers:\n  - name: app\n    image: %s\n", name, image)
}

// Serve returns the URL of a server on loopback that lasts as long as the test.
func Serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// Answer gives the same response to every request.
func Answer(code int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(code)
		// The client may hang up first.
		_, _ = io.WriteString(w, body)
	}
}

// Clock is a moment on the tests' own clock.
func Clock(elapsed time.Duration) time.Time { return time.Unix(1700000000, 0).Add(elapsed) }

// GoldenPod has the UID GoldenUID as a file on the node "node".
const GoldenPod = `apiVersion: v1
kind: Pod
metadata:
  name: web
spec:
  containers:
  - name: app
    image: nginx:1
    args: [a, "<b> & é"]
    ports: [{containerPort: 80, hostPort: 8080}]
    resources: {limits: {cpu: 0.5, memory: 1Gi}}
    env: [{name: CPU, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}]
    lifecycle: {preStop: {httpGet: {port: 80}}}
  volumes: [{name: data, emptyDir: {}}]
`

// GoldenUID must never be updated: a different value means that an upgrade restarts every static pod.
const GoldenUID = "69803dfe-4805-f4ec-6c01-4a500dd6b387"
