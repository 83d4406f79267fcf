package volumes

import (
	"fmt"
	"testing"

	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"berth/test/framework/host"
)

func TestAClaimKeepsItsPodsWithItsData(t *testing.T) {
	onCluster(t, func(c *cluster) {
		h := c.h
		h.Contains(c.Kubectl("get", "sc"), "local-path (default)", "WaitForFirstConsumer")
		for _, node := range []*host.Node{c.a, c.b} {
			claim, first, second := "data-"+node.Name, "first-"+node.Name, "second-"+node.Name
			c.claim(claim, "")
			c.AwaitKubectl("describe pvc "+claim, "Pending", "waiting for a pod that uses the claim")
			c.run(c.pod(first, claim, on(node)))
			c.write(first, "/data/row", "kept")
			c.Kubectl("delete", "pod", first)

			c.Kubectl("cordon", node.Name)
			pod := c.pod(second, claim, "securityContext: {fsGroup: 77}")
			mounts := &pod.Spec.Containers[0].VolumeMounts
			*mounts = append(*mounts, v1.VolumeMount{Name: "data", MountPath: "/part", SubPath: "part"}, v1.VolumeMount{Name: "data", MountPath: "/view", ReadOnly: true})
			c.submit(pod)
			c.awaitStatus(second, fmt.Sprintf("0/2 nodes fit: claim %s is on node %s (1), cordoned (1)", claim, node.Name))
			c.Kubectl("uncordon", node.Name)
			h.Evidence.Await(second + " start")
			c.expect(second, "/data/row", "kept")
			host.Equal(h, "the file", h.Evidence.Ask(second, "stat", "/data/row"), "0:77 -rw-rw-r--")
			c.write(second, "/part/inner", "below")
			c.expect(second, "/view/part/inner", "below")
			answer, _ := h.Evidence.Try(second, "write", "/view/row=changed")
			h.Contains(answer, "read-only")

			c.Kubectl("delete", "pvc", claim, "--wait=false")
			c.AwaitKubectl("describe pvc "+claim, "Terminating", "when pod "+second+" has been deleted")
			c.expect(second, "/data/row", "kept")
			c.Kubectl("delete", "pod", second)
			awaitStates(node, "default/"+claim+" Trash")
		}
		c.AwaitKubectl("get pv,pvc", "No resources found")
	})
}

const byHand = `
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: disks}
provisioner: kubernetes.io/no-provisioner
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: disk}
spec:
  storageClassName: disks
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOncePod]
  persistentVolumeReclaimPolicy: Delete
  local: {path: /var/lib/disk}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [b]}]}]}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: folder, labels: {tier: gold}}
spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /var/lib/folder}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: vendor}
spec: {capacity: {storage: 20Mi}, accessModes: [ReadWriteOnce], csi: {driver: disks.example.test, volumeHandle: x}}
`

func TestVolumesThatAreMadeByHand(t *testing.T) {
	onCluster(t, func(c *cluster) {
		h := c.h
		c.apply(byHand)
		c.claim("sole", "{storageClassName: disks, accessModes: [ReadWriteOncePod]}")
		c.submit(c.pod("owner", "sole", ""))
		c.awaitStatus("owner", "ContainerCreating", "its folder /var/lib/disk is missing")
		c.b.Shell("mkdir /var/lib/disk; printf there >/var/lib/disk/row")
		h.Evidence.Await("owner start")
		c.expect("owner", "/data/row", "there")

		c.submit(c.pod("rival", "sole", ""))
		c.submit(c.pod("intruder", "sole", "nodeName: b"))
		c.submit(c.pod("stray", "sole", "nodeName: a"))
		c.awaitStatus("rival", "claim sole is ReadWriteOncePod, and in use on node b")
		c.awaitStatus("intruder", "ReadWriteOncePod, and pod default/owner has it")
		c.awaitStatus("stray", "PersistentVolume disk is on another node")
		c.Kubectl("delete", "pod", "intruder", "stray")
		c.Kubectl("delete", "pod", "owner")
		h.Evidence.Await("rival start")
		h.Evidence.Expect(0, "intruder start", "stray start")
		c.Kubectl("delete", "pod/rival", "pvc/sole")
		c.AwaitKubectl("describe pv disk", "Failed", "The data stays")
		host.Equal(h, "the data", c.b.Run("cat", "/var/lib/disk/row"), "there")

		c.claim("gold", `{storageClassName: "", selector: {matchLabels: {tier: gold}}}`)
		c.run(c.pod("reader", "gold", on(c.a)))
		c.write("reader", "/data/row", "on the node")
		host.Equal(h, "the hostPath", c.a.Run("cat", "/var/lib/folder/row"), "on the node")
		c.a.Run("mv", "/var/lib/folder", "/var/lib/away")
		c.awaitStatus("reader", "its folder /var/lib/folder is missing")
		c.a.Run("mv", "-T", "/var/lib/away", "/var/lib/folder")
		h.Evidence.AwaitNth("reader start", 2)
		c.Kubectl("delete", "pv", "folder", "--wait=false")
		c.AwaitKubectl("get pv folder", "Terminating", "default/gold")

		c.claim("other", `storageClassName: ""`)
		c.submit(c.pod("unserved", "other", ""))
		c.awaitStatus("unserved", "Berth mounts only local-path, local, hostPath and nfs")

		// A node learns nothing of the others' claims.
		for command, allowed := range map[string]bool{
			"pvc gold": true, "pv folder": true, "pv -l io.berth.node=a": true,
			"pvc": false, "pv": false, "pv disk": false, "pv -l io.berth.node=b": false,
		} {
			output, err := c.a.Try("sh", "-c", `"$0" --kubeconfig=/var/lib/berth/kubeconfig --cache-dir="$1" get `+command, host.Program("kubectl"), c.a.Dir)
			if (err == nil) != allowed {
				t.Errorf("get %s as node a: %v\n%s", command, err, output)
			}
		}
	})
}

func TestAnEphemeralVolumeGoesWithItsPod(t *testing.T) {
	onCluster(t, func(c *cluster) {
		pod := c.pod("job", "", "nodeName: a")
		volume := &pod.Spec.Volumes[1]
		volume.VolumeSource = v1.VolumeSource{}
		c.h.Must(yaml.UnmarshalStrict([]byte("ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}"), volume))
		c.run(pod)
		c.write("job", "/data/row", "scratch")
		c.h.Evidence.Exit("job", 1)
		c.h.Evidence.AwaitNth("job start", 2)
		c.expect("job", "/data/row", "scratch")
		awaitStates(c.a, "default/job-data Bound")
		c.Kubectl("delete", "pod", "job")
		c.AwaitKubectl("get pv,pvc", "No resources found")
		c.h.Eventually(func() error { return host.Missing("["+c.a.Run("find", volumesDir, "-type", "f")+"]", "[]") })
	})
}
