package formats

import (
	"path/filepath"
	"syscall"
	"testing"

	"berth/test/framework/host"
)

// Version 1 has no ControllerRevisions. Its DaemonSet was captured without controllers, so the test adds the pod that those would have made.
func TestADaemonSetOfVersion1GetsItsHistoryAndKeepsItsPod(t *testing.T) {
	// releasedHash is what version 1's controller labels this DaemonSet's pods with.
	const releasedHash = "f4z9x7dcdxv92z7b"
	host.On(t, "", func(h *host.Host) {
		stored := filepath.Join("testdata/v1", controlPlane)
		restoreControlPlane(h, stored, func(text string) string { return text })
		plane := h.StartControlPlane(apiAlone)
		uid := plane.Kubectl("get", "daemonset/one", "-o", "jsonpath={.metadata.uid}")
		plane.Kubectl("delete", "node/one")
		plane.KubectlWith(`{apiVersion: v1, kind: Pod, spec: {nodeName: `+host.NodeName+`, containers: [{name: main, image: "example.test/app:1"}]}, metadata: {name: daemon,
			labels: {app: one, controller-revision-hash: "`+releasedHash+`"},
			ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: one, uid: "`+uid+`", controller: true}]}}`, "create", "-f", "-")
		plane.Stop(syscall.SIGTERM)

		plane.Flags = nil
		plane.Start()
		plane.AwaitKubectl("get daemonset/one -o jsonpath=[{.status.observedGeneration},{.status.desiredNumberScheduled},{.status.updatedNumberScheduled}]", "[1,1,1]")
		host.Equal(h, "the pods", plane.Kubectl("get", "pods", "-l", "controller-revision-hash", "-o", "jsonpath={.items[*].metadata.name}{.items[*].metadata.deletionTimestamp}"), "daemon")
		host.Equal(h, "the revisions", plane.Kubectl("get", "controllerrevisions", "-l", "controller-revision-hash="+releasedHash, "-o", "jsonpath={.items[*].revision}"), "1")
		h.Contains(plane.Kubectl("rollout", "history", "daemonset/one", "--revision=1"), "example.test/app:1")
	})
}
