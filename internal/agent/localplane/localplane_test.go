package localplane_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/desired"
	"berth/internal/agent/localplane"
	"berth/internal/api/podspec"
	"berth/internal/controller/workload"
)

// template takes more fields of the container and of the pod, each with a comma before it.
func template(image, inContainer, inSpec string) string {
	return fmt.Sprintf("template: {metadata: {labels: {app: web}}, spec: {containers: [{name: main, image: %s %s}] %s}}", image, inContainer, inSpec)
}

func deployment(inSpec, template string) string {
	return "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, " + inSpec + template + "}}"
}

func service(name, inSpec string) string {
	return "{apiVersion: v1, kind: Service, metadata: {name: " + name + "}, spec: {selector: {app: web}, " + inSpec + "}}"
}

const (
	claim     = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}"
	usesClaim = ", volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]"
	once      = ", restartPolicy: Never"
)

func TestNothingStartsOrIsStoredWithoutAWorkload(t *testing.T) {
	onMachine(t, func(m *machine) {
		m.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: only}}")
		expect(m, "it has a store", m.store != nil || m.files.Exist(), false)

		m.apply(deployment("", template("serves", "", "")))
		m.apply()
		m.restart()
		expect(m, "it goes on until the reboot", m.store != nil, true)
		m.restart(m.files.UntilReboot)
		expect(m, "it has a store after the reboot", m.store != nil || m.files.Exist(), false)
	})
}

func TestTheStateOutlivesTheLossOfEitherFile(t *testing.T) {
	onMachine(t, func(m *machine) {
		job := "{apiVersion: batch/v1, kind: Job, metadata: {name: once}, spec: {" + template("finishes", "", once) + "}}"
		m.apply(deployment("replicas: 2, ", template("serves", "", "")), service("web", "type: NodePort, ports: [{port: 80}]"), job)
		// The rollout is stuck halfway.
		m.apply(deployment("replicas: 2, ", template("fails", "", "")), service("web", "type: NodePort, ports: [{port: 80}]"), job)
		describe := func() string { return fmt.Sprint(m.pods(), m.find("Service", "web").(*v1.Service).Spec.String()) }
		before := describe()
		expect(m, "pods started", len(m.started), 4)

		m.restart(m.files.Disk)
		expect(m, "the first state without the root folder", describe(), before)
		m.run(time.Minute)
		expect(m, "pods started without the root folder", len(m.started), 4)

		m.node = "renamed"
		m.restart(m.files.UntilReboot)
		for _, pod := range m.store.State.Pods.All() {
			expect(m, pod.Name+" is ready after a reboot", workload.Ready(pod), false)
			expect(m, "its node", pod.Spec.NodeName, "renamed")
		}
		m.run(time.Minute)
		expect(m, "the state after a reboot", describe(), before)
		expect(m, "pods started after a reboot", len(m.started), 7)
	})
}

func TestADamagedFileGivesWayToItsCopy(t *testing.T) {
	onMachine(t, func(m *machine) {
		m.apply(deployment("", template("serves", "", "")))
		before := fmt.Sprint(m.pods())
		m.stop()
		m.must(os.WriteFile(m.files.Disk, []byte("damaged\n"), 0o600))
		m.start()
		expect(m, "the pods", fmt.Sprint(m.pods()), before)
	})
}

func TestNothingIsRemovedWhileASourceIsIncomplete(t *testing.T) {
	onMachine(t, func(m *machine) {
		m.apply(deployment("", template("serves", "", "")))
		before := fmt.Sprint(m.pods())
		m.manifests = desired.Manifests{Incomplete: map[string]string{desired.SourceFile: "it is away"}}
		m.restart()
		m.run(time.Minute)
		expect(m, "the pods", fmt.Sprint(m.pods()), before)
		expect(m, "why", m.obstacle("Deployment", "web"), localplane.Obstacle{Kind: localplane.Kept, Message: "it is away"})

		m.plane.Apply(desired.Manifests{Incomplete: map[string]string{desired.SourceHTTP: "another is away"}})
		m.run(time.Minute)
		expect(m, "pods once its own source is whole", len(m.pods()), 0)
	})
}

func TestAClaimThatReturnsHasItsVolume(t *testing.T) {
	onMachine(t, func(m *machine) {
		user := deployment("", template("serves", "", usesClaim))
		deletes := `{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: own, annotations: {storageclass.kubernetes.io/is-default-class: "true"}},
			provisioner: io.berth.local-path, reclaimPolicy: Delete, allowVolumeExpansion: true}`
		m.apply(user, claim, deletes)
		volume := m.store.State.PersistentVolumes.All()[0]
		expect(m, "the class", volume.Spec.StorageClassName, "own")
		expect(m, "the policy", volume.Spec.PersistentVolumeReclaimPolicy, v1.PersistentVolumeReclaimRetain)

		m.apply(user, strings.Replace(claim, "1Mi", "2Mi", 1), deletes)
		expect(m, "the size", m.store.State.PersistentVolumes.All()[0].Spec.Capacity.Storage().String(), "2Mi")
		m.apply(user)
		expect(m, "a claim in use", m.obstacle("PersistentVolumeClaim", "data").Kind, localplane.Kept)
		m.apply()
		expect(m, "volumes", len(m.store.State.PersistentVolumes.All()), 0)

		m.restart(m.files.UntilReboot)
		m.apply(user, claim)
		expect(m, "the volume", m.plane.State().Configs[m.plane.State().Pods[0].UID].Claim("data").Volume.Name, volume.Name)
	})
}

