package api_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/yaml"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	"berth/internal/api/cluster"
)

// The differential test in test/interop has the bulk of the cases. These need no Kubernetes programs.

const (
	podSpec   = "containers: [{name: app, image: a}]"
	claimSpec = "accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}"
	template  = "template: {metadata: {labels: {app: a}}, spec: {" + podSpec + "}}"
	selected  = "spec: {selector: {matchLabels: {app: a}}, " + template + "}"
	rule      = "{operations: [CREATE], apiGroups: [''], apiVersions: [v1], resources: [pods]}"
	webhooks  = "webhooks: [{name: a.example.test, clientConfig: {service: {namespace: a, name: a}}, sideEffects: None, admissionReviewVersions: [v1], rules: [" + rule + "]}]"
	// signingRequest is in base64.
	signingRequest = "LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlISE1IQUNBUUF3RGpFTU1Bb0dBMVVFQXd3RGIyNWxNRmt3RXdZSEtvWkl6ajBDQVFZSUtvWkl6ajBEQVFjRApRZ0FFZGNCc0xTcUIzU1p1VEMrd2l1NU1MV1gyckdQUHZ4Nm9Obk9QT3RZeTJON1ZkeHlMR1MrbHNwWmRGUGY1Cis5Nm9pTGxrVlNiTlhTeFRYR1V6M1pMM1VLQUFNQW9HQ0NxR1NNNDlCQU1DQTBjQU1FUUNJRGo0RkNBQUxuOFIKazFFSk9RcnF0WDQ4MHNBeXd0Ky8rOVdYT3RnTy9RWnlBaUFvNGFWVUJIMTQ0dG9CdDJ4ODJOTm1rbVNpT2l1dgoxcy9McW1YY1JKU1JqUT09Ci0tLS0tRU5EIENFUlRJRklDQVRFIFJFUVVFU1QtLS0tLQo="
)

// validFields has a valid object of each kind.
func validFields() map[string]string {
	return map[string]string{
		"Pod": "spec: {" + podSpec + "}", "Node": "spec: {podCIDR: 10.0.0.0/24}", "Namespace": "", "ConfigMap": "data: {a: b}",
		"Secret": "stringData: {a: b}", "Event": "involvedObject: {namespace: default}", "Lease": "", "Endpoints": "",
		"Service": "spec: {clusterIP: 10.96.0.9, ports: [{port: 80}]}", "EndpointSlice": "addressType: IPv4",
		"ReplicationController": "spec: {" + template + "}", "ReplicaSet": selected, "Deployment": selected, "DaemonSet": selected,
		"Job":         "spec: {template: {spec: {restartPolicy: Never, " + podSpec + "}}}",
		"CronJob":     "spec: {schedule: '@daily', jobTemplate: {spec: {template: {spec: {restartPolicy: Never, " + podSpec + "}}}}}",
		"StatefulSet": selected, "ControllerRevision": "data: {a: b}", "PodDisruptionBudget": "spec: {minAvailable: 1}",
		"HorizontalPodAutoscaler": "spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}",
		"StorageClass":            "provisioner: example.test/disks", "PriorityClass": "value: 5", "RuntimeClass": "handler: crun", "PersistentVolumeClaim": "spec: {" + claimSpec + "}",
		"PersistentVolume": "spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /data}}",
		"ServiceAccount":   "", "PodTemplate": template, "ResourceQuota": "spec: {hard: {pods: 1}}", "LimitRange": "spec: {limits: [{type: Container, max: {cpu: 1}}]}",
		"Ingress": "spec: {defaultBackend: {service: {name: a, port: {number: 80}}}}", "IngressClass": "spec: {controller: example.test/a}",
		"MutatingWebhookConfiguration": webhooks, "ValidatingWebhookConfiguration": webhooks,
		"ValidatingAdmissionPolicy":        "spec: {matchConstraints: {resourceRules: [" + rule + "]}, validations: [{expression: 'true'}]}",
		"ValidatingAdmissionPolicyBinding": "spec: {policyName: a, validationActions: [Deny], paramRef: {name: a, parameterNotFoundAction: Deny}, matchResources: {}}",
		"APIService":                       "metadata: {name: v1.example.test}, spec: {group: example.test, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: a, name: a}}",
		"NetworkPolicy":                    "spec: {egress: [{ports: [{port: 53}], to: [{podSelector: {}}]}]}",
		"Role":                             "", "ClusterRole": "", "RoleBinding": "roleRef: {kind: Role, name: a}", "ClusterRoleBinding": "roleRef: {kind: ClusterRole, name: a}",
		"CustomResourceDefinition": "metadata: {name: web.example.test}, spec: {group: example.test, scope: Cluster, names: {plural: web, kind: Site}, versions: [{name: v1, storage: true, schema: {openAPIV3Schema: {type: object}}}]}",
		"FlowSchema":               "spec: {priorityLevelConfiguration: {name: a}}", "PriorityLevelConfiguration": "spec: {type: Limited, limited: {limitResponse: {type: Queue, queuing: {}}}}",
		"CertificateSigningRequest": "spec: {signerName: example.test/signer, usages: [client auth], request: " + signingRequest + "}",
	}
}

