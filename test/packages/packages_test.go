// Package packages installs the built packages under a booted systemd, and uses them as the manual says.
package packages

import (
	"path/filepath"
	"strconv"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
	"berth/test/framework/machine"
	"berth/test/framework/visitor"
)

// TestPackages is one sequence of steps, as making the machine takes longer than all of it.
func TestPackages(t *testing.T) {
	m := machine.Container(t)
	m.Step("a package and a manifest run a pod", install)
	m.Step("the journal has priorities and fields", journal)
	m.Step("a restart or stop disturbs no pod", restart)
	m.Step("systemd restarts the helper while the agent is stopped", helper)
	m.Step("an upgrade disturbs no pod", upgrade)
	m.Step("one command joins the running service", join)
	m.Step("the helper's unit serves an Ingress", ingress)
	m.Step("root saves and restores a snapshot", snapshot)
	m.Step("daily backups are kept", dailyBackups)
	m.Step("only a stuck loop starves the watchdog", watchdog)
	m.Step("reset leaves nothing", reset)
	m.Step("a shutdown stops pods gracefully", machine.CheckShutdown)
	m.Step("also without the agent", machine.CheckShutdownWithoutAgent)
	m.Step("and within systemd's limit", machine.CheckShutdownWithinSystemdsLimit)
	m.Step("remove and purge", remove)
	m.Step("the last backup restores the cluster to a new installation", restoreAfterPurge)
	m.Step("servers share an external etcd", shareEtcd)
}

func install(m *machine.Machine) {
	m.Install("berth-agent")
	m.Expect("systemctl is-active berth-agent berth-shutdown containerd", "active\nactive\nactive")
	m.Check.Contains(m.Shell("berth-agent --version"), m.Shell("dpkg-query -W -f '${Version}' berth-agent"))
	m.Check.Contains(m.Shell("ldd /usr/bin/berth-agent || true"), "not a dynamic executable")
	m.Check.Contains(m.Shell("bash -c '. /usr/share/bash-completion/completions/berth-agent; complete -p berth-agent'"), "-F")
	m.Expect("readlink /proc/"+m.Property("berth-agent", "MainPID")+"/ns/mnt", m.Shell("readlink /proc/1/ns/mnt"))
	m.AwaitHeadline("No pods")

	pod := machine.Pod("app", 0)
	pod.Spec.Containers[0].Ports = []v1.ContainerPort{{ContainerPort: 80, HostPort: 8080}}
	m.Apply(pod)
	m.AwaitHeadline("Pods: 1 not ready")
	m.Shell("cp " + machine.ImageArchive + " /var/lib/berth/images/")
	m.AwaitHeadline("Pods: 1 ready")
	m.AwaitSaid("app", "start")
}

func journal(m *machine.Machine) {
	m.Await("journalctl -o cat -t berth-agent PRIORITY=6 BERTH_POD=default/app-machine BERTH_CONTAINER=main", "started container")
	warnings := m.Await("journalctl -o cat -u berth-agent -p warning", "step failed")
	m.Check.Lacks(warnings, "started container")
}

// undisturbed also proves that the agent still looks after the pod, and that no other run has taken its place.
func undisturbed(m *machine.Machine) {
	m.AwaitHeadline("Pods: 1 ready")
	m.ExpectSaid("app", "start")
	host.Equal(m.Check, "restarts", m.Status("app").ContainerStatuses[0].RestartCount, 0)
}

func restart(m *machine.Machine) {
	m.Shell("systemctl restart berth-agent")
	undisturbed(m)
	m.Shell("systemctl stop berth-agent berth-shutdown; systemctl start berth-agent")
	undisturbed(m)
}

// helperPID fails unless just one helper runs.
const helperPID = `set -- $(systemctl show --value -p MainPID 'berth-helper-*'); [ $# = 1 ] && [ "$1" != 0 ] && echo "$1"`

func helper(m *machine.Machine) {
	first := m.Shell(helperPID)
	m.Check.Contains(m.Shell("cat /proc/"+first+"/status"), "Uid:\t65529\t65529", "CapPrm:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2")
	m.Shell("berth-agent exec app -- sh -c '(until [ -e /evidence/print ]; do busybox sleep 0.1; done; echo later) >/proc/1/fd/2 2>&1 </dev/null &'")
	m.Shell("systemctl stop berth-agent; kill -9 " + first + "; touch /evidence/print")
	m.Await("cat /var/log/pods/*/main/0.log", " stderr F later")
	second := m.Await(helperPID)
	// The folder, both spools, the position, the log, and the container's two pipes.
	m.Expect("ls -l /proc/"+second+"/fd | grep -c -e /var/log/pods/ -e pipe:", "7")
	m.Shell("systemctl start berth-agent")
	undisturbed(m)
	m.Check.Contains(m.Shell("berth-agent doctor || true"), "process "+second+", keeps 1 of")

	m.Shell("mv /usr/bin/berth-helper /root/; cp /bin/false /usr/bin/berth-helper; kill -9 " + second)
	m.Await("systemctl show --value -p StatusText berth-agent", "Node not ready: helper: the helper has not started")
	m.Shell("mv /root/berth-helper /usr/bin/")
	m.Await(`[ "$(systemctl show --value -p StatusText berth-agent)" = "Pods: 1 ready" ]`)

	third := m.Await(helperPID)
	m.Shell("systemctl restart 'berth-helper-*'")
	m.Await("journalctl -o cat -t berth-helper _PID="+third, "handing over to a new helper")
	m.Await(helperPID)
	undisturbed(m)
}

