package vm

import (
	"fmt"
	"testing"

	"berth/test/framework/machine"
	"berth/test/framework/postgres"
)

// TestStorage has what needs Debian's kernel or a real reboot.
func TestStorage(t *testing.T) {
	m := machine.VirtualWithStorage(t)
	install(m)
	m.Shell("echo 'volume-stats-agg-period: 5s' >/etc/berth/agent.yaml; systemctl restart berth-agent")
	m.Join()
	m.Step("XFS enforces a claim's size", func(m *machine.Machine) { quotas(m, "mkfs.xfs -q") })
	m.Step("ext4 enforces a claim's size", func(m *machine.Machine) { quotas(m, "mkfs.ext4 -q -O quota,project") })
	m.Step("NFS", nfs)
	m.Step("PostgreSQL", database)
	m.Step("a purge leaves the data", func(m *machine.Machine) {
		m.Shell("apt-get purge -y -qq berth-agent berth-controlplane; ls /var/lib/berth-volumes/pvc-*/data/pgdata/PG_VERSION")
		m.Check.Lacks(m.Shell("cat /proc/self/mounts"), "/run/berth")
	})
}

func apply(m *machine.Machine, manifest string) {
	m.Check.T.Helper()
	m.Write("/root/manifest.yaml", manifest)
	m.Shell("kubectl apply -f /root/manifest.yaml")
}

// podWith has a volume at /data.
func podWith(name, source string) string {
	return fmt.Sprintf(`
---
apiVersion: v1
kind: Pod
metadata: {name: %s}
spec:
  containers:
    - name: main
      image: %s
      command: [/bin/sh, -c, 'trap "exit 0" TERM; busybox sleep 86400 & wait']
      volumeMounts: [{name: data, mountPath: /data}, {name: data, mountPath: /part, subPath: part}]
  volumes: [{name: data, %s}]
`, name, machine.Image, source)
}

func awaitReady(m *machine.Machine, pod string) {
	m.Check.T.Helper()
	m.Await("berth-agent describe "+pod, "waits for nothing")
}

const smallClaim = `
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: small}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 10Mi}}}
`

func quotas(m *machine.Machine, format string) {
	const fill = "berth-agent exec filler -- busybox dd if=/dev/zero of=/part/file bs=1M count=15 conv=fsync"
	expectFull := func() {
		output, err := m.Try(fill)
		if err == nil {
			m.Check.T.Fatalf("15Mi went into a claim of 10Mi:\n%s", output)
		}
		m.Await("berth-agent volumes", "nearly full")
	}
	filler := podWith("filler", "persistentVolumeClaim: {claimName: small}")
	m.Shell("mkdir -p /var/lib/berth-volumes; truncate -s 400M /disk; " + format + " /disk; mount -o loop,prjquota /disk /var/lib/berth-volumes")
	apply(m, smallClaim+filler)
	awaitReady(m, "filler")
	m.Check.Contains(m.Shell("berth-agent volumes"), "size enforced")
	expectFull()

	// Imported files count too.
	m.Shell(`berth-agent exec filler -- sh -c 'busybox rm /part/file; busybox dd if=/dev/zero of=/data/first bs=1M count=5'; kubectl delete pod filler
		berth-agent volumes export small /small.tar; berth-agent volumes import small /small.tar; rm /small.tar`)
	apply(m, filler)
	awaitReady(m, "filler")
	m.Await("berth-agent volumes | grep Bound", " 5.0Mi ", "size enforced")
	expectFull()

	m.Shell(`kubectl patch pvc small -p '{"spec": {"resources": {"requests": {"storage": "30Mi"}}}}'`)
	m.Await(fill)
	m.Shell("kubectl delete pod/filler pvc/small")
	m.Await("kubectl get pv", "No resources found")
	m.Shell("for name in $(ls /var/lib/berth-volumes/trash); do berth-agent volumes delete $name; done; umount /var/lib/berth-volumes; rm /disk")
}

const sharedVolume = `
apiVersion: v1
kind: PersistentVolume
metadata: {name: shared}
spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteMany], mountOptions: [nfsvers=4.1, hard, noatime], nfs: {server: 192.0.2.1, path: /srv/export}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: shared}
spec: {storageClassName: "", accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}
`

