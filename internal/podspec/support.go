package podspec

func honour(fields string) rule { return rule{verdict: honoured, fields: fields} }

func warn(fields, reason string, except ...string) rule {
	return rule{verdict: warned, fields: fields, reason: reason, except: except}
}

func refuse(fields, reason string, except ...string) rule {
	return rule{verdict: refused, fields: fields, reason: reason, except: except}
}

// support lists what Berth does with every field of a PodSpec. docs/pod-fields.md is generated from it.
func support() supportTable {
	const (
		noScheduler = "a static pod is not scheduled"
		noAPI       = "it needs an API server"
		noIsolation = "Berth cannot apply this isolation"
	)
	return supportTable{
		"PodSpec": {
			honour("containers volumes restartPolicy terminationGracePeriodSeconds nodeName hostNetwork hostname hostnameOverride " +
				"hostAliases dnsPolicy dnsConfig securityContext os"),
			warn("nodeSelector affinity tolerations topologySpreadConstraints schedulingGates schedulingGroup", noScheduler),
			warn("schedulerName", noScheduler, "default-scheduler"),
			warn("priority priorityClassName preemptionPolicy overhead evictionResponders", "Berth does not evict or preempt"),
			warn("serviceAccountName serviceAccount", noAPI),
			warn("automountServiceAccountToken", noAPI, "false"),
			warn("enableServiceLinks", noAPI, "true", "false"),
			warn("subdomain", "there is no cluster domain"),
			warn("setHostnameAsFQDN", "there is no cluster domain", "false"),
			warn("readinessGates imagePullSecrets", noAPI),
			refuse("initContainers ephemeralContainers", "Berth runs regular containers only"),
			refuse("activeDeadlineSeconds", "the pod would outlive its deadline"),
			refuse("hostPID hostIPC runtimeClassName resources", noIsolation),
			refuse("shareProcessNamespace", noIsolation, "false"),
			refuse("hostUsers", "Berth does not make user namespaces", "true"),
			refuse("resourceClaims", "Berth does not allocate devices"),
		},
		"PodOS":              {refuse("name", "Berth runs Linux containers", "linux")},
		"HostAlias":          {honour("ip hostnames")},
		"PodDNSConfig":       {honour("nameservers searches options")},
		"PodDNSConfigOption": {honour("name value")},
		"PodSecurityContext": {
			refuse("runAsUser runAsGroup runAsNonRoot supplementalGroups supplementalGroupsPolicy fsGroup fsGroupChangePolicy "+
				"sysctls seccompProfile appArmorProfile seLinuxOptions seLinuxChangePolicy", noIsolation),
			warn("windowsOptions", "it has no meaning on Linux"),
		},
		"Container": {
			honour("name image imagePullPolicy command args workingDir env ports volumeMounts lifecycle resources securityContext"),
			warn("startupProbe livenessProbe readinessProbe", "Berth runs no probes"),
			warn("terminationMessagePath", "Berth reads no termination message", "/dev/termination-log"),
			warn("terminationMessagePolicy", "Berth reads no termination message", "File"),
			warn("stdin stdinOnce tty", "nothing can attach to a container"),
			warn("resizePolicy", "a changed spec replaces the pod"),
			refuse("envFrom", "the container would lack its configuration"),
			refuse("restartPolicy restartPolicyRules", "only the pod's restartPolicy applies"),
			refuse("volumeDevices", "Berth has no block volumes"),
		},
		"ContainerPort": {honour("name containerPort hostPort hostIP protocol")},
		"EnvVar":        {honour("name value"), refuse("valueFrom", "the container would lack its configuration")},
		"ResourceRequirements": {
			warn("requests", "Berth reserves no resources"),
			refuse("limits", noIsolation),
			refuse("claims", "Berth does not allocate devices"),
		},
		"SecurityContext": {
			refuse("capabilities privileged runAsUser runAsGroup runAsNonRoot readOnlyRootFilesystem allowPrivilegeEscalation "+
				"seccompProfile appArmorProfile seLinuxOptions", noIsolation),
			refuse("procMount", "it needs a user namespace", "Default"),
			warn("windowsOptions", "it has no meaning on Linux"),
		},
		"Lifecycle":        {honour("postStart preStop stopSignal")},
		"LifecycleHandler": {honour("exec httpGet sleep"), warn("tcpSocket", "as in Kubernetes, such a hook always fails")},
		"ExecAction":       {honour("command")},
		"SleepAction":      {honour("seconds")},
		"HTTPGetAction":    {honour("scheme host port path httpHeaders"), warn("protocol", "requests use HTTP/1.1", "HTTP1")},
		"HTTPHeader":       {honour("name value")},
		"Volume":           {honour("name")},
		"VolumeSource": {
			honour("hostPath emptyDir"),
			refuse("configMap secret downwardAPI projected persistentVolumeClaim ephemeral csi image nfs iscsi fc rbd cephfs glusterfs "+
				"flexVolume gitRepo awsElasticBlockStore azureDisk azureFile cinder flocker gcePersistentDisk photonPersistentDisk "+
				"portworxVolume quobyte scaleIO storageos vsphereVolume", "mount the storage on the node and use a hostPath volume"),
		},
		"HostPathVolumeSource": {honour("path type")},
		"EmptyDirVolumeSource": {refuse("medium sizeLimit mode", "an emptyDir is a plain folder on the node's disk")},
		"VolumeMount": {
			honour("name mountPath readOnly"),
			refuse("subPath subPathExpr", "Berth mounts whole volumes"),
			refuse("mountPropagation", "mounts are private", "None"),
			refuse("recursiveReadOnly", "mounts below a read-only volume stay writable", "Disabled", "IfPossible"),
			refuse("bindMountOptions", "Berth passes no extra mount options"),
		},
	}
}