func ingress(m *machine.Machine) {
	m.Shell("echo served >/tmp/index.html; systemd-run --quiet --collect --unit=backend busybox httpd -f -p 8081 -h /tmp")
	m.Write("/root/ingress.yaml", `
{apiVersion: v1, kind: Service, metadata: {name: site}, spec: {ports: [{port: 80}]}}
---
{apiVersion: v1, kind: Endpoints, metadata: {name: site}, subsets: [{addresses: [{ip: `+host.NodeIP+`}], ports: [{port: 8081}]}]}
`+visitor.Ingress("site", "site.test", "site", "", ""))
	m.Shell("kubectl create --validate=false -f /root/ingress.yaml")
	m.Await("busybox wget -q -O - --header 'Host: site.test' http://"+host.NodeIP, "served")
	m.Shell("kubectl delete --ignore-not-found -f /root/ingress.yaml; systemctl stop backend")
}

func upgrade(m *machine.Machine) {
	before, oldHelper := m.Property("berth-agent", "MainPID"), m.Shell(helperPID)
	m.Shell(`echo '# mine' >>/etc/berth/agent.yaml
		dpkg-deb -R /packages/berth-agent_*.deb /root/next
		sed -i 's/^Version: .*/&.1/' /root/next/DEBIAN/control
		touch /root/next/usr/bin/*
		dpkg-deb -Znone -b /root/next /root/next.deb
		apt-get install -y -qq /root/next.deb`)
	after := m.Property("berth-agent", "MainPID")
	host.Equal(m.Check, "the agent is a new process", after != before, true)
	m.Expect("readlink /proc/"+after+"/exe; tail -n 1 /etc/berth/agent.yaml", "/usr/bin/berth-agent\n# mine")
	undisturbed(m)
	m.Await("[ ! -e /proc/" + oldHelper + " ]")
	m.Expect("readlink /proc/"+m.Await(helperPID)+"/exe", "/usr/bin/berth-helper")

	m.Shell("systemctl disable --now berth-agent; dpkg -i /root/next.deb")
	m.Expect("systemctl show --value -p ActiveState -p UnitFileState berth-agent", "inactive\ndisabled")
	m.Shell("systemctl enable --now berth-agent")
	undisturbed(m)
}

func join(m *machine.Machine) {
	m.Join()
	m.Await("kubectl get pod app-machine --no-headers", "Running")
	undisturbed(m)
	m.Expect("systemctl show --value -p NRestarts berth-agent", "0")

	m.Check.Contains(m.Property("berth-controlplane", "StatusText"), "https://192.0.2.1:6443")
	process := "/proc/" + m.Property("berth-controlplane", "MainPID")
	m.Expect("stat -c %U "+process, "berth-controlplane")
	m.Check.Contains(m.Shell("cat "+process+"/status"), "CapBnd:\t0000000000000000", "NoNewPrivs:\t1")
	m.Await("journalctl -o cat -t berth-controlplane PRIORITY=6 BERTH_URL=https://192.0.2.1:6443", "serving")
	// The threshold is in tenths.
	m.Check.T.Log(m.Shell("systemd-analyze security --threshold=20 berth-controlplane >/root/exposure; tail -n 1 /root/exposure"))
}

func snapshot(m *machine.Machine) {
	m.Shell(`kubectl create configmap before
		berth-controlplane snapshot save /root/backup.db
		kubectl create configmap after
		systemctl stop berth-controlplane`)
	refusal, err := m.Try("berth-controlplane snapshot restore /etc/hostname")
	host.Equal(m.Check, "another file is refused", err != nil, true)
	m.Check.Contains(refusal, "/etc/hostname is no snapshot")
	m.Shell("berth-controlplane snapshot restore /root/backup.db; systemctl start berth-controlplane")
	m.Expect("kubectl get configmap -o name before after --ignore-not-found", "configmap/before")
	m.Expect("find /var/lib/berth-controlplane ! -user berth-controlplane -o -name '*.new'", "")
}