func builtin() []*catalog.Resource { return cluster.NewCatalog().Snapshot().Resources() }

func kindNamed(name string) *catalog.Resource {
	all := builtin()
	return all[slices.IndexFunc(all, func(kind *catalog.Resource) bool { return kind.Kind == name })]
}

func clock() time.Time { return time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC) }

// changed decodes fields, in YAML's flow style, over a copy of an object.
func changed(t *testing.T, kind *catalog.Resource, object catalog.Object, fields string) catalog.Object {
	t.Helper()
	object = object.DeepCopyObject().(catalog.Object)
	if err := yaml.UnmarshalStrict([]byte("{"+fields+"}"), object); err != nil {
		t.Fatalf("%s: %v", fields, err)
	}
	kind.Default(object)
	return object
}

// created is the kind's valid object with more fields, as a create would store it.
func created(t *testing.T, kind *catalog.Resource, fields string) catalog.Object {
	t.Helper()
	object := kind.New()
	if err := yaml.UnmarshalStrict([]byte("{"+validFields()[kind.Kind]+"}"), object); err != nil {
		t.Fatal(err)
	}
	object.SetName(cmp.Or(object.GetName(), "web"))
	object.SetUID("uid")
	object.SetResourceVersion("1")
	object.SetCreationTimestamp(metav1.NewTime(clock().Add(-time.Hour)))
	if kind.Namespaced {
		object.SetNamespace("default")
	}
	object = changed(t, kind, object, fields)
	kind.PrepareCreate(object)
	return object
}

func invalidFields(errs field.ErrorList) string {
	fields := sets.New[string]()
	for _, err := range errs {
		fields.Insert(err.Field)
	}
	return strings.Join(sets.List(fields), " ")
}

func TestEveryKindAcceptsAValidObjectAndItsRewrite(t *testing.T) {
	if len(builtin()) != len(validFields()) {
		t.Fatalf("%d kinds, and valid objects of %d", len(builtin()), len(validFields()))
	}
	for _, kind := range builtin() {
		old := created(t, kind, "")
		kind.Default(old)
		object := changed(t, kind, old, "")
		kind.PrepareUpdate(object, old)
		errs := append(kind.Validate(old), kind.ValidateUpdate(object, old)...)
		if kind.Status != nil {
			kind.Status.Prepare(object, old)
			errs = append(errs, kind.Status.Validate(object, old)...)
		}
		if len(errs) > 0 || !apifield.Equal(object, old) {
			t.Errorf("%s: errors %v\nwas %v\nis %v", kind.Kind, errs, old, object)
		}
	}
}

