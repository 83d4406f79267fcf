#!/usr/bin/env bash
# Installs the Debian or Ubuntu packages that a make target lacks. Usage: setup.sh run|unit|e2e|clients|packages|vm|conformance|bench
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

declare -a missing=()

have() { command -v "$1" >/dev/null; }

# need PROGRAM PACKAGE
need() { have "$1" || missing+=("$2"); }

need_pod_network() {
	need iptables iptables
	local dir
	for dir in /opt/cni/bin /usr/lib/cni /usr/libexec/cni; do
		[[ ! -x $dir/bridge ]] || return 0
	done
	missing+=(containernetworking-plugins)
}

case ${1:-} in
run)
	need_pod_network
	need curl curl
	have dockerd || need containerd containerd
	need redis-cli redis-tools
	;;
unit)
	# The race detector needs a C compiler.
	need gcc gcc
	[[ -e /usr/include/stdlib.h ]] || missing+=(libc6-dev)
	;;
e2e)
	need_pod_network
	need curl curl
	need containerd containerd
	need runc runc
	need dockerd docker.io
	need git git
	need ip iproute2
	need nft nftables
	need tini tini
	need redis-cli redis-tools
	need unshare util-linux
	need script bsdutils
	need chromium chromium
	need chromedriver chromium-driver
	# firewalld needs these. Its own package would start it on this machine.
	need dbus-daemon dbus-daemon
	need pkcheck polkitd
	/usr/bin/python3 -c 'import dbus, gi, nftables' 2>/dev/null || missing+=(python3-dbus python3-gi python3-nftables)
	# PostgreSQL loads these, and what they depend on.
	for library in libpq5=libpq.so libxml2=libxml2.so; do ldconfig -p | grep -F "${library#*=}" >/dev/null || missing+=("${library%=*}"); done
	# It goes into images that have no libraries.
	need crun crun
	dpkg -s busybox-static >/dev/null 2>&1 || { ! have dpkg && have busybox; } || missing+=(busybox-static)
	# Newer releases of Debian ship the client apart from the daemon.
	if ! have docker && apt-cache show docker-cli >/dev/null 2>&1; then missing+=(docker-cli); fi
	;;
clients)
	need tmux tmux
	;;
packages)
	need debootstrap debootstrap
	need systemd-nspawn systemd-container
	;;
vm)
	need debootstrap debootstrap
	need mke2fs e2fsprogs
	need qemu-system-x86_64 qemu-system-x86
	;;
conformance)
	# They go into the suite's images.
	need dig bind9-dnsutils
	need nc.openbsd netcat-openbsd
	;;
bench)
	need podman podman
	need catatonit catatonit
	need wrk wrk
	;;
*)
	echo "usage: $0 run|unit|e2e|clients|packages|vm|conformance|bench" >&2
	exit 2
	;;
esac

((${#missing[@]} > 0)) || exit 0
if ! have apt-get; then
	echo "Please install your system's versions of these Debian packages: ${missing[*]}" >&2
	exit 1
fi
declare -a as_root=(env DEBIAN_FRONTEND=noninteractive)
((EUID == 0)) || as_root=(sudo "${as_root[@]}")
echo "Installing: ${missing[*]}"
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}"
