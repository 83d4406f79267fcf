package apps

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/yaml"
)

// storedDaemonSet is as version 1 of the formats holds it, with that release's defaults.
const storedDaemonSet = `
metadata: {annotations: {deprecated.daemonset.template.generation: "3"}}
spec:
  template:
    metadata: {labels: {app: logs}}
    spec:
      containers:
      - name: main
        image: example.test/logs:1
        imagePullPolicy: IfNotPresent
        env: [{name: NODE, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: spec.nodeName}}}]
        ports: [{containerPort: 80, protocol: TCP}]
        resources: {limits: {memory: 64Mi}}
        readinessProbe: {httpGet: {path: /, port: 80, scheme: HTTP}, timeoutSeconds: 1, periodSeconds: 10, successThreshold: 1, failureThreshold: 3}
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
        volumeMounts: [{name: logs, mountPath: /logs}]
      volumes: [{name: logs, hostPath: {path: /var/log, type: ""}}, {name: config, configMap: {name: logs, defaultMode: 420}}]
      dnsPolicy: ClusterFirst
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext: {}
      terminationGracePeriodSeconds: 30
`

// A new version of the API types can encode the same template differently, which would restart every daemon.
func TestTheHashOfAStoredDaemonSetNeverChanges(t *testing.T) {
	const released = "9x4f922vv4645645"
	kind := DaemonSets()
	set := &appsv1.DaemonSet{}
	if err := yaml.UnmarshalStrict([]byte(storedDaemonSet), set); err != nil {
		t.Fatal(err)
	}
	kind.PrepareStored(set)
	kind.Default(set)
	if hash := TemplateHash(set); hash != released {
		t.Errorf("the hash is %s, and its pods have %s", hash, released)
	}

	set.Annotations[keptHashAnnotation] = "2:outdated"
	if hash := TemplateHash(set); hash == "outdated" {
		t.Error("the hash of an earlier template is used")
	}
}