func TestCreatesAreRefusedByField(t *testing.T) {
	const mountsData = "template: {spec: {containers: [{name: app, image: a, volumeMounts: [{name: data, mountPath: /data}]}]}}"
	for _, test := range [][3]string{
		{"Pod", "metadata: {finalizers: [plain]}", "metadata.finalizers[0]"},
		{"Pod", "spec: {tolerations: [{value: a}]}", "spec.tolerations[0].operator"},
		{"Node", "spec: {taints: [{key: a}]}", "spec.taints[0].effect"},
		{"Namespace", "metadata: {name: a.b}", "metadata.name"},
		{"ConfigMap", "binaryData: {a: YQ==}", "data[a]"},
		{"Secret", "type: kubernetes.io/tls", "data[tls.crt] data[tls.key]"},
		{"Event", "involvedObject: {namespace: other}", "involvedObject.namespace"},
		{"Lease", "spec: {leaseDurationSeconds: 0}", "spec.leaseDurationSeconds"},
		{"Service", "spec: {type: NodePort, clusterIP: None}", "spec.clusterIPs[0]"},
		{"Service", "spec: {externalIPs: [127.0.0.1]}", "spec.externalIPs[0]"},
		{"Endpoints", "subsets: [{addresses: [{ip: 169.254.0.1}]}]", "subsets[0].addresses[0].ip"},
		{"EndpointSlice", "endpoints: [{addresses: ['fd00::1']}]", "endpoints[0].addresses[0]"},
		{"ReplicationController", "spec: {selector: {app: b}}", "spec.template.metadata.labels"},
		{"ReplicaSet", "spec: {template: {spec: {restartPolicy: Never}}}", "spec.template.spec.restartPolicy"},
		{"Deployment", "spec: {strategy: {rollingUpdate: {maxSurge: 0%, maxUnavailable: 0}}}", "spec.strategy.rollingUpdate.maxUnavailable"},
		{"DaemonSet", "spec: {updateStrategy: {rollingUpdate: {maxSurge: 1}}}", "spec.updateStrategy.rollingUpdate.maxSurge"},
		{"Job", "spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}}}", "spec.selector"},
		{"CronJob", "spec: {schedule: 'TZ=UTC', timeZone: Local}", "spec.schedule spec.timeZone"},
		{"CronJob", "spec: {jobTemplate: {spec: {backoffLimit: -1, manualSelector: true}}}", "spec.jobTemplate.spec.backoffLimit spec.jobTemplate.spec.manualSelector"},
		{"StatefulSet", "spec: {" + mountsData + "}", "spec.template.spec.containers[0].volumeMounts[0].name"},
		{"StatefulSet", "spec: {" + mountsData + ", volumeClaimTemplates: [{metadata: {name: data}, spec: {" + claimSpec + "}}]}", ""},
		{"StatefulSet", "spec: {updateStrategy: {rollingUpdate: {maxUnavailable: 0%}}}", "spec.updateStrategy.rollingUpdate.maxUnavailable"},
		{"ControllerRevision", "data: [a]", "data"},
		{"PodDisruptionBudget", "spec: {maxUnavailable: 101%}", "spec spec.maxUnavailable"},
		{"PriorityClass", "metadata: {name: system-mine}", "metadata.name"},
		{"StorageClass", "reclaimPolicy: Recycle", "reclaimPolicy"},
		{"PersistentVolume", "spec: {hostPath: null, local: {path: /data}}", "spec.nodeAffinity"},
		{"PersistentVolumeClaim", "spec: {accessModes: [ReadWriteOnce, ReadWriteOncePod]}", "spec.accessModes"},
	} {
		kind := kindNamed(test[0])
		if errs := kind.Validate(created(t, kind, test[1])); invalidFields(errs) != test[2] {
			t.Errorf("%s with %s: got %v, want errors for %q", test[0], test[1], errs, test[2])
		}
	}
}

