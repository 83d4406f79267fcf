# One object of each kind.
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Namespace, metadata: {name: one}}
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: ones.example.test}
  spec:
    group: example.test
    scope: Cluster
    names: {plural: ones, kind: One}
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
- {apiVersion: v1, kind: Node, metadata: {name: one}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: one}, data: {key: value}}
- {apiVersion: v1, kind: Secret, metadata: {name: one}, data: {key: dmFsdWU=}}
- {apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: one}, spec: {holderIdentity: me}}
# It comes before its Service, whose deletion would take it along.
- {apiVersion: v1, kind: Endpoints, metadata: {name: one}, subsets: [{addresses: [{ip: 10.1.1.1}], ports: [{port: 80, protocol: TCP}]}]}
- {apiVersion: v1, kind: Service, metadata: {name: one}, spec: {selector: {app: one}, ports: [{port: 80}]}}
- {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: one}, addressType: IPv4, endpoints: [{addresses: [10.1.1.1], conditions: {}}]}
- apiVersion: v1
  kind: Event
  metadata: {name: one}
  involvedObject: {kind: Node, name: one, uid: one}
  reason: Greeted
  type: Normal
- apiVersion: v1
  kind: Pod
  metadata: {name: one}
  spec: &pod
    containers: [{name: main, image: "example.test/app:1"}]
- apiVersion: v1
  kind: ReplicationController
  metadata: {name: one}
  spec:
    template: &template
      metadata: {labels: {app: one}}
      spec: *pod
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata: {name: one}
  spec: &workload
    selector: {matchLabels: {app: one}}
    template: *template
- {apiVersion: apps/v1, kind: Deployment, metadata: {name: one}, spec: *workload}
- {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: one}, spec: *workload}
- apiVersion: batch/v1
  kind: Job
  metadata: {name: one}
  spec:
    template:
      spec: {<<: *pod, restartPolicy: Never}
- apiVersion: batch/v1
  kind: CronJob
  metadata: {name: one}
  spec:
    schedule: "@yearly"
    jobTemplate:
      spec:
        template:
          spec: {<<: *pod, restartPolicy: Never}
- {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: one}, spec: *workload}
- {apiVersion: apps/v1, kind: ControllerRevision, metadata: {name: one}, revision: 1, data: {key: value}}
- {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: one}, spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: other}}}
- {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: one}, spec: {minAvailable: 1}}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: one}, value: 1}
- {apiVersion: flowcontrol.apiserver.k8s.io/v1, kind: FlowSchema, metadata: {name: one}, spec: {priorityLevelConfiguration: {name: global-default}}}
- {apiVersion: flowcontrol.apiserver.k8s.io/v1, kind: PriorityLevelConfiguration, metadata: {name: one}, spec: {type: Limited, limited: {limitResponse: {type: Reject}}}}
- {apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: one}, handler: crun}
- {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: one}, provisioner: example.test/disks}
- {apiVersion: v1, kind: PersistentVolume, metadata: {name: one}, spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /one}}}
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: one}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: one}}
- {apiVersion: v1, kind: PodTemplate, metadata: {name: one}, template: {spec: *pod}}
- {apiVersion: v1, kind: ResourceQuota, metadata: {name: one}, spec: {hard: {pods: "100"}}}
- {apiVersion: v1, kind: LimitRange, metadata: {name: one}, spec: {limits: [{type: PersistentVolumeClaim, max: {storage: 1Ti}}]}}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: one}, rules: &rules [{apiGroups: [""], resources: [pods], verbs: [get]}]}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: one}, rules: *rules}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata: {name: one}
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: one}
  subjects: &subjects [{kind: ServiceAccount, namespace: default, name: one}]
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata: {name: one}
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: one}
  subjects: *subjects
- apiVersion: certificates.k8s.io/v1
  kind: CertificateSigningRequest
  metadata: {name: one}
  spec:
    signerName: example.test/signer
    usages: [client auth]
    request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlISE1IQUNBUUF3RGpFTU1Bb0dBMVVFQXd3RGIyNWxNRmt3RXdZSEtvWkl6ajBDQVFZSUtvWkl6ajBEQVFjRApRZ0FFZGNCc0xTcUIzU1p1VEMrd2l1NU1MV1gyckdQUHZ4Nm9Obk9QT3RZeTJON1ZkeHlMR1MrbHNwWmRGUGY1Cis5Nm9pTGxrVlNiTlhTeFRYR1V6M1pMM1VLQUFNQW9HQ0NxR1NNNDlCQU1DQTBjQU1FUUNJRGo0RkNBQUxuOFIKazFFSk9RcnF0WDQ4MHNBeXd0Ky8rOVdYT3RnTy9RWnlBaUFvNGFWVUJIMTQ0dG9CdDJ4ODJOTm1rbVNpT2l1dgoxcy9McW1YY1JKU1JqUT09Ci0tLS0tRU5EIENFUlRJRklDQVRFIFJFUVVFU1QtLS0tLQo=
- {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: one}, spec: {podSelector: {}}}
- {apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: one}, spec: {controller: example.test/ingress}}
- {apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: one}, spec: {ingressClassName: one, defaultBackend: {service: {name: one, port: {number: 80}}}}}
- apiVersion: admissionregistration.k8s.io/v1
  kind: MutatingWebhookConfiguration
  metadata: {name: one}
  webhooks: &webhooks [{name: one.example.test, clientConfig: {service: {namespace: one, name: one}}, sideEffects: None, admissionReviewVersions: [v1]}]
- {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: one}, webhooks: *webhooks}
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  metadata: {name: one}
  spec:
    # It is replaced as a whole, so an apply without its defaults is a change.
    matchConstraints:
      matchPolicy: Equivalent
      namespaceSelector: {}
      objectSelector: {}
      resourceRules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods], scope: "*"}]
    validations: [{expression: "true"}]
- {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: one}, spec: {policyName: one, validationActions: [Deny]}}
- apiVersion: apiregistration.k8s.io/v1
  kind: APIService
  # Any other would be missing from discovery, which kubectl complains of.
  metadata: {name: v1beta1.metrics.k8s.io}
  spec: {group: metrics.k8s.io, version: v1beta1, groupPriorityMinimum: 100, versionPriority: 100, service: {namespace: one, name: missing}}
