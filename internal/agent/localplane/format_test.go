package localplane_test

import (
	"fmt"
	"os"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/internal/api/podspec"
)

// testdata/v1.journal is what version 1 of the journal holds for these manifests, halfway through a rollout. It must never change.
func TestVersion1OpensWhole(t *testing.T) {
	web := func(image, settings string) string {
		return deployment("", template(image, ", envFrom: [{configMapRef: {name: "+settings+"}}]", usesClaim))
	}
	others := []string{claim, service("web", "type: NodePort, ports: [{port: 80}]"), "{apiVersion: batch/v1, kind: Job, metadata: {name: once}, spec: {" + template("finishes", "", once) + "}}"}
	onMachine(t, func(m *machine) {
		stored, err := os.ReadFile("testdata/v1.journal")
		m.must(err)
		m.stop()
		m.must(os.WriteFile(m.files.UntilReboot, stored, 0o600))
		m.manifests = m.parse(append(others, web("fails", "new"))...)
		m.start()
		m.run(time.Minute)

		expect(m, "pods started", len(m.started), 0)
		expect(m, "the pods", fmt.Sprint(m.pods()),
			"[e6eba652-772d-4311-96c2-a3241825b965 serves 91e899ea-06d9-4b3b-b670-2010baa577af fails 6707b8bd-b493-41e8-869e-345f7bc20e05 finishes]")
		spec := m.find("Service", "web").(*v1.Service).Spec
		expect(m, "the Service", fmt.Sprint(spec.ClusterIP, " ", spec.Ports[0].NodePort), "10.57.13.153 30864")
		for _, pod := range m.plane.State().Pods {
			if config := m.plane.State().Configs[pod.UID]; pod.Spec.Containers[0].Image == "serves" {
				expect(m, "the old pod's ConfigMap", string(config.Object(podspec.Ref{Kind: "ConfigMap", Namespace: "default", Name: "old"}).Data["A"]), "b")
			}
		}
	})
}

// A claim that got another name would not find the folder of an earlier release.
func TestAVolumesNameIsPinned(t *testing.T) {
	onMachine(t, func(m *machine) {
		m.apply(claim, deployment("", template("serves", "", usesClaim)))
		expect(m, "the name", m.store.State.PersistentVolumes.All()[0].Name, "pvc-local-d20db02710d8e9fb40cd54ac6dfe2af4")
	})
}