func TestUpdatesKeepImmutableFieldsAndCountGenerations(t *testing.T) {
	const reselected = "spec: {selector: {matchLabels: {app: b}}, template: {metadata: {labels: {app: b}}}}"
	for _, test := range []struct {
		kind, before, change, invalidFields string
		generation                          int64
	}{
		{"Pod", "", "spec: {containers: [{name: app, image: b}]}", "", 2},
		{"Pod", "", "metadata: {labels: {a: b}}, status: {phase: Running}", "", 1},
		{"Pod", "", "spec: {nodeName: a}", "spec", 2},
		{"Pod", "", "metadata: {deletionGracePeriodSeconds: 5}", "metadata.deletionGracePeriodSeconds", 1},
		{"Node", "", "spec: {podCIDR: 10.0.1.0/24}", "spec.podCIDRs", 0},
		{"ConfigMap", "immutable: true", "data: {a: c}", "data", 0},
		{"Secret", "immutable: true", "stringData: {a: c}", "data", 0},
		{"Service", "", "spec: {clusterIP: 10.96.0.10}", "spec.clusterIPs[0]", 0},
		{"Service", "", "spec: {clusterIP: '', clusterIPs: []}", "", 0},
		{"Service", "spec: {type: NodePort, ports: [{port: 80, nodePort: 30000}]}", "spec: {type: ExternalName, externalName: a}", "", 0},
		{"EndpointSlice", "", "addressType: IPv6", "addressType", 1},
		{"ReplicaSet", "", reselected, "spec.selector", 2},
		{"Deployment", "", reselected, "spec.selector", 2},
		{"Deployment", "", "metadata: {annotations: {a: b}}", "", 2},
		{"DaemonSet", "", reselected, "spec.selector", 2},
		{"Job", "", "spec: {template: {spec: {nodeSelector: {a: b}}}}", "spec.template", 2},
		{"Job", "spec: {suspend: true}", "spec: {template: {spec: {nodeSelector: {a: b}}}}", "", 2},
		{"StatefulSet", "", "spec: {serviceName: other}", "spec.serviceName", 2},
		{"ControllerRevision", "", "data: {a: c}", "data", 0},
		{"RuntimeClass", "", "handler: runc", "handler", 0},
		{"PriorityClass", "", "value: 6", "value", 1},
		{"PersistentVolume", "", "spec: {hostPath: {path: /other}}", "spec.persistentvolumesource", 0},
		{"PersistentVolumeClaim", "", "spec: {volumeName: a, storageClassName: b}", "", 0},
		{"PersistentVolumeClaim", "spec: {volumeName: a}", "spec: {volumeName: b}", "spec", 0},
		{"PersistentVolumeClaim", "", "spec: {resources: {requests: {storage: 2Gi}}}", "spec", 0},
	} {
		kind := kindNamed(test.kind)
		old := created(t, kind, test.before)
		object := changed(t, kind, old, test.change)
		kind.PrepareUpdate(object, old)
		if errs := kind.ValidateUpdate(object, old); invalidFields(errs) != test.invalidFields || object.GetGeneration() != test.generation {
			t.Errorf("%+v: got generation %d and %v", test, object.GetGeneration(), errs)
		}
	}
}

func TestABoundClaimCanGrowAndTakeBackWhatItHasNotGot(t *testing.T) {
	kind := kindNamed("PersistentVolumeClaim")
	old := changed(t, kind, created(t, kind, "spec: {resources: {requests: {storage: 4Gi}}}"), "status: {phase: Bound, capacity: {storage: 2Gi}}")
	for size, want := range map[string]string{"5Gi": "", "3Gi": "", "2Gi": "spec.resources.requests.storage"} {
		if errs := kind.ValidateUpdate(changed(t, kind, old, "spec: {resources: {requests: {storage: "+size+"}}}"), old); invalidFields(errs) != want {
			t.Errorf("%s: got %v, want errors for %q", size, errs, want)
		}
	}
}

func TestStatusWritesAreRefusedByField(t *testing.T) {
	for _, test := range [][3]string{
		{"Pod", "podIP: 10.0.0.1, qosClass: ''", ""},
		{"Pod", "podIPs: [{ip: 10.0.0.1}, {ip: 10.0.0.2}], qosClass: Guaranteed", "status.podIPs status.qosClass"},
		{"Namespace", "phase: Terminating", "status.phase"},
		{"Service", "loadBalancer: {ingress: [{ip: 10.0.0.1}]}", "status.loadBalancer.ingress"},
		{"Deployment", "replicas: 2, readyReplicas: 1, availableReplicas: 2", "status.availableReplicas"},
		{"Job", "conditions: [{type: Failed, status: 'True'}]", "status.conditions status.startTime"},
	} {
		kind := kindNamed(test[0])
		old := created(t, kind, "")
		object := changed(t, kind, old, "status: {"+test[1]+"}")
		kind.Status.Prepare(object, old)
		if errs := kind.Status.Validate(object, old); invalidFields(errs) != test[2] {
			t.Errorf("%s with %s: got %v, want errors for %q", test[0], test[1], errs, test[2])
		}
	}
}