func TestEditsOfImmutableFields(t *testing.T) {
	onMachine(t, func(m *machine) {
		m.apply(service("web", "clusterIP: None"), strings.Replace(claim, "spec: {", "spec: {storageClassName: absent, ", 1), deployment("", template("serves", "", usesClaim)))
		expect(m, "the pod's claim", fmt.Sprint(m.plane.State().Configs[m.plane.State().Pods[0].UID].MissingClaim("default", "data"))[:29], "claim data is not bound: no v")
		m.apply(service("web", "ports: [{port: 80}]"), claim, deployment("", template("serves", "", usesClaim)))
		expect(m, "the Service is headless", m.find("Service", "web").(*v1.Service).Spec.ClusterIP == v1.ClusterIPNone, false)
		expect(m, "the claim", m.find("PersistentVolumeClaim", "data").(*v1.PersistentVolumeClaim).Status.Phase, v1.ClaimBound)

		before := fmt.Sprint(m.pods())
		m.apply(strings.Replace(claim, "ReadWriteOnce", "ReadWriteMany", 1), strings.ReplaceAll(deployment("", template("serves", "", usesClaim)), "app: web", "app: other"))
		expect(m, "a bound claim's edit", m.obstacle("PersistentVolumeClaim", "data").Kind, localplane.Refused)
		expect(m, "a selector's edit", m.obstacle("Deployment", "web").Kind, localplane.Refused)
		expect(m, "the pods", fmt.Sprint(m.pods()), before)
	})
}

func TestANodePortGoesToTheServiceThatTakesItOver(t *testing.T) {
	onMachine(t, func(m *machine) {
		const port = "type: NodePort, ports: [{port: 80, nodePort: 30080}]"
		m.apply(service("a", port), service("b", port))
		expect(m, "the second", m.obstacle("Service", "b").Kind, localplane.Refused)
		m.apply(service("b", port))
		expect(m, "its port", m.find("Service", "b").(*v1.Service).Spec.Ports[0].NodePort, 30080)
	})
}

func TestAnEditOutsideTheTemplateRestartsNothing(t *testing.T) {
	onMachine(t, func(m *machine) {
		settings := func(value string) string {
			return "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {A: " + value + "}}"
		}
		web := func(annotations string) string {
			return strings.Replace(deployment("", template("serves", ", envFrom: [{configMapRef: {name: settings}}]", "")),
				"{name: web}", `{name: web, annotations: {io.berth.rollout-on-config-change: "true"`+annotations+"}}", 1)
		}
		m.apply(web(", note: first"), settings("a"))
		m.apply(web(", note: first"), settings("b"))
		m.must(m.plane.Restart(m.t.Context(), podspec.Ref{Kind: "Deployment", Namespace: "default", Name: "web"}))
		m.run(time.Minute)
		expect(m, "pods started", len(m.started), 3)
		m.apply(web(""), settings("b"))
		m.restart()
		m.run(time.Minute)
		expect(m, "pods started after the edit and a restart of the agent", len(m.started), 3)
		expect(m, "the removed annotation", m.find("Deployment", "web").GetAnnotations()["note"], "")
	})
}

func TestARollBackStaysUntilTheNextEdit(t *testing.T) {
	onMachine(t, func(m *machine) {
		web := func(image string) string {
			return strings.Replace(deployment("progressDeadlineSeconds: 20, ", template(image, "", "")), "{name: web}", `{name: web, annotations: {io.berth.rollback-on-deadline: "true"}}`, 1)
		}
		rolledBack := func() bool { return m.plane.View().RolledBack(m.find("Deployment", "web").(*appsv1.Deployment)) }
		m.apply(web("serves"))
		before := fmt.Sprint(m.pods())
		expect(m, "rolled back at first", rolledBack(), false)
		m.apply(web("fails"))
		m.restart()
		m.run(time.Minute)
		expect(m, "the pods", fmt.Sprint(m.pods()), before)
		expect(m, "rolled back", rolledBack(), true)
	})
}

func TestACronJobRunsOnItsScheduleThroughRestarts(t *testing.T) {
	onMachine(t, func(m *machine) {
		m.apply(`{apiVersion: batch/v1, kind: CronJob, metadata: {name: dump}, spec: {schedule: "*/10 * * * *", jobTemplate: {spec: {` + template("finishes", "", once) + "}}}}")
		for range 5 {
			m.run(10 * time.Minute)
			m.restart(m.files.UntilReboot)
		}
		expect(m, "runs", len(m.started), 5)
		expect(m, "pods in the history", len(m.pods()), 3)
	})
}

func TestAMistypedNumberOfReplicasIsBounded(t *testing.T) {
	onMachine(t, func(m *machine) {
		m.apply(deployment("replicas: 1000000, ", template("serves", "", "")))
		expect(m, "pods", len(m.pods()), 20)
	})
}
