package packages

import (
	"berth/test/framework/host"
	"berth/test/framework/machine"
)

const (
	backups    = "/var/lib/berth-controlplane-backups"
	backupUnit = "berth-controlplane-backup"
)

func dailyBackups(m *machine.Machine) {
	m.Expect("systemctl is-active "+backupUnit+".timer", "active")
	m.Check.Contains(m.Property(backupUnit+".timer", "TimersCalendar"), "*-*-* 00:00:00")
	m.Shell("echo 'tls-san: [api.example.test]' >>/etc/berth/controlplane.yaml")

	// The machine was off when the last one was due.
	const undelayed = "/run/systemd/system/" + backupUnit + ".timer.d/now.conf"
	m.Write(undelayed, "[Timer]\nRandomizedDelaySec=0\n")
	m.Shell(`systemctl stop berth-controlplane; systemctl daemon-reload
		touch -d '2 days ago' /var/lib/systemd/timers/stamp-` + backupUnit + `.timer
		systemctl start berth-controlplane`)
	first := m.Await("ls "+backups, ".db")
	m.Shell("rm " + undelayed + "; systemctl daemon-reload; for day in 2 3 4 5 6; do systemctl reset-failed; systemctl start " + backupUnit + "; done; systemctl reset-failed")
	m.Expect("cd "+backups+"; stat -c '%a %U' . $(ls -A) | uniq -c | xargs", "1 700 berth-controlplane 5 600 berth-controlplane")
	m.Check.Lacks(m.Shell("ls "+backups), first)
}

func restoreAfterPurge(m *machine.Machine) {
	m.Expect("ls -A "+backups+" | wc -l", "1")
	last := m.Shell("ls " + backups + "/*")
	m.Install("berth-controlplane")
	m.Shell("systemctl start " + backupUnit)
	m.Expect("ls "+backups+"/*", last)
	// Another cluster comes and goes.
	m.Shell("kubectl create configmap other; systemctl start " + backupUnit + "; apt-get purge -y -qq berth-controlplane")
	m.Expect("ls "+last+"; ls -A "+backups+" | wc -l", last+"\n2")

	m.Install("berth-controlplane")
	running := m.Property("berth-controlplane", "MainPID")
	m.Shell("cp " + last + " /root/last.db; head -c 20000 /root/last.db >/root/cut.db")
	refusal, _ := m.Try("berth-controlplane snapshot restore /root/cut.db")
	m.Check.Contains(refusal, "cut short or damaged")
	host.Equal(m.Check, "the server after a refusal", m.Property("berth-controlplane", "MainPID"), running)

	m.Check.Contains(m.Shell("berth-controlplane snapshot restore /root/last.db"), "api.example.test", "The service runs again")
	m.Expect("kubectl --tls-server-name=api.example.test get secret latest -o jsonpath={.data.a}", "Yg==")
	m.Expect("kubectl get nodes -o name", "node/machine")
	const notTheServices = "find /var/lib/berth-controlplane ! -user berth-controlplane"
	m.Expect(notTheServices, "")
	m.Expect("systemctl is-active "+backupUnit+".timer", "active")

	// Without a folder, root makes one, and systemd hands it over.
	m.Shell(`systemctl stop berth-controlplane; rm -r /var/lib/berth-controlplane
		berth-controlplane snapshot restore /root/last.db; systemctl start berth-controlplane`)
	m.Expect("kubectl get secret latest -o name; "+notTheServices, "secret/latest")
}