func TestErrorsNeverRepeatASecretOrAnEnvValue(t *testing.T) {
	const env = "containers: [{name: app, image: a, env: [{name: A, value: hunter2}]}]"
	for _, test := range [][3]string{
		{"Secret", "", "stringData: {'password:hunter2': ''}"},
		{"Secret", "type: kubernetes.io/dockerconfigjson", "stringData: {.dockerconfigjson: hunter2}"},
		{"Secret", "immutable: true", "stringData: {a: hunter2}"},
		{"Pod", "", "spec: {" + env + "}"},
		{"Job", "", "spec: {template: {spec: {" + env + "}}}"},
	} {
		kind := kindNamed(test[0])
		old := created(t, kind, test[1])
		errs := kind.ValidateUpdate(changed(t, kind, old, test[2]), old)
		// The second is the value in base64.
		if text := fmt.Sprint(errs); len(errs) == 0 || strings.Contains(text, "hunter2") || strings.Contains(text, "aHVudGVyMg") {
			t.Errorf("%s: got %s", test[2], text)
		}
	}
}

func TestScaleReadsAndWritesTheReplicas(t *testing.T) {
	for _, name := range []string{"ReplicationController", "ReplicaSet", "Deployment", "StatefulSet"} {
		kind := kindNamed(name)
		object := changed(t, kind, created(t, kind, ""), "status: {replicas: 2}")
		kind.Scale.Set(object, 5)
		if got := fmt.Sprintln(kind.Scale.Get(object)); got != "5 2 app=a\n" {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestRowsAreThoseOfKubectlGet(t *testing.T) {
	const (
		deleted  = "metadata: {deletionTimestamp: '2030-01-01T12:00:30Z'}, "
		withInit = "spec: {initContainers: [{name: i, image: a}]}, "
		crashing = "restartCount: 2, state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {finishedAt: '2030-01-01T11:59:55Z'}}"
		notWide  = " 60m <none> <none> <none> <none>"
	)
	for _, test := range [][3]string{
		{"Pod", "", "0/1 Pending 0" + notWide},
		{"Pod", "spec: {nodeName: a}, status: {phase: Running, podIP: 10.0.0.1, containerStatuses: [{ready: true, state: {running: {}}}]}", "1/1 Running 0 60m 10.0.0.1 a <none> <none>"},
		{"Pod", "status: {containerStatuses: [{" + crashing + "}]}", "0/1 CrashLoopBackOff 2 (5s ago)" + notWide},
		{"Pod", withInit + "status: {initContainerStatuses: [{state: {running: {}}}]}", "0/1 Init:0/1 0" + notWide},
		{"Pod", withInit + "status: {initContainerStatuses: [{" + crashing + "}]}", "0/1 Init:CrashLoopBackOff 2 (5s ago)" + notWide},
		{"Pod", deleted + "status: {phase: Running}", "0/1 Terminating 0" + notWide},
		{"Pod", deleted + "status: {reason: NodeLost}", "0/1 Unknown 0" + notWide},
		{"Pod", deleted + "status: {phase: Failed, containerStatuses: [{state: {terminated: {exitCode: 137}}}]}", "0/1 ExitCode:137 0" + notWide},
		{"Node", "spec: {unschedulable: true}, status: {conditions: [{type: Ready, status: 'True'}]}", "Ready,SchedulingDisabled <none> 60m  <none> <none> <unknown> <unknown> <unknown>"},
		{"Service", "spec: {type: LoadBalancer, ports: [{port: 80, nodePort: 30000}]}", "LoadBalancer 10.96.0.9 <pending> 80:30000/TCP 60m <none>"},
		{"Endpoints", "subsets: [{addresses: [{ip: a}, {ip: b}], ports: [{port: 1}, {port: 2}]}]", "a:1,b:1,a:2 + 1 more... 60m"},
		{"Deployment", "status: {readyReplicas: 1, updatedReplicas: 2}", "1/1 2 0 60m app a app=a"},
		{"Job", "status: {startTime: '2030-01-01T11:59:00Z'}", "Running 0/1 60s 60m app a batch.kubernetes.io/controller-uid=uid"},
	} {
		kind := kindNamed(test[0])
		row := kind.Row(changed(t, kind, created(t, kind, ""), test[1]), clock())
		if got := fmt.Sprintln(row.Cells...); got != "web "+test[2]+"\n" {
			t.Errorf("%s with %s:\n got %swant web %s", test[0], test[1], got, test[2])
		}
	}
}
