// Package apps tests whole applications that one agent runs from its manifest directory, on real containerd and Docker.
package apps

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
)

func TestMain(m *testing.M) { os.Exit(host.Main(m)) }

// berth runs one of berth-agent's commands, which must succeed.
func berth(h *host.Host, command string) string {
	h.T.Helper()
	return h.Run(host.Program("berth-agent"), strings.Fields(command)...)
}

// berthFails is for one that must not.
func berthFails(h *host.Host, command string) string {
	h.T.Helper()
	output, err := h.Try(host.Program("berth-agent"), strings.Fields(command)...)
	if err == nil {
		h.T.Fatalf("berth-agent %s has succeeded:\n%s", command, output)
	}
	return output
}

func awaitOutput(h *host.Host, command string, parts ...string) {
	h.T.Helper()
	h.Eventually(func() error {
		output, _ := h.Try(host.Program("berth-agent"), strings.Fields(command)...)
		return host.Missing(output, parts...)
	})
}

func save(h *host.Host, name, content string) {
	h.T.Helper()
	h.Write(filepath.Join(host.ManifestDir, name), content)
}

func remove(h *host.Host, names ...string) {
	h.T.Helper()
	for _, name := range names {
		h.Must(os.Remove(h.Path(filepath.Join(host.ManifestDir, name))))
	}
}

func settle(h *host.Host) {
	h.T.Helper()
	berth(h, "wait --timeout 90s")
}

func get[T any](h *host.Host, object string) (decoded T) {
	h.T.Helper()
	h.Must(json.Unmarshal([]byte(berth(h, "get -o json "+object)), &decoded))
	return decoded
}

// containers has the ID of each that runs in a pod which is to stay, with the pod's name and address.
func containers(h *host.Host) string {
	h.T.Helper()
	var list strings.Builder
	for _, pod := range h.Pods() {
		if pod.DeletionTimestamp == nil && pod.Status.Phase == v1.PodRunning {
			list.WriteString(pod.Name + " " + pod.Status.PodIP + " " + pod.Status.ContainerStatuses[0].ContainerID + "\n")
		}
	}
	return list.String()
}
