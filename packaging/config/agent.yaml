# The configuration of berth-agent. Each flag of berth-agent --help is a key here, and a flag wins over its key.
# After a change, check it with berth-agent doctor and restart the agent. The pods keep running.

# Where pods come from. If a header holds a secret, make this file readable by root alone.
#pod-manifest-path: /etc/berth/manifests
#manifest-url: https://example.com/pods.yaml
#manifest-url-header:
#  Authorization: Bearer TOKEN

# auto, containerd or docker.
#runtime: auto

# The node. Its name is the host name unless you set one.
#hostname-override: shed-1
#node-labels:
#  site: shed

# The data of persistent volumes, and how long that of a deleted claim can be restored.
#volumes-dir: /var/lib/berth-volumes
#volume-trash-ttl: 24h

# The addresses of bare Pods on a machine without a control plane.
#pod-cidr: 10.87.0.0/16
# Those of the manifests' workloads, and of their Services.
#local-pod-cidr: 10.56.0.0/16
#local-service-cidr: 10.57.0.0/16

#status-addr: 127.0.0.1:10255
#log-level: info
