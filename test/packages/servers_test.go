package packages

import "berth/test/framework/machine"

// startEtcd serves one member over mutual TLS. Both ends use the same certificate, which is its own CA.
const startEtcd = `mkdir /etc/berth/etcd; cd /etc/berth/etcd
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=etcd -addext subjectAltName=IP:127.0.0.1 -keyout client.key -out client.crt
	cp client.crt ca.crt; chown berth-controlplane: client.key
	systemd-run --unit etcd -p Type=notify etcd --data-dir /var/lib/etcd --listen-client-urls https://127.0.0.1:2379 --advertise-client-urls https://127.0.0.1:2379 \
		--client-cert-auth --trusted-ca-file $PWD/ca.crt --cert-file $PWD/client.crt --key-file $PWD/client.key`

// shareEtcd follows docs/high-availability.md. The machine is the first server, and then with a new folder the second.
func shareEtcd(m *machine.Machine) {
	m.Shell(startEtcd)
	m.Shell(`systemctl stop berth-controlplane
		mv -T /var/lib/berth-controlplane /var/lib/berth-controlplane.old
		printf '%s\n' 'etcd-servers: [https://127.0.0.1:2379]' 'etcd-cafile: /etc/berth/etcd/ca.crt' \
			'etcd-certfile: /etc/berth/etcd/client.crt' 'etcd-keyfile: /etc/berth/etcd/client.key' >>/etc/berth/controlplane.yaml
		systemctl start berth-controlplane
		kubectl create configmap from-the-first
		berth-controlplane snapshot save /root/first.db
		systemctl stop berth-controlplane
		rm -r /var/lib/berth-controlplane
		mv /etc/berth/controlplane.yaml /root/`)

	m.Shell(`systemctl start berth-controlplane
		mv /root/controlplane.yaml /etc/berth/
		berth-controlplane snapshot restore --keys-only /root/first.db`)
	m.Expect("kubectl get configmap from-the-first -o name", "configmap/from-the-first")
	m.Check.Contains(m.Shell("berth-controlplane token create"), "192.0.2.1:6443")
	m.Check.Contains(m.Shell("berth-controlplane snapshot save /root/shared.db; grep -ao from-the-first /root/shared.db"), "from-the-first")
}