func watchdog(m *machine.Machine) {
	const seconds, dropIn = 4, "/etc/systemd/system/berth-agent.service.d/watchdog.conf"
	m.Write(dropIn, "[Service]\nWatchdogSec="+strconv.Itoa(seconds)+"\n")
	m.Shell("systemctl daemon-reload; systemctl restart berth-agent")
	undisturbed(m)
	// Each feeding renews the timestamp.
	awaitFeeding := func() {
		now := m.Shell("date +%s")
		m.Await(`[ "$(date -d "$(systemctl show --value -p WatchdogTimestamp berth-agent)" +%s)" -gt $((` + now + "+" + strconv.Itoa(seconds) + ")) ]")
		m.Expect("systemctl show --value -p NRestarts berth-agent", "0")
	}

	// The container's shim hangs, and a restarted agent's first look at the pod with it. The API server is away too.
	shim := m.Shell(`for process in /proc/[0-9]*; do if grep -qs ^containerd-shim $process/comm; then echo ${process#/proc/}; fi; done`)
	m.Shell("kill -STOP " + shim + "; systemctl stop berth-controlplane; systemctl restart berth-agent")
	awaitFeeding()
	m.Shell("kill -CONT " + shim + "; systemctl stop containerd")
	m.Await("systemctl show --value -p StatusText berth-agent", "Node not ready: runtime")
	awaitFeeding()
	m.Shell("systemctl start containerd berth-controlplane")
	undisturbed(m)

	// Nobody reads the pipe, so the directory's loop hangs in its next write, as it would on a dead disk.
	m.Shell("mkfifo /var/lib/berth/sources/file.json.new; echo >>/etc/berth/manifests/app.json")
	m.Await("journalctl -o cat -u berth-agent -p err", "makes no progress", "manifest directory")
	m.Shell("rm /var/lib/berth/sources/file.json.new")
	m.Await("journalctl -o cat -u berth-agent", "Watchdog timeout")
	m.Await("systemctl show -p NRestarts -p SubState berth-agent", "NRestarts=1", "running")
	undisturbed(m)
	m.Shell("rm -r " + filepath.Dir(dropIn) + "; systemctl daemon-reload")
}

// leftovers lists what Berth makes on a machine.
const leftovers = `nft list ruleset; ip -o link | grep -v -e ' lo:' -e ' uplink:' || true; ctr namespaces list -q; grep berth /proc/self/mounts | grep -v cgroup || true
	find /run/berth /var/lib/cni /var/lib/berth -path /var/lib/berth -o -path '/var/lib/berth/images*' -o -print 2>/dev/null || true
	find /sys/fs/cgroup -name berth -o -name berth.slice`

func reset(m *machine.Machine) {
	m.Create(machine.Pod("assigned", 0))
	m.AwaitSaid("assigned", "start")
	m.Check.Contains(m.Shell(leftovers), "table ip nat", "table ip berth-ports", "berth0", "/run/berth", "/var/lib/cni", "node.key", "berth.slice")
	// An interrupted pull leaves such a lease.
	m.Shell("ctr -n berth leases create")
	m.Check.Contains(m.Shell("berth-agent reset"), "kubectl delete node machine", "systemctl start berth-agent")
	m.ExpectSaid("app", "start hook hooked term")
	m.ExpectSaid("assigned", "start hook hooked term")
	m.Expect(leftovers, "")
	m.Await(`[ -z "$(systemctl list-units --all --no-legend 'berth-helper*')" ]`)
	m.Expect("ls /etc/berth/manifests/* /var/lib/berth/images/*", "/etc/berth/manifests/app.json\n/var/lib/berth/images/busybox.tar")

	// A table that was there before stays, and so does one that somebody else has come to use.
	m.Shell("nft add table ip nat; systemctl start berth-agent")
	m.AwaitHeadline("Pods: 1 ready")
	m.Shell("iptables -A OUTPUT -d 192.0.2.9 -j DROP; berth-agent reset")
	m.Expect("nft list tables | sort; iptables -S OUTPUT | tail -n 1", "table ip filter\ntable ip nat\n-A OUTPUT -d 192.0.2.9/32 -j DROP")

	m.Shell("rm /etc/berth/manifests/*; kubectl delete pod assigned app-machine --force; kubectl delete node machine; $(berth-controlplane token create)")
	m.Await("kubectl get node machine --no-headers", " Ready ")
}

func remove(m *machine.Machine) {
	m.Apply(machine.Pod("last", 0))
	m.AwaitSaid("last", "start")
	m.Shell("apt-get remove -y -qq berth-agent berth-controlplane")
	m.ExpectSaid("last", "start hook hooked term")
	m.Expect("{ "+leftovers+"; } | sort", "/var/lib/berth/kubeconfig\n/var/lib/berth/pki\n/var/lib/berth/pki/ca.crt\n/var/lib/berth/pki/node.crt\n/var/lib/berth/pki/node.key")
	m.Expect("systemctl list-units --state=active,failed --no-legend 'berth*'; find /etc/systemd /usr -name 'berth*'", "")

	m.Install("berth-controlplane")
	m.Install("berth-agent")
	m.AwaitSaid("last", "start hook hooked term start")
	m.Await("kubectl get pod last-machine --no-headers", "Running")

	m.Shell("kubectl create secret generic latest --from-literal=a=b; apt-get purge -y -qq berth-agent berth-controlplane")
	m.Expect(leftovers, "")
	m.Expect("find /etc/berth /var/lib/berth* ! -type d | grep -v "+backups+" | sort", "/etc/berth/manifests/last.json\n/var/lib/berth/images/busybox.tar")
}
