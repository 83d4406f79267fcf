package podspec

func honour(fields string) rule { return rule{level: honoured, fields: fields} }

func warn(fields, reason string, except ...string) rule {
	return rule{level: warned, fields: fields, reason: reason, except: except}
}

func refuse(fields, reason string, except ...string) rule {
	return rule{level: refused, fields: fields, reason: reason, except: except}
}

const noOwner = "projected files belong to root; use fsGroup"

// assignedDifferences go before the rules of support for a pod of an API server.
func assignedDifferences() supportTable {
	return supportTable{
		"PodSpec": {
			{level: delegated, fields: "nodeSelector affinity tolerations topologySpreadConstraints schedulingGates schedulingGroup schedulerName " +
				"preemptionPolicy priorityClassName serviceAccountName serviceAccount automountServiceAccountToken evictionResponders"},
			honour("subdomain setHostnameAsFQDN ephemeralContainers"),
		},
		"EphemeralContainer":            {honour("targetContainerName")},
		"EphemeralContainerCommon":      support()["Container"],
		"VolumeSource":                  {honour("ephemeral")},
		"EphemeralVolumeSource":         {{level: delegated, fields: "volumeClaimTemplate"}},
		"VolumeProjection":              {honour("serviceAccountToken"), refuse("clusterTrustBundle podCertificate", "use a ConfigMap or a Secret")},
		"ServiceAccountTokenProjection": {honour("audience expirationSeconds path"), refuse("user", noOwner)},
	}
}

// localDifferences go before the rules of support for the template of a workload in a manifest.
func localDifferences() supportTable {
	const oneMachine = "all its pods run on this machine"
	return supportTable{
		"PodSpec": {
			honour("nodeSelector affinity subdomain setHostnameAsFQDN"),
			// The machine has no taints of its own, and no account to give a token of.
			{level: delegated, fields: "tolerations serviceAccountName serviceAccount automountServiceAccountToken"},
			warn("topologySpreadConstraints", oneMachine),
			refuse("schedulingGates", "nothing could remove them"),
		},
		"Affinity":              {{level: delegated, fields: "nodeAffinity"}, honour("podAffinity podAntiAffinity")},
		"PodAffinity":           {{level: delegated, fields: "preferredDuringSchedulingIgnoredDuringExecution"}, warn("requiredDuringSchedulingIgnoredDuringExecution", oneMachine)},
		"PodAntiAffinity":       {{level: delegated, fields: "preferredDuringSchedulingIgnoredDuringExecution"}, warn("requiredDuringSchedulingIgnoredDuringExecution", oneMachine)},
		"VolumeSource":          {honour("ephemeral")},
		"EphemeralVolumeSource": {{level: delegated, fields: "volumeClaimTemplate"}},
	}
}

func assignedSupport() supportTable { return supportWith(assignedDifferences()) }

func supportWith(differences supportTable) supportTable {
	table := support()
	for owner, rules := range differences {
		table[owner] = append(rules, table[owner]...)
	}
	return table
}

