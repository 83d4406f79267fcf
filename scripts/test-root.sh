#!/usr/bin/env bash
# Makes a bootable root of this machine's Debian or Ubuntu release, from the mirror that apt uses here.
# Usage: test-root.sh DIR [PACKAGE...]
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
declare root=$1 release mirror components=main
shift

release=$(. /etc/os-release && echo "$VERSION_CODENAME")
find_mirror() { apt-get indextargets --format '$(REPO_URI)' 'Created-By: Packages' "Release: $release" 'Component: main' | sed -n 1p; }
[[ -n $(find_mirror) ]] || apt-get update -qq
mirror=$(find_mirror)
if [[ -z $mirror ]]; then
	echo "apt has no source for the release $release." >&2
	exit 1
fi
if grep -qx 'ID=ubuntu' /etc/os-release; then components=main,universe; fi

# The root is thrown away, so dpkg need not wait for the disk or unpack manuals.
mkdir -p "$root/etc/dpkg/dpkg.cfg.d"
chmod 755 "$root"
printf '%s\n' force-unsafe-io 'path-exclude=/usr/share/man/*' 'path-exclude=/usr/share/locale/*' >"$root/etc/dpkg/dpkg.cfg.d/tests"
debootstrap --variant=minbase --components="$components" "$release" "$root" "$mirror"

# apt installs faster than debootstrap's --include, and knows virtual packages.
apt-config dump --format '%f "%v";%n' Acquire::http Acquire::https >"$root/etc/apt/apt.conf.d/proxy"
DEBIAN_FRONTEND=noninteractive unshare --mount --pid --fork --kill-child --mount-proc="$root/proc" \
	chroot "$root" apt-get install -y -qq --no-install-recommends systemd systemd-sysv dbus iproute2 nftables "$@"
echo machine >"$root/etc/hostname"
