// Package clients runs unmodified Helm and k9s against a cluster. Run it with make test-clients.
package clients

import (
	"os"
	"testing"

	registryv1 "github.com/google/go-containerregistry/pkg/v1"

	"berth/test/framework/host"
)

func TestMain(m *testing.M) { os.Exit(host.Main(m)) }

// start returns a control plane with one node, for which the test's registry stands in for Docker Hub.
func start(h *host.Host) *host.ControlPlane {
	h.T.Helper()
	plane := h.StartControlPlane()
	if output, err := plane.Join("127.0.0.1:6443"); err != nil {
		h.T.Fatalf("join: %v\n%s", err, output)
	}
	h.StartAgent("--registry-mirror=docker.io=" + h.Registry.Address)
	plane.AwaitKubectl("get nodes", " Ready ")
	return plane
}

// pushBusybox pushes the image that is known as busybox.
func pushBusybox(h *host.Host) {
	busybox := []byte(h.Read(h.Shell("command -v busybox")))
	files := map[string][]byte{"/bin/sh": busybox, "/bin/wget": busybox, "/bin/sleep": busybox}
	h.Registry.PushImage("library/busybox:latest", h.Registry.BuildFromPrograms(registryv1.Config{}, files))
}
