#!/bin/sh
# Makes more machines out of namespaces. The bridge uplink is the wire between them and the virtual machine, at 192.0.2.1.
set -eu

# add NAME ADDRESS GATEWAY [ROUTER]: a machine on the wire, or behind that router.
add() {
	ip netns add "$1"
	ip -n "$1" link set lo up
	if [ $# = 4 ]; then
		ip -n "$4" link add inner type veth peer name eth0 netns "$1"
		ip -n "$4" address add "$3/24" dev inner
		ip -n "$4" link set inner up
	else
		ip link add "to-$1" type veth peer name eth0 netns "$1"
		ip link set "to-$1" master uplink up
	fi
	ip -n "$1" address add "$2/24" dev eth0
	ip -n "$1" link set eth0 up
	ip -n "$1" route add default via "$3"
}

# router NAME ADDRESS: a NAT that keeps no port, and lets in only answers and what it is told to forward.
router() {
	add "$1" "$2" 192.0.2.1
	ip netns exec "$1" sh -ec 'echo 1 >/proc/sys/net/ipv4/ip_forward; nft -f -' <<-END
		table ip router {
			chain in { type nat hook prerouting priority -100; }
			chain out { type nat hook postrouting priority 100; oifname eth0 masquerade random; }
			chain own { type filter hook input priority 0; policy drop; }
			chain through { type filter hook forward priority 0; policy drop; iifname inner accept; ct state established accept; ct status dnat accept; }
		}
	END
}

# boot NAME: its own folders and runtime, of which /var/lib outlasts a reboot.
boot() {
	mkdir -p "/srv/$1/berth/images"
	cp /busybox.tar "/srv/$1/berth/images/"
	systemd-run --quiet --unit="node-$1" nsenter --net="/run/netns/$1" unshare --mount --uts sh -ec '
		for folder in /run /var/log /etc/berth; do mount -t tmpfs -o mode=755 tmpfs $folder; done
		mount --bind /srv/$0 /var/lib
		mount --make-rshared /
		hostname $0
		echo 1 >/proc/sys/net/ipv4/conf/all/rp_filter
		exec containerd --log-level=error' "$1"
}

# on NAME COMMAND...
on() {
	name=$1
	shift
	if [ "$name" = machine ]; then exec "$@"; fi
	exec nsenter --target "$(systemctl show --value -p MainPID "node-$name")" --net --mount --uts "$@"
}

# agent NAME: a transient unit could not be made again, as the helper outlives the agent in it.
agent() {
	cat >"/run/systemd/system/agent-$1.service" <<-END
		[Service]
		ExecStart=/usr/local/bin/site on $1 berth-agent --cgroup-root=/$1
		KillMode=process
	END
	systemctl start "agent-$1"
}

# inside POD COMMAND...: in that pod's network. The brackets keep grep from finding itself.
inside() {
	pod=$1
	shift
	exec nsenter --net="$(dirname "$(grep -lszx "[/]$pod" /proc/[0-9]*/cmdline | head -n 1)")/ns/net" "$@"
}

"$@"