func nfs(m *machine.Machine) {
	const claimed = "persistentVolumeClaim: {claimName: shared}"
	m.Shell(`mkdir -p /srv/export; echo '/srv/export 192.0.2.1(rw,no_root_squash,no_subtree_check)' >/etc/exports; systemctl restart nfs-server`)
	apply(m, sharedVolume+podWith("writer", claimed)+podWith("mistyped", "nfs: {server: 192.0.2.1, path: /srv/absent}"))
	awaitReady(m, "writer")
	m.Expect("berth-agent exec writer -- sh -c 'echo shared >/part/row'; cat /srv/export/part/row", "shared")
	m.Check.Contains(m.Shell("berth-agent exec writer -- busybox grep ' /data ' /proc/self/mounts"), "noatime", "vers=4.1")
	m.Await("berth-agent describe mistyped", "mounting 192.0.2.1:/srv/absent")
	m.Write("/etc/berth/manifests/reader.yaml", podWith("reader", "nfs: {server: 192.0.2.1, path: /srv/export, readOnly: true}"))
	awaitReady(m, "reader")
	m.Expect("berth-agent exec reader -- sh -c 'busybox cat /data/part/row; (: >/data/x) 2>/dev/null || echo refused'", "shared\nrefused")

	m.Shell(`kubectl delete pod mistyped; nft 'add table ip outage; add chain ip outage in { type filter hook input priority 0; }; add rule ip outage in tcp dport 2049 drop'`)
	apply(m, podWith("late", claimed))
	m.Await("busybox wget -q -O - http://127.0.0.1:10255/volumes", "the server does not answer")
	m.Await("berth-agent describe late", "192.0.2.1:/srv/export", "answer")
	m.Await("kubectl describe pvc shared", "the server does not answer")
	m.Shell("systemctl restart berth-agent")
	apply(m, podWith("bystander", "emptyDir: {}"))
	awaitReady(m, "bystander")
	m.Shell("kubectl delete pod bystander; kubectl get --raw /api/v1/nodes/machine/proxy/stats/summary; rm /etc/berth/manifests/reader.yaml")
	m.Await("berth-agent describe reader", "gone")

	m.Shell("nft delete table ip outage")
	awaitReady(m, "late")
	m.Expect("berth-agent exec late -- busybox cat /part/row; kubectl get pod writer -o jsonpath='{.status.containerStatuses[0].restartCount}'", "shared\n0")
	m.Expect("kubectl delete pod/writer pod/late pvc/shared pv/shared >/dev/null; cat /srv/export/part/row", "shared")
	m.Check.Lacks(m.Shell("cat /proc/self/mounts; systemctl --quiet disable --now nfs-server"), "192.0.2.1:")
}

func database(m *machine.Machine) {
	// A power cut can leave the end of the file as zeros.
	const committed = `tr -d '\0' </evidence/committed`
	check := func() {
		m.Check.T.Helper()
		m.Await(`[ $(wc -l </evidence/committed) -gt ` + m.Shell("touch /evidence/committed; expr $(wc -l </evidence/committed) + 2") + " ]")
		postgres.ExpectRows(m.Check, m.Shell(committed), m.Await("berth-agent exec db-0 -- psql -h 127.0.0.1 -tAc 'select id from rows'"))
	}
	m.Shell("mv " + machine.PostgresArchive + " /var/lib/berth/images/")
	apply(m, postgres.Application(machine.PostgresImage, "/evidence"))
	check()

	// The node is on its own after this boot.
	m.Shell("systemctl --quiet disable berth-controlplane")
	m.Reboot()
	check()
	m.Check.Contains(m.Shell("berth-agent logs db-0"), "database system was shut down at")
	m.Shell("systemctl --quiet enable --now berth-controlplane; sync")
	check()
	m.Shell("sync /evidence/committed")
	m.CutPower()
	check()
	m.Check.Contains(m.Shell("berth-agent logs db-0"), "not properly shut down")

	before := m.Shell(committed)
	m.Await(`kubectl patch cronjob dump -p '{"spec": {"suspend": false}}'`)
	postgres.ExpectRows(m.Check, before, m.Await("cat /var/lib/berth-volumes/pvc-*/data/last.sql"))
}