// support lists what Berth does with every field of a PodSpec. docs/pod-fields.md is generated from it.
func support() supportTable {
	const (
		noScheduler = "a static pod is not scheduled"
		noAPI       = "it needs an API server"
		noDomain    = "it has no effect without cluster DNS"
		noDevices   = "Berth has no dynamic resource allocation; request a CDI device in resources.limits"
	)
	windows := warn("windowsOptions", "it has no meaning on Linux")
	return supportTable{
		"PodSpec": {
			honour("containers initContainers volumes restartPolicy terminationGracePeriodSeconds activeDeadlineSeconds readinessGates " +
				"nodeName hostNetwork hostPID hostIPC shareProcessNamespace hostname hostnameOverride hostAliases dnsPolicy dnsConfig " +
				"securityContext imagePullSecrets priority overhead resources runtimeClassName hostUsers os enableServiceLinks"),
			warn("nodeSelector affinity tolerations topologySpreadConstraints schedulingGates schedulingGroup", noScheduler),
			warn("schedulerName", noScheduler, "default-scheduler"),
			warn("preemptionPolicy", "no pod is stopped to free capacity for another", "Never"),
			warn("priorityClassName", "other classes need an API server; set priority", "system-node-critical", "system-cluster-critical"),
			warn("serviceAccountName serviceAccount evictionResponders", noAPI),
			warn("automountServiceAccountToken", noAPI, "false"),
			warn("subdomain", noDomain),
			warn("setHostnameAsFQDN", noDomain, "false"),
			refuse("ephemeralContainers", "berth-agent debug adds one to a pod that runs"),
			refuse("resourceClaims", noDevices),
		},
		"PodOS":                {refuse("name", "Berth runs Linux containers", "linux")},
		"PodReadinessGate":     {honour("conditionType")},
		"HostAlias":            {honour("ip hostnames")},
		"PodDNSConfig":         {honour("nameservers searches options")},
		"PodDNSConfigOption":   {honour("name value")},
		"LocalObjectReference": {honour("name")},
		"PodSecurityContext": {
			honour("runAsUser runAsGroup runAsNonRoot supplementalGroups fsGroup fsGroupChangePolicy sysctls seccompProfile appArmorProfile seLinuxOptions supplementalGroupsPolicy"),
			warn("seLinuxChangePolicy", "volumes are labelled file by file", "Recursive"), windows,
		},
		"SecurityContext": {
			honour("capabilities privileged runAsUser runAsGroup runAsNonRoot readOnlyRootFilesystem allowPrivilegeEscalation seccompProfile appArmorProfile seLinuxOptions procMount"),
			windows,
		},
		"SELinuxOptions":  {honour("user role type level")},
		"Capabilities":    {honour("add drop")},
		"Sysctl":          {honour("name value")},
		"SeccompProfile":  {honour("type localhostProfile")},
		"AppArmorProfile": {honour("type localhostProfile")},
		"Container": {
			honour("name image imagePullPolicy command args workingDir env envFrom ports volumeMounts lifecycle resources securityContext " +
				"startupProbe livenessProbe readinessProbe terminationMessagePath terminationMessagePolicy stdin stdinOnce tty " +
				"resizePolicy restartPolicy restartPolicyRules"),
			refuse("volumeDevices", "Berth has no block volumes"),
		},
		"ContainerResizePolicy":           {honour("resourceName restartPolicy")},
		"ContainerRestartRule":            {honour("exitCodes"), refuse("action", "a rule restarts only its own container", "Restart")},
		"ContainerRestartRuleOnExitCodes": {honour("operator values")},
		"ContainerPort":                   {honour("name containerPort hostPort hostIP protocol")},
		"ResourceRequirements":            {honour("requests limits"), refuse("claims", noDevices)},
		"EnvVar":                          {honour("name value valueFrom")},
		"EnvVarSource":                    {honour("fieldRef resourceFieldRef configMapKeyRef secretKeyRef"), refuse("fileKeyRef", "use a ConfigMap or a Secret")},
		"EnvFromSource":                   {honour("prefix configMapRef secretRef")},
		"ConfigMapEnvSource":              {honour("optional")},
		"SecretEnvSource":                 {honour("optional")},
		"ConfigMapKeySelector":            {honour("key optional")},
		"SecretKeySelector":               {honour("key optional")},
		"ObjectFieldSelector":             {honour("apiVersion fieldPath")},
		"ResourceFieldSelector":           {honour("containerName resource divisor")},
		"Probe":                           {honour("initialDelaySeconds timeoutSeconds periodSeconds successThreshold failureThreshold terminationGracePeriodSeconds")},
		"ProbeHandler":                    {honour("exec httpGet tcpSocket grpc")},
		"Lifecycle":                       {honour("postStart preStop stopSignal")},
		"LifecycleHandler":                {honour("exec httpGet sleep"), warn("tcpSocket", "as in Kubernetes, such a hook always fails")},
		"ExecAction":                      {honour("command")},
		"SleepAction":                     {honour("seconds")},
		"TCPSocketAction":                 {honour("host port")},
		"GRPCAction":                      {honour("port service"), warn("mode", "probes use plain text", "Plaintext")},
		"HTTPGetAction":                   {honour("scheme host port path httpHeaders"), warn("protocol", "requests use HTTP/1.1", "HTTP1")},
		"HTTPHeader":                      {honour("name value")},
		"Volume":                          {honour("name")},
		"VolumeSource": {
			honour("hostPath emptyDir configMap secret downwardAPI projected nfs persistentVolumeClaim image"),
			refuse("ephemeral", "a static pod cannot own a claim; use a Deployment, or a persistentVolumeClaim"),
			refuse("csi iscsi fc rbd cephfs glusterfs "+
				"flexVolume gitRepo awsElasticBlockStore azureDisk azureFile cinder flocker gcePersistentDisk photonPersistentDisk "+
				"portworxVolume quobyte scaleIO storageos vsphereVolume", "mount the storage on the node and use a hostPath volume"),
		},
		"PersistentVolumeClaimVolumeSource": {honour("claimName readOnly")},
		"ImageVolumeSource":                 {honour("reference pullPolicy")},
		"NFSVolumeSource":                   {honour("server path readOnly")},
		"HostPathVolumeSource":              {honour("path type")},
		"EmptyDirVolumeSource": {
			honour("sizeLimit"), refuse("medium", "Berth has no huge pages", "Memory"), refuse("mode", "an emptyDir has mode 0777"),
		},
		"ConfigMapVolumeSource":   {honour("items defaultMode optional"), refuse("defaultUser", noOwner)},
		"SecretVolumeSource":      {honour("secretName items defaultMode optional"), refuse("defaultUser", noOwner)},
		"DownwardAPIVolumeSource": {honour("items defaultMode"), refuse("defaultUser", noOwner)},
		"ProjectedVolumeSource":   {honour("sources defaultMode"), refuse("defaultUser", noOwner)},
		"VolumeProjection":        {honour("configMap secret downwardAPI"), refuse("serviceAccountToken clusterTrustBundle podCertificate", noAPI)},
		"ConfigMapProjection":     {honour("items optional")},
		"SecretProjection":        {honour("items optional")},
		"DownwardAPIProjection":   {honour("items")},
		"KeyToPath":               {honour("key path mode"), refuse("user", noOwner)},
		"DownwardAPIVolumeFile":   {honour("path fieldRef resourceFieldRef mode"), refuse("user", noOwner)},
		"VolumeMount": {
			honour("name mountPath readOnly subPath subPathExpr mountPropagation"),
			refuse("recursiveReadOnly", "mounts below a read-only volume may stay writable", "Disabled", "IfPossible"),
			refuse("bindMountOptions", "Berth passes no extra mount options"),
		},
	}
}
