package podspec

import (
	"strings"
	"testing"
)

// expectInvalidFields checks which fields Validate objects to. Their paths lack the prefix; "" means none.
func expectInvalidFields(t *testing.T, spec, prefix, want string) {
	t.Helper()
	pod := podFromYAML(t, spec)
	SetDefaults(pod)
	errs := Validate(pod)
	var fields []string
	for _, err := range errs {
		fields = append(fields, strings.TrimPrefix(err.Field, prefix))
	}
	if strings.Join(fields, " ") != want {
		t.Errorf("%s\ngot %v, want errors for %q", spec, errs, want)
	}
}

func TestValidatePodFields(t *testing.T) {
	expectInvalidFields(t, "", "", "spec.containers")
	for _, test := range [][2]string{
		{"restartPolicy: Never, hostname: web, hostAliases: [{ip: '::1', hostnames: [a.b]}]", ""},
		{"restartPolicy: never", "restartPolicy"},
		{"activeDeadlineSeconds: 0", "activeDeadlineSeconds"},
		{"hostname: a.b", "hostname"},
		{"hostNetwork: true, hostnameOverride: a", "hostnameOverride"},
		{`hostAliases: [{ip: 1.2.3, hostnames: ["a\nb"]}]`, "hostAliases[0].ip hostAliases[0].hostnames[0]"},
		{"dnsPolicy: None", "dnsConfig.nameservers"},
		{"dnsPolicy: None, dnsConfig: {nameservers: [10.0.0.1], searches: [., a.b.]}", ""},
		{"dnsConfig: {nameservers: [10.0.0.1, 10.0.0.2, 10.0.0.3, 10.0.0.4]}", "dnsConfig.nameservers"},
		{`dnsConfig: {options: [{name: ndots, value: "1\nsearch x"}]}`, "dnsConfig.options[0].value"},
		{"hostPID: true, shareProcessNamespace: true", "shareProcessNamespace"},
		{"securityContext: {runAsUser: -1, sysctls: [{name: ../x, value: a}]}", "securityContext.runAsUser securityContext.sysctls[0].name"},
		{"ephemeralContainers: [{name: e, image: a}]", "ephemeralContainers"},
		{"initContainers: [{name: app, image: a}]", "initContainers[0].name"},
		{"initContainers: [{name: i, image: a, lifecycle: {}}]", "initContainers[0].lifecycle"},
		{"initContainers: [{name: i, image: a, lifecycle: {}, restartPolicy: Always}]", ""},
		{"volumes: [{name: v}, {name: v}, {name: ../v}]", "volumes[1].name volumes[2].name"},
		{"volumes: [{name: v, emptyDir: {}, hostPath: {path: /a}}]", "volumes[0]"},
		{"volumes: [{name: v, hostPath: {path: /a/../b, type: Folder}}]", "volumes[0].hostPath.path volumes[0].hostPath.type"},
		{"volumes: [{name: v, secret: {secretName: s, defaultMode: 644}}]", "volumes[0].secret.defaultMode"},
		{"volumes: [{name: v, configMap: {name: c, items: [{key: k, path: ..data}]}}]", "volumes[0].configMap.items[0].path"},
	} {
		expectInvalidFields(t, "containers: [{name: app, image: a}], "+test[0], "spec.", test[1])
	}
}

func TestValidateContainerFields(t *testing.T) {
	expectInvalidFields(t, "containers: [{name: App, image: Nginx}]", "spec.containers[0].", "name image")
	expectInvalidFields(t, "hostNetwork: true, containers: [{name: a, image: a, ports: [{containerPort: 1, hostPort: 2}]}]",
		"spec.containers[0].", "ports[0].hostPort")
	expectInvalidFields(t, "hostNetwork: true, containers: [{name: a, image: a, ports: [{containerPort: 1}]}, {name: b, image: a, ports: [{containerPort: 1}]}]",
		"spec.", "containers[1].ports[0].hostPort")
	for _, test := range [][2]string{
		{"ports: [{containerPort: 53, hostPort: 53}, {containerPort: 53, hostPort: 53, protocol: UDP}]", ""},
		{"ports: [{containerPort: 65536, protocol: tcp}]", "ports[0].containerPort ports[0].protocol"},
		{"ports: [{containerPort: 1, name: a}, {containerPort: 2, name: a}]", "ports[1].name"},
		{"env: [{name: 1.a-b}, {name: A=B}]", "env[1].name"},
		{"env: [{name: A, value: b, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]", "env[0].valueFrom"},
		{`env: [{name: A, valueFrom: {fieldRef: {fieldPath: "metadata.labels['app']"}}}]`, ""},
		{"env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.labels}}}]", "env[0].valueFrom.fieldRef.fieldPath"},
		{"env: [{name: A, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: 1Mi}}}]", "env[0].valueFrom.resourceFieldRef.divisor"},
		{"env: [{name: A, valueFrom: {resourceFieldRef: {resource: limits.hugepages-2Mi, divisor: 1Mi}}}]", ""},
		{"envFrom: [{prefix: A}]", "envFrom[0]"},
		{"resources: {limits: {cpu: 1}, requests: {cpu: 2}}", "resources.requests[cpu]"},
		{"resources: {requests: {cpus: 1, memory: -1}}", "resources.requests[cpus] resources.requests[memory]"},
		{"volumeMounts: [{name: other, mountPath: /a}]", "volumeMounts[0].name"},
		{"volumeMounts: [{name: v, mountPath: /a}, {name: v, mountPath: /a}]", "volumeMounts[1].mountPath"},
		{"volumeMounts: [{name: v, mountPath: /a, subPath: a/../..}]", "volumeMounts[0].subPath"},
		{"volumeMounts: [{name: v, mountPath: /a, mountPropagation: Bidirectional}]", "volumeMounts[0].mountPropagation"},
		{"securityContext: {privileged: true, allowPrivilegeEscalation: false}", "securityContext.allowPrivilegeEscalation"},
		{"securityContext: {seccompProfile: {type: Localhost}}", "securityContext.seccompProfile.localhostProfile"},
		{"livenessProbe: {}", "livenessProbe"},
		{"livenessProbe: {tcpSocket: {port: 80}, successThreshold: 2}", "livenessProbe.successThreshold"},
		{"readinessProbe: {tcpSocket: {port: http}, successThreshold: 2}", ""},
		{"lifecycle: {preStop: {sleep: {seconds: 30}}, stopSignal: SIGRTMIN+3}", ""},
		{"lifecycle: {preStop: {sleep: {seconds: 31}}}", "lifecycle.preStop.sleep.seconds"},
		{"lifecycle: {preStop: {sleep: {seconds: 1}, exec: {command: [a]}}}", "lifecycle.preStop"},
		{"lifecycle: {postStart: {exec: {}}}", "lifecycle.postStart.exec.command"},
		{"lifecycle: {preStop: {httpGet: {port: '80', scheme: http}}}", "lifecycle.preStop.httpGet.port lifecycle.preStop.httpGet.scheme"},
		{"lifecycle: {stopSignal: TERM}", "lifecycle.stopSignal"},
	} {
		expectInvalidFields(t, "volumes: [{name: v}], containers: [{name: app, image: a, "+test[0]+"}]", "spec.containers[0].", test[1])
	}
}
